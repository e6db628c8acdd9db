"""The least work that Tessera's ops need. Padding is waste, so it is not counted here."""

from tracelens_core import Cost, OpCall
from tracelens_tilelog.shapes import sizes_of

_BF16_BYTES = 2
# A gated linear unit multiplies one input by two weight matrices, and writes one result.
_WEIGHT_MATRICES = {"tile::matmul": 1, "tile::glu": 2}


def cost_of(call: OpCall) -> Cost | None:
    weights = _WEIGHT_MATRICES.get(call.name)
    if weights is None:
        return None
    sizes = sizes_of(call.signature)
    if sizes is None:
        return Cost(flops=None, bytes=None)
    m, n, k = sizes
    return Cost(
        flops=weights * 2 * m * n * k,
        bytes=_BF16_BYTES * (m * k + weights * k * n + m * n),
        compute_spec="matrix_bf16",
        params={"M": m, "N": n, "K": k},
        family="GEMM",
    )
