"""The screen, the pull-request comment and the merged tree as text."""

import re
from collections.abc import Callable, Iterator

from tracelens_core import InputError, show
from tracelens_core.base.printing import print_columns, print_title
from tracelens_core.text import printable
from tracelens_core.writing.ownership import head_matches
from tracelens_diff.merged_tree import merged_tree
from tracelens_diff.result import Diff
from tracelens_diff.story import story, warnings

# Whatever could start markup, a link, an emoji or a mention in GitHub's or GitLab's Markdown.
_MARKUP = re.compile(r"[\\`*_\[\]<>|~$&!#@]|:(?=//|\w+:)|(?<=www)\.")


def show_screen(diff: Diff) -> None:
    for change in diff.changes:
        for part in story(diff, change):
            if isinstance(part.content, list):
                show(part.title, "\n".join(map(printable, part.content)))
            else:
                print_title(part.title)
                columns = [
                    [str(name), *map(printable, cells)] for name, cells in part.content.items()
                ]
                print_columns(columns, [place > 0 for place in range(len(columns))])
    if lines := warnings(diff):
        show("Warnings", "\n".join(f"- {printable(line)}" for line in lines))


def comment(diff: Diff) -> Iterator[str]:
    for change in diff.changes:
        for number, part in enumerate(story(diff, change)):
            yield from (f"{'####' if number else '###'} {_escaped(part.title)}", "")
            if isinstance(part.content, list):
                yield from (f"- {_escaped(line)}" for line in part.content)
            else:
                yield f"| {' | '.join(part.content.columns)} |"
                yield "|---|" + "--:|" * (len(part.content.columns) - 1)
                for name, *figures in part.content.itertuples(index=False):
                    yield f"| {_code(name)} | {' | '.join(figures)} |"
            yield ""
    if lines := warnings(diff):
        yield from ("#### Warnings", "", *(f"- {_escaped(line)}" for line in lines))


def _escaped(text: str) -> str:
    # A mention is found after Markdown is read, so only a joiner after the @ keeps it quiet.
    return _MARKUP.sub(r"\\\g<0>", printable(text)).replace("@", "@&#8288;")


def _code(text: str) -> str:
    """Within a table, only a backtick or a bar can end a code span."""
    return "`" + (printable(text).replace("`", "'").replace("|", "¦") or " ") + "`"


def tree_text(diff: Diff) -> Iterator[str]:
    for change in diff.changes:
        if not change.alignment:
            raise InputError(
                "A merged tree (.txt) needs two traces with GPU events, of one rank each."
            )
        yield f"trace1: {change.sides[0].name}, trace2: {change.name}"
        yield from merged_tree(change.alignment)["line"]


# These are no sinks, since `tracelens run` has nothing to write with them.
BY_SUFFIX: dict[str, Callable[[Diff], Iterator[str]]] = {".md": comment, ".txt": tree_text}
is_own = head_matches(rb"### \S+ against \S+\r?\n\r?\n- |trace1: \S+, trace2: \S+\r?\n")
