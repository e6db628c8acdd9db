"""Cuts a kernel's name down to the part that says what it does, and looks that up in rules.

Names run to kilobytes, and their template arguments mention other libraries and operations:
FlashAttention's hold `cutlass`, and a convolution's hold `Gemm`.
"""

import re

from tracelens_core.text import mangled_words

_MAX_LENGTH = 250
_NOISE = re.compile(r"\(anonymous namespace\)::|<unnamed>::|^std::enable_if.*?>::type ")
_FUNCTION = re.compile(r"[^<(]*")
_SUFFIX = re.compile(r"( \[clone .*|\.kd)$")
# Entry points that only run their template argument.
_LAUNCHER = re.compile(r"(cutlass\w*::(kernel2?|device_kernel)|::kentry|::trampoline_kernel)$")


def function_of(name: str) -> str:
    """The qualified function name in lower case; for a mere launcher, with what it launches."""
    name = name[: 4 * _MAX_LENGTH]
    function, rest = _split_mangled(name) if name.startswith("_Z") else _split(name)
    function = _SUFFIX.sub("", function[:_MAX_LENGTH]).lower()
    return function + rest[:_MAX_LENGTH].lower() if _LAUNCHER.search(function) else function


def _split(name: str) -> tuple[str, str]:
    name = _NOISE.sub("", name.removeprefix("void "))
    function = _FUNCTION.findall(name)[0]
    return function.strip(), name[len(function) :]


def _split_mangled(name: str) -> tuple[str, str]:
    """ROCm leaves many names mangled: `_ZN5aiter3addI…` is `aiter::add<…`."""
    words, rest = mangled_words(name)
    return "::".join(words), "<" + rest


class Rules:
    """Pairs of an answer and a regular expression. The first that is found in a text wins."""

    def __init__(self, *rules: tuple[str, str]) -> None:
        self._rules = rules
        self._answers: dict[str, str | None] = {}  # a template's instances share one function

    def first(self, text: str) -> str | None:
        if text not in self._answers:
            found = (answer for answer, pattern in self._rules if re.search(pattern, text))
            self._answers[text] = next(found, None)
        return self._answers[text]
