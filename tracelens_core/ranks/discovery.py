"""Finding the files of a run in untidy folders."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import attrs

from tracelens_core.base import codes
from tracelens_core.base.diagnostics import Diagnostics
from tracelens_core.base.errors import InputError
from tracelens_core.base.options import RunOptions
from tracelens_core.declarations import Loader
from tracelens_core.engine.context import Context
from tracelens_core.model.names import rank_in_path
from tracelens_core.reading.formats import MANIFEST, likely_plugin, unclaimed
from tracelens_core.reading.source import Source
from tracelens_core.text import encodable, listing

_TRACE_SUFFIX = re.compile(r"\.(trace\.json|json\.(gz|zst)|pb|pftrace|sqlite|db|zip)$")


@attrs.frozen
class Candidate:
    """A file, or a folder that a loader claims whole."""

    path: Path
    name: str = attrs.field(converter=encodable)  # as the user would know it
    path_rank: int | None = None

    @classmethod
    def at(cls, path: Path, name: str | None = None) -> Candidate:
        """For a path that was named outright, whatever it holds."""
        return cls(path.absolute(), name or str(path), rank_in_path(path))


def find(pipeline: Context, inputs: Sequence[str], notes: Diagnostics) -> list[Candidate]:
    """What a loader claims among the inputs and below them. The rest is listed in `notes`."""
    companions = [loader.is_companion for _, loader in pipeline._loaders if loader.is_companion]
    found: dict[Path, Candidate] = {}
    claims: dict[Path, Loader] = {}
    foreign: list[str] = []
    refusals: list[InputError] = []

    def visit(path: Path, root: Path, seen: set[Path]) -> Iterator[Candidate]:
        source = Source(path, pipeline.options(RunOptions))
        rank = rank_in_path(path if path == root else root.name / path.relative_to(root))
        try:
            if claim := pipeline._loader_for(source):
                claims[path.absolute()] = claim[1]
                yield Candidate(path.absolute(), str(path), rank)
            elif path.is_dir():
                seen.add(path.resolve())
                for child in sorted(path.iterdir()):
                    if _may_hold_traces(child, companions) and child.resolve() not in seen:
                        yield from visit(child, root, seen)
            elif path == root or _looks_like_a_rank(source, rank):
                refusals.append(unclaimed(source, pipeline._plugins.why_unusable))
            else:
                foreign.append(str(path.relative_to(root)))
        except InputError as error:
            if path == root or rank is not None or _TRACE_SUFFIX.search(path.name):
                refusals.append(error)
            else:  # such as a workbook, which is a zip of many files
                foreign.append(str(path.relative_to(root)))
        except OSError as error:
            refusals.append(source.refuse(error.strerror or str(error)))

    for name in inputs:
        if not Path(name).exists():
            raise InputError(f"{name}: no such file or folder. Check the path.")
        found |= {one.path.resolve(): one for one in visit(Path(name), Path(name), set())}
    if not found:
        empty = f"{listing(inputs)}: no trace was found. `tracelens plugins` lists the formats."
        raise refusals[0] if refusals else InputError(empty)
    for refusal in refusals:
        codes.UNREADABLE_TRACE.record(notes, f"Skipped {refusal}")
    codes.NOT_TRACES.record(
        notes, f"Skipped, as they are not trace files: {listing(foreign)}.", len(foreign)
    )
    return _without_redundant(list(found.values()), claims, notes)


def _without_redundant(
    found: list[Candidate], claims: dict[Path, Loader], notes: Diagnostics
) -> list[Candidate]:
    reasons: dict[Path, str] = {}
    for loader in set(claims.values()):
        if loader.redundant:
            reasons |= loader.redundant([one.path for one in found if claims[one.path] == loader])
    for reason in filter(None, dict.fromkeys(reasons.values())):
        names = [one.name for one in found if reasons.get(one.path) == reason]
        message = f"Skipped, as {reason}: {listing(names)}."
        codes.REDUNDANT_FILES.record(notes, message, len(names))
    return [one for one in found if one.path not in reasons]


def _may_hold_traces(path: Path, companions: Sequence[Callable[[Path], bool]]) -> bool:
    if path.name.startswith(".") or any(test(path) for test in companions):
        return False
    return path.is_file() or (path.is_dir() and not (path / MANIFEST).exists())


def _looks_like_a_rank(source: Source, rank: int | None) -> bool:
    """Whether a file that no loader claims was surely meant as a trace."""
    name = source.path.name
    emptied = rank is not None and ".json" in name and not source.head.strip()
    is_other_data = source.head.lstrip().startswith((b"{", b"SQLite format 3"))
    unread = bool(_TRACE_SUFFIX.search(name)) and not is_other_data
    return bool(likely_plugin(source)) or emptied or unread
