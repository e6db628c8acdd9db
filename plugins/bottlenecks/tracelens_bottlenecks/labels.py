"""Names and labels: as ids while rows are grouped, and as text in the end."""

import numpy as np
import pandas as pd

from tracelens_core import Trace
from tracelens_core.arrays import Ints, gather


def label_codes(trace: Trace, label: str, rows: Ints) -> Ints:
    """The codes of a categorical label at some rows; -1 where it, or the row, is missing."""
    values = trace.labels.get(label)
    if not isinstance(values, pd.Categorical):
        return np.full(len(rows), -1, np.int32)
    return gather(values.codes, rows).astype(np.int32)


def label_texts(trace: Trace, label: str, codes: Ints) -> "pd.Series[str]":
    values = trace.labels.get(label)
    if not isinstance(values, pd.Categorical):
        return pd.Series(np.full(len(codes), None), dtype=object)
    return pd.Series(gather(values.categories.to_numpy(object), codes, None), dtype=object)


def name_texts(trace: Trace, names: Ints) -> "pd.Series[str]":
    return pd.Series(gather(trace.names, names, None), dtype=object)
