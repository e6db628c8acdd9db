"""How the time and memory of the job's replay grow with the number of ranks.

    python benchmarks/job_ranks.py [--ranks 128 1024]

The tests' simulator makes a job of four stages and two-way tensor parallelism, with one slow rank.
Exits with 1 if that is not the only straggler, or if a limit is passed.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from collectives_ranks import MAX_BYTES, MAX_GROWTH, measure, rows

sys.path.append(str(Path(__file__).parents[1] / "tests/integration"))
from jobs import Job, Shape

FLAGS = ("--plugins", "pytorch,collectives,bottlenecks", "--tables", "job,job_ranks")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--ranks", type=int, nargs="+", default=[128, 1024])
    first_cost, passed = 0.0, True
    print("ranks  wall s   CPU s  CPU per rank  peak MB  found what was planted")
    for size in sorted(parser.parse_args().ranks):
        with tempfile.TemporaryDirectory() as scratch:
            folder, output = Path(scratch, "run"), Path(scratch, "report")
            paces = {size - 3: 1.5}
            Job(
                Shape(size // 8, 2, 4), steps=3, pace=lambda rank, _, p=paces: p.get(rank, 1)
            ).write(folder)
            wall, cpu, peak = measure(folder, output, *FLAGS)
            named = [
                int(r["rank"]) for r in rows(output, "job_ranks") if r["is_straggler"] == "True"
            ]
        first_cost = first_cost or cpu / size
        growth, found = cpu / size / first_cost, named == list(paces)
        print(f"{size:5} {wall:7.1f} {cpu:7.1f} {growth:12.2f}× {peak / 1e6:8.0f}  {found}")
        passed &= found and peak < MAX_BYTES and growth < MAX_GROWTH
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
