"""What lies around a trace: in a `*_ascend_pt` folder, or in the simulator's output."""

import re
from pathlib import Path

_OUTPUT = "ASCEND_PROFILER_OUTPUT"
_TRACE = "trace_view.json"
_INFO = re.compile(r"profiler_info(?:_(\d{1,9}))?\.json")
_RAW_DATA = re.compile(r"PROF_.*|FRAMEWORK|logs|profiler_metadata\.json")
_MSPROF_OUTPUT = "mindstudio_profiler_output"
_MSPROF_TIMELINE = re.compile(r"msprof_(slice_)?[\d_]+\.json")
_MSPROF_RAW_DATA = re.compile(r"host|device_\d+|analyze|mindstudio_profiler_log|.*\.db")
_CORE = re.compile(r"core\d+\.(cube|vec)core\d+")


def goes_with_simulation(path: Path) -> bool:
    """Each core's folder repeats its part of the trace."""
    return path.name == "visualize_data.bin" or bool(_CORE.fullmatch(path.name))


def goes_with_npu_trace(path: Path) -> bool:
    """A PROF_* folder repeats the trace beside it. Without one, its own timeline is read."""
    if path.parent.name == _OUTPUT:
        return not path.name.startswith(_TRACE)
    if path.parent.name == _MSPROF_OUTPUT:
        return not _MSPROF_TIMELINE.match(path.name)
    if path.parent.name.startswith("PROF_"):
        return bool(_MSPROF_RAW_DATA.fullmatch(path.name))
    if _INFO.fullmatch(path.name):
        return True
    return bool(_RAW_DATA.fullmatch(path.name)) and any(
        any(folder.glob(f"{_TRACE}*")) for folder in (path.parent, path.parent / _OUTPUT)
    )


def rank_of(trace: Path) -> int | None:
    """The profiler names its side file after the rank. Beside several, the trace's is unknown."""
    folder = trace.absolute().parent
    folder = folder.parent if folder.name == _OUTPUT else folder
    names = (_INFO.fullmatch(path.name) for path in folder.glob("profiler_info_*.json"))
    ranks = [int(name[1]) for name in names if name]
    return ranks[0] if len(ranks) == 1 else None
