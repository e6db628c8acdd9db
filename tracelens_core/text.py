"""Figures and trace text as a person should see them."""

import re
from collections.abc import Sequence

__all__ = [
    "encodable",
    "format_bytes",
    "format_change",
    "format_time",
    "listing",
    "mangled_words",
    "printable",
    "short_frame",
    "short_kernel",
]

# Controls, line breaks and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_WORD_LENGTH = re.compile(r"L?(\d{1,4})")
_NAMES_LISTED = 5


def printable(text: str) -> str:
    """The text on one line, unable to steer a terminal."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def encodable(text: str) -> str:
    """Without lone surrogates, which file names and JSON may hold but no table or file can."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def listing(names: Sequence[object]) -> str:
    """The first few, and how many more there are."""
    more = len(names) - _NAMES_LISTED
    return ", ".join(map(str, names[:_NAMES_LISTED])) + (f" and {more} more" if more > 0 else "")


def short_frame(frame: str) -> str:
    """A Python frame without its folders; any other name as it is."""
    path, line, function = frame.partition(".py(")
    return path.replace("\\", "/").rpartition("/")[2] + line + function if line else frame


def mangled_words(symbol: str) -> tuple[list[str], str]:
    """The qualified name that leads a C++ symbol, and the rest: `_ZN2ns1fEv` gives ns, f and Ev."""
    nested = symbol.startswith("_ZN")
    words, at = list[str](), 2 + nested
    while (nested or not words) and (length := _WORD_LENGTH.match(symbol, at)):
        at = length.end() + int(length[1])
        words.append(symbol[length.end() : at])
    return [word for word in words if not word.startswith("_GLOBAL__N_")], symbol[at:]


def short_kernel(name: str) -> str:
    """A kernel's name for display: a mangled one spelt out up to its template, and no `void`."""
    words, rest = mangled_words(name) if name.startswith("_Z") else ([], "")
    return "::".join(words) + "<…>" * rest.startswith("I") if words else name.removeprefix("void ")


def format_time(microseconds: float) -> str:
    return _scaled(microseconds, (("s", 1e6), ("ms", 1e3), ("µs", 1)))


def format_change(microseconds: float) -> str:
    return "+" * (microseconds > 0) + format_time(microseconds)


def format_bytes(count: float) -> str:
    return _scaled(count, (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10), ("B", 1)))


def _scaled(value: float, units: tuple[tuple[str, float], ...]) -> str:
    unit, size = next((pair for pair in units if abs(value) >= pair[1]), units[-1])
    value /= size
    decimals = 0 if abs(value) >= 100 or not value else 1 if abs(value) >= 10 else 2
    return f"{value:.{decimals}f} {unit}"
