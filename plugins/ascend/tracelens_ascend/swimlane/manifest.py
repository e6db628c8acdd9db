"""A dump's manifest, in either generation, and the records of one task."""

from pathlib import Path
from typing import Literal

import attrs
import msgspec

from tracelens_ascend import codes
from tracelens_core import Diagnostics, InputError, read_text
from tracelens_core.text import listing


class Record(msgspec.Struct, frozen=True):
    task_id: str
    arg_index: int
    dtype: str
    func_id: int | tuple[int, ...] = -1
    stage: str = "before_dispatch"
    kind: Literal["tensor", "scalar"] = "tensor"
    shape: tuple[int, ...] = ()
    strides: tuple[int, ...] | None = None
    start_offset: int = 0
    value: bool | int | float | str | msgspec.UnsetType | None = msgspec.UNSET
    arg_index_ambiguous: bool = False

    @property
    def func_ids(self) -> tuple[int, ...]:
        return (self.func_id,) if isinstance(self.func_id, int) else self.func_id


class _Document(msgspec.Struct):
    tensors: list[Record] | None = None
    args: list[Record] | None = None
    dropped_records: int = 0


@attrs.frozen
class Manifest:
    """`is_legacy` for tensor_dump.json, whose records name one kernel and not a whole task's."""

    path: Path
    is_legacy: bool
    records: list[Record]

    def task(self, func_ids: set[int], task_id: int | None) -> list[Record]:
        """One record per slot of a task, by default the first that ran these kernels."""
        records = [
            record
            for record in self.records
            if (record.func_id in func_ids if self.is_legacy else set(record.func_ids) == func_ids)
        ]
        if not records:
            present = sorted({_spelt(set(record.func_ids)) for record in self.records})
            hint = (
                " A cooperative pair is dumped only if exactly one of it declares the signature."
                if self.is_legacy and len(func_ids) > 1
                else ""
            )
            raise InputError(
                f"{self.path}: no task ran func_id {_spelt(func_ids)}. "
                f"It has: {'; '.join(present) or 'no records'}.{hint}"
            )
        tasks = sorted({self._number(record) for record in records})
        wanted = tasks[0] if task_id is None else task_id
        if wanted not in tasks:
            raise InputError(
                f"{self.path}: task {wanted:#x} did not run func_id {_spelt(func_ids)}. "
                f"These did: {listing([hex(task) for task in tasks])}."
            )
        # Outputs are recorded only after the task; for the rest, what went in counts.
        by_slot: dict[int, Record] = {}
        for record in sorted(records, key=lambda record: record.stage != "before_dispatch"):
            if self._number(record) == wanted:
                by_slot.setdefault(record.arg_index, record)
        return [by_slot[slot] for slot in sorted(by_slot)]

    def _number(self, record: Record) -> int:
        try:
            return int(record.task_id, 16)
        except ValueError:
            raise InputError(f"{self.path}: task_id {record.task_id!r} is not hex.") from None


def _spelt(func_ids: set[int]) -> str:
    return ",".join(map(str, sorted(func_ids)))


def read_manifest(path: Path, notes: Diagnostics) -> Manifest:
    remedy = "Give a dump's args_dump.json or tensor_dump.json."
    try:
        document = msgspec.json.decode(read_text(path), type=_Document)
    except (RecursionError, msgspec.DecodeError) as error:
        raise InputError(f"{path}: it is no readable manifest: {error}. {remedy}") from error
    records = document.tensors if document.args is None else document.args
    if records is None:
        raise InputError(f"{path}: it lists neither `args` nor `tensors`. {remedy}")
    codes.DROPPED_RECORDS.record(
        notes,
        f"The dump lost {document.dropped_records} records, so arguments may be missing.",
        document.dropped_records,
    )
    return Manifest(path, document.args is None, records)
