"""Times the terminal screen of a small trace beside `import pandas`, and prints the ratio.

python benchmarks/start_up.py TRACE
"""

import statistics
import sys

from compare import measure

RUNS = 15


def main() -> None:
    commands = {
        "import pandas": [sys.executable, "-c", "import pandas"],
        "tracelens run": [sys.executable, "-m", "tracelens_core", "run", *sys.argv[1:]],
    }
    rounds = [[measure(command).seconds for command in commands.values()] for _ in range(RUNS)]
    medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(commands, medians, strict=True):
        print(f"{name:16}{seconds:6.2f} s{seconds / medians[0]:6.2f}")


if __name__ == "__main__":
    main()
