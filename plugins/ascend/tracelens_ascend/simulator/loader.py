"""From the simulator's `trace.json` to a Trace: a core is a device, an instruction a kernel."""

from collections.abc import Iterator

import pandas as pd

from tracelens_ascend.simulator import pipes
from tracelens_ascend.simulator.slices import PIPE, Event, lanes_of, placed, read_slices
from tracelens_core import Device, JsonStream, Kind, Source, Trace, assemble

# What `swimlane convert` adds to the name of a pipe that it splits.
_LANE_SUFFIX = r"#\d+$"


def load(source: Source) -> Iterator[Trace]:
    stream = JsonStream(source, {"traceEvents": Event})
    slices = read_slices((placed(events) for _, events in stream), source)
    slices["pipe"] = slices["pipe"].str.replace(_LANE_SUFFIX, "", regex=True)
    slices["duration"] = slices["end"] - slices["start"]
    work = slices[pipes.is_work(slices)]
    if work.empty:
        raise source.refuse("it holds flags, but no instructions", "Collect it again.")
    name, names = pd.factorize(work["name"])
    device, cores = pd.factorize(work["core"], sort=True)
    # Instructions overlap within a pipe, and events of one stream may not.
    lane = work.assign(lane=lanes_of(work)).groupby([*PIPE, "lane"]).ngroup()
    yield assemble(
        [work.assign(kind=Kind.KERNEL, name=name, device=device, stream=lane, uid=work.index)],
        list(names),
        {pipes.SIDE_TABLE: slices[[*PIPE, "name", "start", "duration"]]},
        format="ascend",
        is_run=False,
        devices={n: Device(f"simulated {_unit(core)}") for n, core in enumerate(cores)},
        capture_hints={"gpu": "Give msprof the kernel's name with --kernel-name."},
    )


def _unit(core: str) -> str:
    return "cube core" if "cube" in core else "vector core"
