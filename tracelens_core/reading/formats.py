"""Why no loader claimed a file: just enough about formats to name the plugin or the remedy."""

import re
from collections.abc import Callable
from contextlib import closing

from tracelens_core.base.errors import InputError
from tracelens_core.reading.source import HEAD_BYTES, Source

_SQLITE = rb"\ASQLite format 3\x00"
_KINETO_KEYS = rb"traceEvents|deviceProperties|distributedInfo|baseTimeNanoseconds"

_KINETO = rb'\A\s*({.*?"(%b)"|\[\s*{.*?"ph")' % _KINETO_KEYS
_EVENTS = re.compile(rb'"traceEvents"\s*:\s*\[')
_KEY_BYTES = 256
# The first key of what `explain -o` and the page save.
STRETCH_KEY = "tracelensStretch"
_PERFETTO = rb"\A\n(?=.{0,64}[\x00-\x08])"
_ROCPROFV3 = "Profile with: rocprofv3 --sys-trace --output-format rocpd -- ./app"

# The plugin whose files often lie beside traces, and are no ranks of them.
WITHOUT_TIMELINE = "postmortem"
_PICKLE = rb"\A\x80[\x02-\x05]"
SNAPSHOT = _PICKLE + rb".{0,4096}(segments|device_traces)"
FLIGHT_RECORD = (
    _PICKLE + rb".*(pg_config|pg_status|collective_seq_id)"
    rb'|\A\s*{\s*"(comm_lib_version|entries|nccl_\w+|pg_config|pg_status|version)"'
    rb'(?!.*"traceEvents").*"(pg_config|pg_status|collective_seq_id)"'
)

# The first match wins.
_FORMATS = (
    (WITHOUT_TIMELINE, "a PyTorch memory snapshot", SNAPSHOT),
    (WITHOUT_TIMELINE, "a PyTorch flight-recorder dump", FLIGHT_RECORD),
    ("nsys", "an Nsight Systems export", _SQLITE + rb".*StringIds"),
    ("nsys", "an Nsight Systems report", rb"\ANVIDIA Tegra Profiler Report"),
    ("rocprof", "a rocprofv3 or rpd database", _SQLITE + rb".*rocpd_"),
    ("rocprof", "a rocprofv3 JSON file", rb'\A\s*{\s*"rocprofiler-sdk-tool"'),
    ("rocprof", "a rocprofv3 CSV file", rb"\A[^\n{]*Start_Timestamp"),
    ("jax", "a JAX profile", rb"\A\n.{1,40}(/device:|/host:|Task Environment)"),
    ("rocprof", "a Perfetto trace from rocprofv3", _PERFETTO + rb".*delta_ns"),
    ("ascend", "an Ascend database", _SQLITE + rb".*STRING_IDS"),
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
    ("pytorch", "a PyTorch trace", _KINETO),
)
# Other profilers' files that look like one of those. Only Kineto writes these keys and categories.
_NOT_KINETO = rb'\A(?!.*"(deviceProperties|distributedInfo|baseTimeNanoseconds|cpu_op)")'
_NEIGHBOURS = (
    (
        _NOT_KINETO + rb'\s*{.*("highres-ticks"|"name"\s*:\s*"/(device|host):)',
        "it is the copy of a JAX profile for the trace viewer, which lacks the HLO and may be cut",
        "Give the .xplane.pb file that jax.profiler.trace(DIR) writes beside it: tracelens run DIR",
    ),
    (
        _NOT_KINETO + rb'\s*\[\s*{\s*"cat"\s*:\s*"(Session|Node)"',
        "it is an ONNX Runtime profile, which tracelens does not read",
        "Record the GPU's work with: nsys profile -t cuda,nvtx --export sqlite python app.py",
    ),
    (
        rb'\A"?Index"?,"?KernelName|\A"Name","Calls","TotalDurationNs","AverageNs",'
        rb'"Percentage"\r?\n|' + _NOT_KINETO + rb'\s*{.*"BeginNs"\s*:',
        "it is from the first rocprof, which tracelens does not read",
        _ROCPROFV3,
    ),
    (
        rb'\A"?Dispatch_ID"?,"?GPU_ID|\ADomain,(Function,Start_Timestamp|Operation,[^\n]*Stop_Time)',
        "it is from rocprofv2, which tracelens does not read",
        _ROCPROFV3,
    ),
    (
        rb'\A([^\n{]*\n){0,8}"?'
        rb'(Start \(ns\)"?,"?Duration \(ns\)|Time ?\(%\)"?,"?Total Time \(ns\))',
        "it is a table from `nsys stats`, without the calls that tie kernels to the host",
        "Export the report itself: nsys export --type sqlite report.nsys-rep",
    ),
    (
        _PERFETTO + rb"(?!.{0,40}(/device:|/host:|Task Environment))(?!.*delta_ns)",
        "it is a Perfetto trace, but not from rocprofv3",
        "Give the profiler's own file, such as the JSON of prof.export_chrome_trace('trace.json').",
    ),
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
    if neighbour(source):
        return None
    matches = (row[:2] for row in _FORMATS if re.match(row[2], source.head, re.DOTALL))
    return next(matches, None) or (_FORMATS[-1][:2] if first_events(source) else None)


def first_events(source: Source) -> bytes:
    """The start of a JSON object's `traceEvents`, which a long header may push past the head."""
    if not re.match(rb"\s*{", source.head):
        return b""
    text, read = b"", 0
    with closing(source._chunks()) as chunks:
        for chunk in chunks:
            text, read = text + chunk, read + len(chunk)
            if found := _EVENTS.search(text):
                text = text[found.start() :]
                if len(text) >= HEAD_BYTES:
                    break
            elif read > source.limits.max_event_mb << 20:
                break
            else:
                text = text[-_KEY_BYTES:]
    return text[:HEAD_BYTES] if _EVENTS.match(text) else b""


def is_stretch(source: Source) -> bool:
    return source.head.startswith(b'{"%b"' % STRETCH_KEY.encode())


def neighbour(source: Source) -> InputError | None:
    """The refusal of another profiler's file: what it is, and how to get one that is read."""
    for pattern, cause, remedy in _NEIGHBOURS:
        if re.match(pattern, source.head, re.DOTALL):
            return source.refuse(cause, remedy)
    return None


def unclaimed(source: Source, why_unusable: Callable[[str], tuple[str, str] | None]) -> InputError:
    """`why_unusable` gives what is wrong with a plugin and the remedy, or None if it is in use."""
    if (known := _identify(source)) and (fault := why_unusable(known[0])):
        needs = f"it looks like {known[1]}, which needs the {known[0]} plugin"
        return source.refuse(f"{needs}, and that {fault[0]}", fault[1])
    if known and known[0] == WITHOUT_TIMELINE:
        return source.refuse(f"it is {known[1]}, not a trace", "Give it alone to `tracelens run`.")
    if refusal := neighbour(source):
        return refusal
    for pattern, cause, remedy in _LOOKALIKES:
        if re.match(pattern, source.head, re.DOTALL):
            return source.refuse(cause, remedy)
    return source.refuse(
        "it is not in a trace format that tracelens knows",
        "`tracelens plugins` lists the formats that are installed.",
    )
