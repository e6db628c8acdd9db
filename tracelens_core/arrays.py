"""Small tools for working on columns."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]

K = TypeVar("K", bound=Hashable)


class Interner(dict[K, int]):
    """Numbers distinct values in order of first sight. `list(interner)` gives them back."""

    def __missing__(self, key: K) -> int:
        number = self[key] = len(self)
        return number

    def ids(self, values: Iterable[K]) -> NDArray[np.int32]:
        return np.fromiter(map(self.__getitem__, values), np.int32)


def ranges(first: Ints, stop: Ints) -> tuple[Ints, Ints]:
    """Every member of every `range(first[i], stop[i])`: the i that it came from, and itself."""
    counts = np.maximum(stop - first, 0)
    source = np.repeat(np.arange(len(counts)), counts)
    return source, np.arange(len(source)) + (first - (np.cumsum(counts) - counts))[source]


def lookup(keys: Ints, wanted: Ints) -> Ints:
    """The position in `keys` of each wanted value (the last, if it repeats), or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    order = np.argsort(keys, kind="stable")
    found = order[np.searchsorted(keys[order], wanted, side="right") - 1]
    return np.where(keys[found] == wanted, found, -1)


def gather(values: NDArray[Any], rows: Ints, missing: object = -1) -> NDArray[Any]:
    """`values[rows]`, with `missing` where the row is -1."""
    result = np.full(len(rows), missing, dtype=values.dtype)
    known = rows >= 0
    result[known] = values[rows[known]]
    return result


def objects(values: Iterable[object]) -> NDArray[np.object_]:
    """A flat array of any values; `np.array` would unpack tuples."""
    return np.fromiter(values, dtype=object)


def categorical(texts: Iterable[str | None], ids: Ints) -> "pd.Categorical[Any]":
    """`texts[ids]` as a column. Texts may repeat; None, or an id of -1, gives a blank."""
    import pandas as pd  # not above, since decoding workers use this module

    codes, distinct = pd.factorize(objects(texts))
    column = gather(codes.astype(np.int32), ids)
    return pd.Categorical.from_codes(column, pd.Index(distinct, dtype=object), validate=False)
