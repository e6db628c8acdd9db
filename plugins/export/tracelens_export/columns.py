"""A column's values, as both forms need them."""

from typing import Any

import numpy as np
import pandas as pd

from tracelens_core.arrays import Ints
from tracelens_core.cells import plain


def distinct(column: "pd.Series[Any]") -> tuple[Ints, list[Any]]:
    """Plain values, and each cell's index among them, so that a repeated one is converted once."""
    if column.dtype != object:
        codes, uniques = pd.factorize(column, use_na_sentinel=False)
        return codes, list(map(plain, uniques.tolist()))
    # By identity: lists cannot be hashed, and 1, 1.0 and True are equal but not the same cell.
    cells = column.to_numpy()
    codes, _ = pd.factorize(np.fromiter(map(id, cells), np.uintp, len(cells)))
    _, first = np.unique(codes, return_index=True)
    return codes, list(map(plain, cells[first]))
