"""Where a first read for the roofline tables spends its wall time, and the least that it could.

    python benchmarks/stages.py TRACE.json.gz

The floor is the run with decoding as quick as inflating the file: no decoder could do better.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
import time
from pathlib import Path

from compare import JSON_LOAD, measure

RUNS = 3
STAGES = ("imports", "decoding", "the tree", "the tables", "inflating alone")


def timed(path: Path) -> list[float]:
    """In a new process, since imports are a stage."""
    marks = [time.perf_counter()]
    from tracelens_core.base.processes import collect_seldom

    collect_seldom()
    from tracelens_core import Pipeline, Source

    pipeline = Pipeline(["pytorch", "perfmodels", "archspecs", "kernel_library"])
    list(pipeline.tables)
    marks.append(time.perf_counter())
    traces = list(pipeline.load(Source(path)))
    marks.append(time.perf_counter())
    report = pipeline.report(traces.pop(), path.name)
    marks.append(time.perf_counter())
    list(report.values())
    marks.append(time.perf_counter())
    sum(map(len, Source(path).chunks()))
    marks.append(time.perf_counter())
    return [end - start for start, end in itertools.pairwise(marks)]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--once", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.once:
        print(*timed(options.trace))
        return
    runs = []
    for _ in range(RUNS):
        base = measure([sys.executable, "-c", JSON_LOAD, options.trace]).seconds
        printed = subprocess.check_output([sys.executable, __file__, options.trace, "--once"])
        runs.append([float(seconds) / base for seconds in printed.split()])
    shares = dict(zip(STAGES, map(statistics.median, zip(*runs, strict=True)), strict=True))
    shares["the floor"] = sum(shares.values()) - shares["decoding"]
    for stage, share in shares.items():
        print(f"{stage:16}{share:6.3f} of json.load")


if __name__ == "__main__":
    main()
