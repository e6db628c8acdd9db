"""A page gets mailed, and the folders above a trace are the sender's own business."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

import attrs

from tracelens_core import Report
from tracelens_html.sources import optional

# Where reports name their inputs.
_PATH_COLUMNS = (("ranks", "file"), ("diff_runs", "input"))


def without_folders(report: Report) -> Callable[[str], str]:
    """Takes this machine's folders off the front of every path, in plain text and in JSON."""
    folders = {str(folder) for folder in _folders(report) if folder.name not in ("", "..")}
    spelt = {text + os.sep for text in folders} | {json.dumps(t + os.sep)[1:-1] for t in folders}
    if not spelt:
        return str
    choices = "|".join(map(re.escape, sorted(spelt, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w/.-])(?:\./)?(?:{choices})")
    # Most of a page is data without a path, and a plain search passes it over far sooner.
    return lambda text: pattern.sub("", text) if any(one in text for one in spelt) else text


def _folders(report: Report) -> Iterator[PurePath]:
    yield from (Path.cwd(), Path.home())
    named = [] if "diff_runs" in report else [report.name]
    for name, column in _PATH_COLUMNS:
        if (table := optional(report, name, column)) is not None:
            files = [str(cell) for cell in table[column].dropna()]
            # Of ranks, the names below their common folder say which is which.
            is_alike = name == "ranks" and len({PurePath(file).anchor for file in files}) == 1
            named += [os.path.commonpath(files)] if is_alike else []
            named += files * (not is_alike or not PurePath(named[-1]).name)
    for options in report.pipeline._options.values():
        for value in attrs.asdict(options).values():
            words = value if isinstance(value, list | tuple) else [value]
            named += filter(os.path.exists, (word for word in words if isinstance(word, str)))
    for path in map(Path, named):
        yield from (path.parent, path.absolute().parent, path.resolve().parent)
