"""The text of NVTX and ROCTx ranges, to which frameworks add ids and shapes."""

import json
import re

from tracelens_core.cells import as_tuples
from tracelens_core.model.op_call import Signature

__all__ = ["name_and_signature", "without_ids"]

_IDS = re.compile(r", (?:seq|op_id|stashed seq) = -?\d+|, input_op_ids = .*")
_SIZES = re.compile(r", sizes = (\[[\d\[\], ]*\])$")


def without_ids(text: str) -> str:
    """`add, seq = 4, op_id = 9, sizes = [[2]]` without what differs from call to call."""
    return _IDS.sub("", text)


def name_and_signature(text: str) -> tuple[str, Signature | None]:
    """A range's name, and its arguments' shapes if the text has them. It never has types."""
    text = without_ids(text)
    if not (sizes := _SIZES.search(text)):
        return text, None
    try:
        return text[: sizes.start()], Signature(dims=as_tuples(json.loads(sizes[1])))
    except (ValueError, RecursionError):
        return text[: sizes.start()], None
