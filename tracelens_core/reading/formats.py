"""Why no loader claimed a file: just enough about formats to name the plugin or the remedy."""

import re
from collections.abc import Callable

from tracelens_core.base.errors import InputError
from tracelens_core.reading.source import Source

# In a report folder: the files that tracelens wrote there, and so may replace.
MANIFEST = ".tracelens.json"

_SQLITE = rb"\ASQLite format 3\x00"
_KINETO_KEYS = rb"traceEvents|deviceProperties|distributedInfo|baseTimeNanoseconds"

# The first match wins.
_FORMATS = (
    ("nsys", "an Nsight Systems export", _SQLITE + rb".*StringIds"),
    ("nsys", "an Nsight Systems report", rb"\ANVIDIA Tegra Profiler Report"),
    ("rocprof", "a rocprofv3 database", _SQLITE + rb".*rocpd_"),
    ("rocprof", "a rocprofv3 JSON file", rb'\A\s*{\s*"rocprofiler-sdk-tool"'),
    ("rocprof", "a rocprofv3 CSV file", rb"\A[^\n{]*Start_Timestamp"),
    ("jax", "a JAX profile", rb"\A\n.{1,40}(/device:|/host:|Task Environment)"),
    ("rocprof", "a Perfetto trace from rocprofv3", rb"\A\n(?=.{0,64}[\x00-\x08]).*begin_ns"),
    (
        "ascend",
        "an Ascend simulator trace",
        rb'\A\s*{.{0,8192}("profilingType"\s*:\s*"op"|"pid"\s*:\s*"core\d+\.(cube|vec)core\d+")',
    ),
    (
        "ascend",
        "an Ascend trace",
        rb'\A\s*\[.*("async_npu"|"Ascend Hardware"|"Input Dims"\s*:\s*"|"ts"\s*:\s*"\d{16}\.)',
    ),
    ("pytorch", "a PyTorch trace", rb'\A\s*({.*?"(%b)"|\[\s*{.*?"ph")' % _KINETO_KEYS),
)
_LOOKALIKES = (
    (rb"\A\s*\Z", "the file is empty", "Check that the profiler finished writing it."),
    (
        rb"\Aversion https://git-lfs",
        "it is a Git LFS pointer, not the trace itself",
        "Run: git lfs pull",
    ),
    (
        rb"(?i)\A\s*<(!doctype html|html)",
        "it is a web page, not a trace",
        "The download probably stopped at a sign-in or error page.",
    ),
    (rb"\A.{257}ustar", "it is a tar archive", "Unpack it, and give the folder."),
    (
        rb"\A\s*[\[{]",
        "it is JSON, but holds no profiler events",
        "Give the file that the profiler exported.",
    ),
)


def likely_plugin(source: Source) -> str | None:
    """The bundled plugin whose format this file seems to be in."""
    known = _identify(source)
    return known[0] if known else None


def _identify(source: Source) -> tuple[str, str] | None:
    matches = (row[:2] for row in _FORMATS if re.match(row[2], source.head, re.DOTALL))
    return next(matches, None)


def unclaimed(source: Source, why_unusable: Callable[[str], tuple[str, str] | None]) -> InputError:
    """`why_unusable` gives what is wrong with a plugin and the remedy, or None if it is in use."""
    if (known := _identify(source)) and (fault := why_unusable(known[0])):
        needs = f"it looks like {known[1]}, which needs the {known[0]} plugin"
        return source.refuse(f"{needs}, and that {fault[0]}", fault[1])
    for pattern, cause, remedy in _LOOKALIKES:
        if re.match(pattern, source.head, re.DOTALL):
            return source.refuse(cause, remedy)
    return source.refuse(
        "it is not in a trace format that tracelens knows",
        "`tracelens plugins` lists the formats that are installed.",
    )
