"""What a Tessera kernel's name tells."""

import re

from tracelens_core import KernelInfo

_NAME = re.compile(r"tessera_[a-z]+_([1-9]\d{0,3})x([1-9]\d{0,3})x([1-9]\d{0,3})")


def tile_of(name: str) -> tuple[int, int, int] | None:
    """The part of M, N and K that the kernel works on at a time."""
    match = _NAME.fullmatch(name)
    return (int(match[1]), int(match[2]), int(match[3])) if match else None


def classify(name: str) -> KernelInfo | None:
    tile = tile_of(name)
    if tile is None:
        return None
    m, n, k = tile
    # KernelInfo's tile is column-major, so M and N change places.
    return KernelInfo(library="TesseraBLAS", category="GEMM", tile=(n, m, k))
