"""Running the rules on one trace, and ordering what they find by its worth."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from tracelens_advisor import evidence
from tracelens_advisor.change import Change, Gain
from tracelens_advisor.finding import SYSTEM, Finding, LazyFinding, ranks_of
from tracelens_advisor.hooks import Fix
from tracelens_advisor.ordering import Candidate, ordered
from tracelens_advisor.rules import (
    compute,
    fusion,
    host_only,
    idle,
    launching,
    serving,
    switches,
    traffic,
)
from tracelens_advisor.rules.unexplained import unknown_idle
from tracelens_advisor.setting import Setting
from tracelens_advisor.workload import Workload
from tracelens_core import NotApplicable, Report
from tracelens_core.engine.shared_tables import MIN_GAIN_PCT
from tracelens_core.model.vocabulary import StallKind
from tracelens_core.text import format_time

_MOST_PCT = 50


def kernel_findings(report: Report) -> compute.Outcome:
    """Use through `report.cached`."""
    work = report.cached(Workload)
    if not len(work):
        return compute.Outcome([], 0)
    fusions, free = fusion.leads(work)
    roles, free = serving.leads(work, free)
    others, dropped = compute.leads(work, free)
    return compute.Outcome([*fusions, *roles, *others], dropped)


def bundled_fixes(report: Report) -> list[LazyFinding]:
    if not report.trace.on_device.any():
        return list(map(LazyFinding.of, host_only.findings(report)))
    return [*report.cached(kernel_findings).leads, *map(LazyFinding.of, _system_findings(report))]


def _system_findings(report: Report) -> Iterator[Finding]:
    stalls = report["stalls"]
    lost = stalls[stalls["kind"] == StallKind.LOST_RECORDS]
    # Where records were lost the GPU only seems to be idle, and a small rest is no fair sample.
    if lost["left_out"].all() and lost["share_pct"].sum() < _MOST_PCT:
        yield from (causes := list(idle.findings(report)))
        yield from launching.findings(report, report.cached(Setting.of), causes)
        unknown = unknown_idle(report)
        if found := traffic.migrations(report, unknown.time_us if unknown else 0) or unknown:
            yield found
    yield from traffic.findings(report)
    yield from switches.findings(report)


def _rated(report: Report, fix: Fix) -> LazyFinding:
    change = None
    if fix.factors is not None:
        rows = np.flatnonzero(fix.factors != 1)
        change = Change(scaled=((rows, np.tile(fix.factors[rows], (3, 1))),))
    found = Finding(
        tier=SYSTEM,
        category=fix.code,
        title=fix.title,
        evidence=fix.evidence,
        action=fix.action,
        place=fix.place,
        time_us=fix.saving_us,
        saving_us=fix.saving_us,
        change=change,
        measures=(("Time that the fix removes", format_time(fix.saving_us), True),),
    )
    return LazyFinding.of(found.rated(report))


class Advice:
    """Reach it as `report.cached(Advice)`."""

    def __init__(self, report: Report) -> None:
        if not report.trace.is_run:
            raise NotApplicable("this is a simulator trace of one kernel")
        on_gpu = report.trace.on_device.any()
        if on_gpu and not report.cached(Workload).total_us:
            raise NotApplicable("no GPU event has a duration")
        self._window_us, self._setting = evidence.window_us(report), report.cached(Setting.of)
        self._leads: list[LazyFinding] = []
        self._described: dict[LazyFinding, Finding] = {}
        for plugin, fix in (
            report.pipeline.collect("advisor_rules", report=report) if self._window_us else ()
        ):
            with report.pipeline.on_behalf_of(plugin, f"rate the fix {fix.code}"):
                self._leads.append(fix if isinstance(fix, LazyFinding) else _rated(report, fix))
        if not on_gpu and not self._leads:
            raise report.trace.lacks("gpu")

    def worth(self, found: Finding) -> Gain:
        return found.gain or Gain.unreplayed(
            100 * found.saving_us / self._window_us, is_fix=found.fix_code != idle.UNEXPLAINED
        )

    @cached_property
    def worthwhile(self) -> list[Finding]:
        """In order, the fixes that likely gain something, and those that they need."""
        leads = [
            lead for lead in self._leads if lead.most_pct is None or lead.most_pct >= MIN_GAIN_PCT
        ]
        found = self._ordered(leads)
        gainful = [one for one in found if self.worth(one).likely >= MIN_GAIN_PCT]
        needed = {one.needs for one in gainful}
        return [
            one for one in found if self.worth(one).likely >= MIN_GAIN_PCT or one.fix_code in needed
        ]

    @cached_property
    def ranked(self) -> list[tuple[int, Finding]]:
        """Every finding with its rank in its tier, the first fix first."""
        first = {id(one) for one in self.worthwhile}
        found = [
            *self.worthwhile,
            *(one for one in self._ordered(self._leads) if id(one) not in first),
        ]
        return list(zip(ranks_of(found), found, strict=True))

    def _ordered(self, leads: Sequence[LazyFinding]) -> list[Finding]:
        for lead in leads:
            if lead not in self._described:
                self._described[lead] = lead.describe().worded_for(self._setting)
        found = sorted((self._described[lead] for lead in leads), key=lambda one: -one.saving_us)
        candidates = [
            Candidate(one.fix_code, self.worth(one), one.effort, one.needs) for one in found
        ]
        return [found[place] for place in ordered(candidates)]
