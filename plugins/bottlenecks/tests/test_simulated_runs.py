"""Predictions from one simulated run, against a second run with the change made."""

import random

import numpy as np
import pytest
from bottlenecks_simulator import Action, Machine, changed, random_program

from tracelens_bottlenecks.scaling import factors_of

CHANGES = [
    ("gpu", 0.5),
    ("gpu", 2),
    ("host", 0.25),
    ("host", 3),
    ("gemm", 0.2),
    ("communication", 0),
]
SETUPS = {
    "one stream": (1, {}),
    "three streams": (3, {}),
    "two devices": (4, {"devices": 2}),
    "early device clock": (3, {"skew": -150}),
    "late device clock": (2, {"skew": 150}),
}


def errors(run_pipeline, program, changes=CHANGES, **setup):
    """Of the predictions, and of predicting no change at all, as fractions of the second run."""
    trace, before = Machine(**setup).run(program)
    report = run_pipeline(trace, plugins=["bottlenecks"])
    for selector, factor in changes:
        if selector == "host":
            after = Machine(host=factor, **setup).run(program)[1]
        else:
            after = Machine(**setup).run(changed(program, selector, factor))[1]
        predicted = report.predict(factors_of(report, [(selector, factor)])[0])
        yield abs(predicted / after - 1), abs(before / after - 1)


@pytest.mark.parametrize("setup", SETUPS)
def test_predictions_are_within_two_percent(run_pipeline, setup):
    streams, machine = SETUPS[setup]
    programs = (random_program(seed, streams) for seed in range(10))
    wrong, moved = np.array([e for p in programs for e in errors(run_pipeline, p, **machine)]).T
    assert wrong.max() < 0.02
    assert np.median(moved) > 0.1  # so the bound could not be met by ignoring the change


@pytest.mark.parametrize("streams", [1, 3])
def test_without_records_most_predictions_still_are(run_pipeline, streams):
    programs = (random_program(seed, streams) for seed in range(10))
    wrong = [e for p in programs for e, _ in errors(run_pipeline, p, records=False)]
    assert np.percentile(wrong, 85) < 0.02
    assert max(wrong) < 0.1


def test_launches_into_a_full_queue_are_waits(run_pipeline):
    draw = random.Random(1)
    program = [Action("kernel", 0, (draw.uniform(30, 200),), "gemm") for _ in range(3000)]
    changes = [("gpu", 0.25), ("host", 0.5)]
    faster_gpu, faster_host = errors(run_pipeline, program, changes, queue=1024)
    assert faster_gpu[0] < 0.02 < faster_gpu[1]
    assert faster_host[0] < 0.02
