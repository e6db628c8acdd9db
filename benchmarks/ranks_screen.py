"""The screen of many small ranks, as a multiple of `import pandas`.

    python benchmarks/ranks_screen.py [--ranks 64]

The tests' simulator makes a job of four stages, with about 3,000 events a rank and one slow rank.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from compare import measure

sys.path.append(str(Path(__file__).parents[1] / "tests/integration"))
from jobs import Job, Shape

RUNS = 3


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--ranks", type=int, default=64)
    size = parser.parse_args().ranks
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "run")
        shape = Shape(size // 8, 2, 4)
        Job(shape, steps=14, pace=lambda rank, _: 1.5 if rank == size - 3 else 1).write(folder)
        commands = ("-c", "import pandas"), ("-m", "tracelens_core", "run", folder)
        runs = [[measure([sys.executable, *one]).seconds for one in commands] for _ in range(RUNS)]
    base, screen = map(statistics.median, zip(*runs, strict=True))
    print(f"{size} ranks: {screen:.1f} s, which is {screen / base:.1f} times `import pandas`")


if __name__ == "__main__":
    main()
