"""How a product's M, N and K are kept in a Signature: as the shapes of its two operands."""

from tracelens_core import Signature


def signature_of(m: int, n: int, k: int) -> Signature:
    return Signature(dims=((m, k), (k, n)), types=("bf16", "bf16"))


def sizes_of(signature: Signature) -> tuple[int, int, int] | None:
    """M, N and K; None if the signature is not that of a product."""
    match signature.dims:
        case ((int(m), int(k)), (int(), int(n))):
            return m, n, k
    return None
