"""Predicted gains beside real ones: small PyTorch workloads, each with a fault and with its fix.

    python benchmarks/lab.py [--device cuda] [FIX_CODE...]

Both runs are timed without the profiler, in turns. Then the faulty one is profiled, and tracelens
predicts the gain. Workloads that need a GPU are passed over on a CPU.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import torch
from lab_workloads import ON_A_GPU, ON_ANY_DEVICE, Workload
from torch.profiler import ProfilerActivity, profile, schedule

import tracelens_core
from tracelens_core.cells import records

WARM_UP, PROFILED, TIMED, ROUNDS = 5, 12, 40, 5


def step_seconds(workload: Workload, device: torch.device, *, fixed: bool) -> float:
    steps, clock = workload(device, fixed), []
    for count in (WARM_UP, TIMED):
        for _ in range(count):
            next(steps)
        if device.type != "cpu":
            torch.accelerator.synchronize()
        clock.append(time.perf_counter())
    steps.close()
    return (clock[1] - clock[0]) / TIMED


def findings(workload: Workload, device: torch.device, *, fixed: bool) -> list[dict[str, object]]:
    steps = workload(device, fixed)
    activities = [ProfilerActivity.CPU, *[ProfilerActivity.CUDA] * (device.type == "cuda")]
    plan = schedule(wait=WARM_UP, warmup=1, active=PROFILED, repeat=1)
    with profile(
        activities=activities, schedule=plan, record_shapes=True, with_stack=True
    ) as taken:
        for _ in range(WARM_UP + 1 + PROFILED):
            next(steps)
            taken.step()
    steps.close()
    with tempfile.TemporaryDirectory() as folder:
        taken.export_chrome_trace(path := str(Path(folder, "trace.json")))
        table = tracelens_core.analyse(path).get("findings")
    return [] if table is None else records(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cpu")
    parser.add_argument("codes", nargs="*", metavar="FIX_CODE")
    arguments = parser.parse_args()
    device = arguments.device
    torch.set_num_threads(1)
    print("| Fix | Place | Predicted | Range | Measured | Its spread | Advised after the fix |")
    print("|---|--:|--:|--:|--:|--:|---|")
    for code, workload in (ON_ANY_DEVICE | (ON_A_GPU if device.type != "cpu" else {})).items():
        if arguments.codes and code not in arguments.codes:
            continue
        times = [
            [step_seconds(workload, device, fixed=f) for f in (False, True)] for _ in range(ROUNDS)
        ]
        # Afterwards, since a new process is slower until its allocator has settled.
        before, after = (findings(workload, device, fixed=fixed) for fixed in (False, True))
        gains = [100 * (1 - fixed / faulty) for faulty, fixed in times]
        predictions = (
            f"{place} | {fix['predicted_gain_pct']:.0f}% | {fix['gain_low_pct']:.0f} to "
            f"{fix['gain_high_pct']:.0f}%"
            for place, fix in enumerate(before, 1)
            if fix["fix_code"] == code
        )
        again = "yes" if any(fix["fix_code"] == code for fix in after) else "no"
        measured = f"{statistics.median(gains):.0f}% | {min(gains):.0f} to {max(gains):.0f}%"
        print(f"| `{code}` | {next(predictions, 'not advised | | ')} | {measured} | {again} |")


if __name__ == "__main__":
    main()
