"""The batches of a file, joined into whole columns."""

from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracelens_core.arrays import Columns, Interner, gather, objects
from tracelens_pytorch.batch import Batch


class Recording:
    """As a Batch, but counting from the file's start."""

    def __init__(self) -> None:
        self.values: dict[str, Interner[Any]] = defaultdict(Interner)
        self.lane_counts = np.zeros(0, np.int64)
        self._offsets = {"uid": 0, "row": 0}
        # A bytearray grows in place, where a list of pieces would be held twice to be joined.
        self._bytes: dict[str, dict[str, bytearray]] = defaultdict(lambda: defaultdict(bytearray))
        self._types: dict[tuple[str, str], np.dtype[Any]] = {}

    def add(self, batch: Batch) -> None:
        ids = {name: self.values[name].ids(values) for name, values in batch.values.items()}
        for table, pieces in batch.tables.items():
            for piece in pieces:
                for name, column in piece.items():
                    if name in ids:
                        column = gather(ids[name], column)
                    elif name in self._offsets:
                        column = column + self._offsets[name]
                    self._bytes[table][name] += column.tobytes()
                    self._types[table, name] = column.dtype
        if new := len(self.values["lane"]) - len(self.lane_counts):
            self.lane_counts = np.pad(self.lane_counts, (0, new))
        self.lane_counts[ids["lane"]] += batch.lane_counts
        self._offsets["uid"] += int(batch.lane_counts.sum())
        self._offsets["row"] += batch.spans

    def take(self, table: str) -> Columns:
        """A table's columns, which the recording then forgets. Empty ones if it has none."""
        stored = self._bytes.pop(table, {}).items()
        columns = {name: np.frombuffer(data, self._types[table, name]) for name, data in stored}
        return defaultdict(lambda: np.zeros(0, np.int64), columns)

    def spelt(self, name: str, columns: Columns) -> NDArray[np.object_]:
        """A column of positions, as the values themselves."""
        values: NDArray[np.object_] = objects(self.values[name])[columns[name]]
        return values
