"""A what-if question, put to one trace or to the whole job."""

import math
from collections.abc import Sequence

from tracelens_bottlenecks import scaling, target
from tracelens_bottlenecks.job import what_if as of_job
from tracelens_core import InputError, Report, RunOptions


def answer(
    report: Report, scales: of_job.Scales, *, balance: bool, fixes: Sequence[int]
) -> scaling.Prediction | target.TargetPrediction:
    for selector, factor in scales:
        if not 0 <= factor < math.inf:
            raise InputError(f"The factor for {selector!r} must be 0 or more.")
    if report.scope == "run" and fixes:
        raise InputError(
            f"{report.name}: --fix needs one rank's file, whose fixes have their own numbers. For "
            "the whole job, use --balance or --scale."
        )
    if report.scope == "run":
        return of_job.predicted(report, scales, balance=balance)
    if balance or any(of_job.RANK.fullmatch(selector) for selector, _ in scales):
        raise InputError(
            f"{report.name}: --balance and rank:N need a folder with a trace per rank."
        )
    if not report.pipeline.options(RunOptions).target:
        return scaling.predicted(report, scales, fixes)
    report = report.steady
    retimed = target.Retimed.of(report)
    levels = [scaling.predicted(report, scales, fixes, device) for device in retimed.factors]
    return target.combined(report.pipeline, levels, [retimed.totals])
