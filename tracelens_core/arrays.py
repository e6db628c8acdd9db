"""Small tools for working on columns. pandas is imported late, as decoding workers need none."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "Columns",
    "Floats",
    "Interner",
    "Ints",
    "Mask",
    "categorical",
    "gather",
    "group_rows",
    "lookup",
    "objects",
    "ranges",
    "sort_order",
    "totals_by",
]

Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Floats: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
# A table as plain arrays, for work in many small steps, at which DataFrames are slow.
Columns: TypeAlias = dict[str, NDArray[Any]]

K = TypeVar("K", bound=Hashable)

_FEW_ROWS = 1000
# Keys are looked up in a table of their whole range, up to this many entries for each row.
_SPARSEST = 4
_MAX_DIGIT, _MAX_KEY = 1 << 31, 1 << 62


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


def sort_order(*keys: Ints) -> Ints:
    """The rows sorted by the first key, then the next; ties keep their order.

    As many keys as fit are packed into one integer with the row, since numpy sorts values
    several times faster than it sorts indices.
    """
    size = len(keys[0])
    if size < _FEW_ROWS or any(key.dtype.kind != "i" for key in keys):
        return np.lexsort(keys[::-1])
    row_bits, pending, order = size.bit_length(), list(keys), None
    while pending:
        packed, used = np.arange(size, dtype=np.int64), row_bits
        while pending:
            least = int(pending[-1].min())
            if (bits := (int(pending[-1].max()) - least).bit_length()) + used > 63:
                break
            key = (pending.pop() if order is None else pending.pop()[order]).astype(np.int64)
            key -= least
            key <<= used
            packed |= key
            used += bits
        if used > row_bits or not pending:
            packed.sort()
            packed &= (1 << row_bits) - 1
        else:
            too_wide = pending.pop() if order is None else pending.pop()[order]
            packed = np.argsort(too_wide, kind="stable")
        order = packed if order is None else order[packed]
    assert order is not None
    return order


def lookup(keys: Ints, wanted: Ints) -> Ints:
    """The position in `keys` of each wanted value (the last, if it repeats), or -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    if keys.dtype.kind == wanted.dtype.kind == "i":
        least, most = int(keys.min()), int(keys.max())
        if most - least < _SPARSEST * (len(keys) + len(wanted)):
            return _lookup_in_range(keys, wanted, least, most)
    order = sort_order(keys)
    found = order[np.searchsorted(keys[order], wanted, side="right") - 1]
    return np.where(keys[found] == wanted, found, -1)


def _lookup_in_range(keys: Ints, wanted: Ints, least: int, most: int) -> Ints:
    positions = np.full(most - least + 2, -1, np.int32)  # the last is for all that is outside
    positions[np.subtract(keys, least, dtype=np.int64)] = np.arange(len(keys), dtype=np.int32)
    places: Ints = np.subtract(wanted, least, dtype=np.int64)
    places[(wanted < least) | (wanted > most)] = -1
    places[:] = positions[places]
    return places


def gather(values: NDArray[Any], rows: Ints, missing: object = -1) -> NDArray[Any]:
    """`values[rows]`, with `missing` where the row is -1."""
    if not len(values):
        return np.full(len(rows), missing, dtype=values.dtype)
    result: NDArray[Any] = values.take(rows)
    if (absent := rows < 0).any():
        result[absent] = np.full(1, missing, dtype=values.dtype)
    return result


def objects(values: Iterable[object]) -> NDArray[np.object_]:
    """A flat array of any values; `np.array` would unpack tuples."""
    return np.fromiter(values, dtype=object)


def categorical(texts: Iterable[str | None], ids: Ints) -> "pd.Categorical[Any]":
    """`texts[ids]` as a column. Texts may repeat; None, or an id of -1, gives a blank."""
    import pandas as pd

    codes, distinct = pd.factorize(objects(texts))
    column = gather(codes.astype(np.int32), ids)
    return pd.Categorical.from_codes(column, pd.Index(distinct, dtype=object), validate=False)


def group_rows(*columns: NDArray[Any]) -> tuple[Ints, Ints]:
    """Each row's number among the distinct rows, by first sight; and each number's first row."""
    import pandas as pd

    # The columns become the digits of one integer, since hashing is the dear part.
    number, bound = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        digit, base = _digits(np.asarray(column))
        if bound * base > _MAX_KEY:
            number, bound = pd.factorize(number)[0], len(number)
        number *= base
        number += digit
        bound *= base
    number = pd.factorize(number)[0]
    return number, np.flatnonzero(np.diff(np.maximum.accumulate(number), prepend=-1))


def _digits(column: NDArray[Any]) -> tuple[Ints, int]:
    """Numbers from 0 that are equal where the values are, and a bound on them."""
    import pandas as pd

    if column.dtype.kind == "i" and len(column):
        least, most = int(column.min()), int(column.max())
        if most - least < _MAX_DIGIT:
            return np.subtract(column, least, dtype=np.int64), most - least + 1
    codes, distinct = pd.factorize(column)
    return codes + 1, len(distinct) + 1


def totals_by(keys: "NDArray[Any] | pd.Categorical[Any]", values: NDArray[Any]) -> dict[Any, float]:
    """The sum of the values for each key that is not blank, the largest first."""
    import pandas as pd

    codes, distinct = pd.factorize(keys)
    sums = np.bincount(codes + 1, values, len(distinct) + 1)[1:]
    order = np.argsort(-sums, kind="stable")
    return dict(zip(distinct[order].tolist(), sums[order].tolist(), strict=True))
