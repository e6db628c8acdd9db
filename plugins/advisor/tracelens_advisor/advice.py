"""Running the rules on one trace, and ordering what they find by its worth."""

from functools import cached_property

from tracelens_advisor.finding import Finding, Lead, ranks_of
from tracelens_advisor.rules import compute, fusion, idle, traffic
from tracelens_advisor.setting import Setting
from tracelens_advisor.workload import Workload
from tracelens_core import NotApplicable, Report


class Advice:
    """Reach it as `report.cached(Advice)`. `dropped` counts the kernels that were not listed."""

    def __init__(self, report: Report) -> None:
        if not report.trace.is_run:
            raise NotApplicable("the trace is of no run")
        work = report.cached(Workload)
        if not work.total_us:
            raise NotApplicable("no GPU event has a duration")
        start, end = report.trace.window
        self._window_us, self._setting = (end - start) / 1e3, Setting.of(report.trace)
        self._leads: list[Lead] = []
        self.dropped = 0
        if len(work):
            fusions, free = fusion.leads(work)
            others, self.dropped = compute.leads(work, free)
            self._leads += [*fusions, *others]
        system = (*idle.findings(report, self._setting), *traffic.findings(report))
        self._leads += map(Lead.of, system)

    def _worth(self, lead: Lead) -> tuple[float, float]:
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

    def _described(self, lead: Lead) -> Finding:
        return lead.describe().worded_for(self._setting)
