"""What a recorded stack says: whose line it is, and in which op. Its innermost frame is first."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tracelens_core.model.names import is_framework_file
from tracelens_postmortem.plain import text

_PYTHON = re.compile(r"\.py$|^<")
_OPTIMIZER = re.compile(r"(^|/)torch/optim/")
_OP = re.compile(r"at::_ops::(\w+?)(?:_Tensor|_Scalar)?::call")
_BACKWARD = re.compile(r"torch::autograd::(?:generated::)?(\w*Backward\d*|AccumulateGrad)::apply")
_ENGINE = "torch::autograd::Engine::"
BACKWARD = "(backward pass)"
NO_PYTHON = "(no Python frame)"


class Frame(NamedTuple):
    file: str
    line: int
    function: str

    @classmethod
    def of(cls, frame: Any) -> "Frame":
        file = text(frame["filename"]).replace("\\", "/")
        return cls(file, int(frame["line"]), text(frame["name"]))

    @property
    def is_python(self) -> bool:
        return bool(_PYTHON.search(self.file))

    @property
    def is_users(self) -> bool:
        return self.is_python and not is_framework_file(self.file)

    def __str__(self) -> str:
        return f"{self.file}({self.line}): {self.function}"


class Site(NamedTuple):
    """`forward` is the frame of the outermost module, which tells where in the model this is."""

    frame: str
    op: str | None
    in_optimizer: bool
    forward: Frame | None


class Sites:
    """Numbers the distinct sites. -1 is for no stack.

    Snapshots share their frames, so those are known by identity, and must outlive this.
    """

    def __init__(self) -> None:
        self.found: dict[Site, int] = {}
        self._stacks: dict[int, int] = {}

    def number(self, frames: Sequence[Any] | None) -> int:
        if not frames:
            return -1
        key = hash(tuple(map(id, frames)))
        if (number := self._stacks.get(key)) is None:
            site = _site(list(map(Frame.of, frames)))
            number = self._stacks[key] = self.found.setdefault(site, len(self.found))
        return number


def _site(frames: Sequence[Frame]) -> Site:
    python = [frame for frame in frames if frame.is_python]
    owner = next((frame for frame in python if frame.is_users), python[0] if python else None)
    inside = frames[: frames.index(owner)] if owner and owner.is_users else frames
    nodes = [found[1] for frame in inside if (found := _BACKWARD.search(frame.function))]
    ops = [f"aten::{found[1]}" for frame in inside if (found := _OP.match(frame.function))]
    calls = [frame.function for frame in inside if frame.is_python]
    is_backward = nodes or any(_ENGINE in frame.function for frame in frames)
    return Site(
        str(owner) if owner else BACKWARD if is_backward else NO_PYTHON,
        next(iter([*nodes, *ops[-1:], *calls]), None),
        any(_OPTIMIZER.search(frame.file) for frame in python),
        next((frame for frame in reversed(python) if frame.function == "forward"), None),
    )
