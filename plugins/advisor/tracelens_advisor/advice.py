"""Running the rules on one trace, and ordering what they find by its worth."""

from functools import cached_property

from tracelens_advisor.finding import SYSTEM, Finding, LazyFinding, ranks_of
from tracelens_advisor.hooks import Fix
from tracelens_advisor.rules import compute, fusion, idle, traffic
from tracelens_advisor.setting import Setting
from tracelens_advisor.workload import Workload, predicted_gain
from tracelens_core import NotApplicable, Report
from tracelens_core.text import format_time


def kernel_findings(report: Report) -> compute.Outcome:
    """Use through `report.cached`."""
    work = report.cached(Workload)
    if not len(work):
        return compute.Outcome([], 0)
    fusions, free = fusion.leads(work)
    others, dropped = compute.leads(work, free)
    return compute.Outcome([*fusions, *others], dropped)


def bundled_fixes(report: Report) -> list[LazyFinding]:
    system = (*idle.findings(report, Setting.of(report.trace)), *traffic.findings(report))
    return [*report.cached(kernel_findings).leads, *map(LazyFinding.of, system)]


def _rated(report: Report, fix: Fix) -> LazyFinding:
    found = Finding(
        tier=SYSTEM,
        category=fix.code,
        title=fix.title,
        evidence=fix.evidence,
        action=fix.action,
        place=fix.place,
        time_us=fix.saving_us,
        saving_us=fix.saving_us,
        predicted_gain_pct=None if fix.factors is None else predicted_gain(report, fix.factors),
        measures=(("Time that the fix removes", format_time(fix.saving_us), True),),
    )
    return LazyFinding.of(found)


class Advice:
    """Reach it as `report.cached(Advice)`."""

    def __init__(self, report: Report) -> None:
        if not report.trace.is_run:
            raise NotApplicable("this is a simulator trace of one kernel")
        if not report.cached(Workload).total_us:
            raise NotApplicable("no GPU event has a duration")
        start, end = report.trace.window
        self._window_us, self._setting = (end - start) / 1e3, Setting.of(report.trace)
        self._leads: list[LazyFinding] = []
        for plugin, fix in report.pipeline.collect("advisor_rules", report=report):
            with report.pipeline.on_behalf_of(plugin, f"rate the fix {fix.code}"):
                self._leads.append(fix if isinstance(fix, LazyFinding) else _rated(report, fix))

    def _worth(self, lead: LazyFinding) -> tuple[float, float]:
        """First its gain in % of the window; without a prediction, the share that it removes."""
        removed_pct = 100 * lead.saving_us / self._window_us
        return removed_pct if lead.gain_pct is None else lead.gain_pct, lead.saving_us

    def best(self, count: int, least_pct: float) -> list[tuple[float, Finding]]:
        """With their gains. Only these are put into words."""
        leads = sorted(self._leads, key=self._worth, reverse=True)[:count]
        pairs = ((self._worth(lead)[0], lead) for lead in leads)
        return [(gain, self._described(lead)) for gain, lead in pairs if gain >= least_pct]

    @cached_property
    def ranked(self) -> list[tuple[int, Finding]]:
        """Every finding with its rank in its tier, the best fix first."""
        found = list(map(self._described, self._leads))
        all_three = zip(map(self._worth, self._leads), ranks_of(found), found, strict=True)
        return [row[1:] for row in sorted(all_three, key=lambda row: row[0], reverse=True)]

    def _described(self, lead: LazyFinding) -> Finding:
        return lead.describe().worded_for(self._setting)
