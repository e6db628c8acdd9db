"""`-o analysis.md`."""

from tracelens_advisor.document import comparative, standalone
from tracelens_advisor.document.render import render
from tracelens_core import Report


def markdown(report: Report) -> str:
    return render((comparative if "diff_runs" in report else standalone).analysis(report))
