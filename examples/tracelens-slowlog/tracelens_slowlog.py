"""Finds logging that holds the training loop up: an advisor rule, and a view for the page."""

from tracelens_advisor import Fix
from tracelens_core import hookimpl
from tracelens_html import View


@hookimpl
def tracelens_advisor_rules(report):
    trace = report.trace
    calls = report.tree.outermost(trace.named(lambda name: "log_metrics" in name))
    if calls.any():
        yield Fix(
            "slow_logging",
            "Logging in the training loop",
            f"log_metrics ran {calls.sum()} times.",
            "Log every 100 steps, or from a background thread.",
            saving_us=trace.duration[calls].sum() / 1e3,
            factors=1.0 - (report.tree.nearest(calls) >= 0),  # for a replay without those calls
        )


def logging_time(report):
    ops = report["host_ops"]
    return ops[ops["name"].str.contains("log_metrics")][["name", "total_us"]]


@hookimpl
def tracelens_html_views():
    yield View("logging", "Time in logging", logging_time, bars=True, needs=("host_ops",))
