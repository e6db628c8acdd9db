"""How the time and memory of `tracelens run FOLDER -o OUT` grow with the number of ranks.

    python benchmarks/collectives_ranks.py [--ranks 128 1024] [--collectives 1000]

Ranks form tensor-parallel groups of 8 and data-parallel groups across them. Each has its own
clock, one in 16 loses a collective, one is slow, and none records sequence numbers. Exits with 1
if the straggler or the losses are not found, or if a limit is passed.
"""

import argparse
import csv
import gzip
import os
import sys
import tempfile
from pathlib import Path

import compare
import msgspec
import numpy as np

NODE, STRAGGLER, LOSS_EVERY = 8, 13, 16
MAX_BYTES = 2 * 10**9
MAX_GROWTH = 1.5  # of the CPU time per rank, from the smallest run


def write_run(folder: Path, size: int, count: int) -> None:
    chance = np.random.default_rng(0)
    work = chance.uniform(300, 320, (count, size))
    work[:, STRAGGLER] *= 1.3
    begins, starts, ends = np.zeros((3, count, size))
    now = 1e9 + np.zeros(size)
    for k in range(count):
        begins[k], starts[k] = now, now + work[k]
        arrival = starts[k].reshape(-1, NODE)
        latest = arrival.max(axis=0 if k % 5 == 4 else 1, keepdims=True)
        done = latest + chance.uniform(80, 120, latest.shape)
        ends[k] = (done + chance.uniform(0, 2, arrival.shape)).ravel()
        now = ends[k] + 3
    for rank in range(size):
        times = np.column_stack([begins[:, rank], starts[:, rank], ends[:, rank]])
        lost = chance.integers(count) if rank % LOSS_EVERY == 1 else -1
        events = rank_events(rank, size, times + chance.uniform(-5e4, 5e4), lost)
        groups = [{"pg_name": name, "ranks": list(ranks)} for name, ranks in groups_of(rank, size)]
        about = {"rank": rank, "world_size": size, "pg_config": groups}
        document = {"schemaVersion": 1, "distributedInfo": about, "traceEvents": events}
        data = gzip.compress(msgspec.json.encode(document), 1)
        (folder / f"rank{rank}.json.gz").write_bytes(data)


def groups_of(rank: int, size: int) -> list[tuple[str, range]]:
    node, place = divmod(rank, NODE)
    return [
        (f"tp{node}", range(node * NODE, (node + 1) * NODE)),
        (f"dp{place}", range(place, size, NODE)),
    ]


def rank_events(rank: int, size: int, times: np.ndarray, lost: int) -> list[dict[str, object]]:
    def kernel(name: str, start: float, end: float, args: dict[str, object]) -> dict[str, object]:
        span = {"ts": round(start, 3), "dur": round(end - start, 3)}
        return {"ph": "X", "cat": "kernel", "name": name, "pid": 0, "tid": 7, **span, "args": args}

    described = [
        {
            "Collective name": "allreduce",
            "Process Group Name": name,
            "Process Group Ranks": (
                str(list(ranks)) if len(ranks) <= 30 else f"[{ranks[0]}, ..., {ranks[-1]}]"
            ),
            "Group size": len(ranks),
            "dtype": "BFloat16",
            "In msg nelems": 1 << 22,
            "Out msg nelems": 1 << 22,
        }
        for name, ranks in groups_of(rank, size)
    ]
    events = []
    for k, (began, start, end) in enumerate(times.tolist()):
        events.append(kernel("gemm", began, start, {}))
        if k != lost:
            events.append(kernel("ncclDevKernel_AllReduce", start, end, described[k % 5 == 4]))
    return events


def measure(folder: Path, output: Path, *flags: str) -> tuple[float, float, float]:
    """Wall and CPU seconds, and the peak of the summed memory of the command and its workers."""
    command = [sys.executable, "-m", "tracelens_core", "run", str(folder), "-o", str(output)]
    before = os.times()
    seconds, peak = compare.measure([*command, *flags])
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user
    return seconds, cpu - before.children_system, peak


def rows(output: Path, table: str) -> list[dict[str, str]]:
    with (output / f"{table}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--ranks", type=int, nargs="+", default=[128, 1024])
    parser.add_argument("--collectives", type=int, default=1000)
    arguments = parser.parse_args()
    if any(size % LOSS_EVERY for size in arguments.ranks):
        parser.error(f"--ranks takes multiples of {LOSS_EVERY}")
    first_cost, passed = 0.0, True
    print("ranks  wall s   CPU s  CPU per rank  peak MB  found what was planted")
    for size in sorted(arguments.ranks):
        with tempfile.TemporaryDirectory() as scratch:
            folder, output = Path(scratch, "run"), Path(scratch, "report")
            folder.mkdir()
            write_run(folder, size, arguments.collectives)
            wall, cpu, peak = measure(folder, output)
            named = [r for r in rows(output, "straggler_summary") if r["is_straggler"] == "True"]
            lost = sum(int(r["ranks_missing"]) for r in rows(output, "unmatched_collectives"))
        found = [r["rank"] for r in named] == [str(STRAGGLER)] and lost == size // LOSS_EVERY
        first_cost = first_cost or cpu / size
        growth = cpu / size / first_cost
        print(f"{size:5} {wall:7.1f} {cpu:7.1f} {growth:12.2f}× {peak / 1e6:8.0f}  {found}")
        passed &= found and peak < MAX_BYTES and growth < MAX_GROWTH
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
