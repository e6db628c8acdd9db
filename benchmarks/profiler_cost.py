"""What torch.profiler adds for each event that it records, on this CPU.

A small model, whose time is nearly all Python and dispatch, runs with and without the profiler.
The costs in the pytorch plugin's recording_cost.py come from here.
"""

import json
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

STEPS, ROUNDS = 20, 15
SETTINGS = {
    "ops": {},
    "shapes": {"record_shapes": True},
    "stacks": {"record_shapes": True, "with_stack": True},
}


def main() -> None:
    torch.set_num_threads(1)
    layer = torch.nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    optimizer, batch = torch.optim.Adam(model.parameters()), torch.randn(1, 2, 8)

    def timed_us() -> float:
        began = time.perf_counter()
        for _ in range(STEPS):
            model(batch).sum().backward()
            optimizer.step()
        return 1e6 * (time.perf_counter() - began)

    timed_us()
    times: dict[str, list[float]] = {name: [] for name in ("off", *SETTINGS)}
    counts: dict[str, Counter[str]] = {}
    for _ in range(ROUNDS):
        times["off"].append(timed_us())
        for name, settings in SETTINGS.items():
            with profile(activities=[ProfilerActivity.CPU], **settings) as profiler:
                times[name].append(timed_us())
            if name not in counts:
                with tempfile.TemporaryDirectory() as folder:
                    profiler.export_chrome_trace(f"{folder}/trace.json")
                    events = json.loads(Path(folder, "trace.json").read_bytes())["traceEvents"]
                counts[name] = Counter(event.get("cat") for event in events)
    off, ops, shapes, stacks = (statistics.median(times[name]) for name in times)
    print(
        f"torch {torch.__version__}: with shapes and stacks a step takes {stacks / off:.2f} times"
    )
    print(f"an op           {(ops - off) / counts['ops']['cpu_op']:.2f} µs")
    print(f"its shapes      {(shapes - ops) / counts['shapes']['cpu_op']:.2f} µs")
    print(f"a Python frame  {(stacks - shapes) / counts['stacks']['python_function']:.2f} µs")


if __name__ == "__main__":
    main()
