"""What a kernel's name says about its definition: function, namespaces and signature."""

import re
import shutil
import subprocess
from contextlib import suppress
from functools import lru_cache

import attrs

from tracelens_core.text import mangled_words
from tracelens_kernel_source.brackets import items, pieces

_ROCM_SUFFIX = re.compile(r"( \[clone [^]]*\]|\.kd|\.intern\.\w+)+$")
_MANGLED = re.compile(r"_Z[\w.$]+", re.ASCII)
_UNNAMED = re.compile(r"(\(anonymous namespace\)|<unnamed>|\b_GLOBAL__N_\w*)::")
_FILT_TIMEOUT_S = 10


@attrs.frozen
class Symbol:
    """A plain name, as Triton and `extern "C"` give, has `scopes` of None."""

    function: str
    scopes: tuple[str, ...] | None = None
    parameters: int | None = None
    template_arguments: int | None = None


@lru_cache(maxsize=4096)
def symbol_of(name: str) -> Symbol:
    name = _ROCM_SUFFIX.sub("", name.strip())
    if not _MANGLED.fullmatch(name):
        return _read(name)
    text = _by_library(name) or _by_filt(name)
    return _read(text) if text else _by_lengths(name)


def _by_library(name: str) -> str | None:
    # It is optional, knows only part of the grammar, and fails on the rest in all these ways.
    faults = (NotImplementedError, AssertionError, AttributeError, LookupError, TypeError)
    with suppress(ImportError, RecursionError, ValueError, *faults):
        from itanium_demangler import parse  # type: ignore[import-untyped,import-not-found,unused-ignore]

        if (tree := parse(name)) is not None:
            return str(tree)
    return None


def _by_filt(name: str) -> str | None:
    if not (program := shutil.which("c++filt")):
        return None
    try:
        done = subprocess.run(
            [program], input=name, capture_output=True, text=True, timeout=_FILT_TIMEOUT_S
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    text = done.stdout.strip()
    return None if text == name else text  # it echoes what it cannot read


def _by_lengths(name: str) -> Symbol:
    """The qualified name leads the symbol, each word after its length: `_ZN2ns6kernelE…`."""
    if not (words := mangled_words(name)[0]):
        return Symbol(name)
    *scopes, function = words
    return Symbol(function, tuple(scopes))


def _read(text: str) -> Symbol:
    """From `void ns::kernel<4, float>(float*)`, of which all but `kernel` may be missing."""
    if not re.search(r"[(<]|::|^void ", text):
        return Symbol(text)
    name, template, parameters = "", None, None
    for _, piece in pieces(_UNNAMED.sub("", text)):
        if piece[0] == "(" and name != "decltype":
            parameters = _count(piece)
            break
        if piece[0] == "<" and piece not in ("<<", "<="):
            template = piece
        elif piece[0] not in "([":  # a new word, so what came before was the return type
            name, template = (name if piece.startswith("::") else "") + piece, None
    *scopes, function = name.split("::")
    # Without its parameters the name was typed or shortened, and may have lost more than those.
    arguments = _count(template) if template else None if parameters is None else 0
    return Symbol(function, tuple(filter(None, scopes)), parameters, arguments)


def _count(group: str) -> int | None:
    listed = items(group)
    return None if listed is None or ["..."] in listed else len(listed)
