"""A kernel's arguments, rebuilt from a task's records, and `--set-arg`."""

import math
import struct
from collections.abc import Iterable
from typing import NamedTuple

import attrs

from tracelens_ascend import codes
from tracelens_ascend.swimlane.manifest import Manifest, Record
from tracelens_core import Diagnostics, InputError, suggestion

ARGUMENT_SLOTS = 48
MAX_RANK = 5
_U32, _U64 = 1 << 32, 1 << 64
_SPECIAL_FLOATS: dict[object, float] = {None: math.nan, "$Inf": math.inf, "-$Inf": -math.inf}
_TRUTHS = {"true": 1, "false": 0}


class DType(NamedTuple):
    name: str
    code: int
    size: int

    @property
    def is_integer(self) -> bool:
        return "INT" in self.name or self.name == "BOOL"

    @property
    def values(self) -> range:
        """For a float type, its bit patterns."""
        count = 2 if self.name == "BOOL" else 1 << 8 * self.size
        return range(-count // 2, count // 2) if self.name.startswith("INT") else range(count)


# In the order of the runtime's codes.
_SIZES = {
    "FLOAT32": 4, "FLOAT16": 2, "INT32": 4, "INT16": 2, "INT8": 1, "UINT8": 1, "BFLOAT16": 2,
    "INT64": 8, "UINT64": 8, "UINT16": 2, "UINT32": 4, "BOOL": 1, "FP8E4M3FN": 1, "FP8E8M0": 1,
    "FP4E2M1": 1,
}  # fmt: skip
_DTYPES = {name: DType(name, code, size) for code, (name, size) in enumerate(_SIZES.items())}


@attrs.frozen
class Tensor:
    """Strides and offset are in elements. Every element holds `fill`."""

    slot: int
    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    start_offset: int
    fill: int = 0

    @property
    def span_bytes(self) -> int:
        """From the view's first element to the end of its last."""
        steps = zip(self.shape, self.strides, strict=True)
        return (1 + sum((size - 1) * stride for size, stride in steps)) * self.dtype.size

    @property
    def allocation_bytes(self) -> int:
        return self.start_offset * self.dtype.size + self.span_bytes

    @property
    def is_contiguous(self) -> bool:
        return self.start_offset == 0 and self.strides == _row_major(self.shape)


@attrs.frozen
class Scalar:
    """Float types other than FLOAT32 are known only by their bits, which `value` then is."""

    slot: int
    dtype: DType
    value: int | float

    @property
    def bits(self) -> int:
        """What its slot holds, unsigned."""
        if self.dtype.name == "FLOAT32":
            return int.from_bytes(struct.pack("<f", self.value), "little")
        return int(self.value) % _U64


Argument = Tensor | Scalar


def _row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def reconstruct(manifest: Manifest, records: list[Record], notes: Diagnostics) -> list[Argument]:
    arguments = []
    for record in records:
        try:
            arguments.append(_argument(record))
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{manifest.path}: argument {record.arg_index} of task {record.task_id} "
                f"cannot be replayed: {error}"
            ) from error
        if record.arg_index_ambiguous:
            message = f"The dump is unsure that slot {record.arg_index} is that argument's."
            codes.AMBIGUOUS_SLOT.record(notes, message)
    most_tensors = 16 if manifest.is_legacy else 32
    for kind, most in ((Tensor, most_tensors), (Scalar, ARGUMENT_SLOTS - most_tensors)):
        if (count := sum(isinstance(argument, kind) for argument in arguments)) > most:
            what = f"{count} {kind.__name__.lower()}s"
            raise InputError(f"{manifest.path}: the task has {what}, but at most {most} fit.")
    return arguments


def _argument(record: Record) -> Argument:
    if record.arg_index not in range(ARGUMENT_SLOTS):
        raise ValueError(f"slots run from 0 to {ARGUMENT_SLOTS - 1}.")
    name = record.dtype.upper()
    if name not in _DTYPES:
        raise ValueError(f"its dtype {record.dtype!r} is unknown. {suggestion(name, _DTYPES)}")
    return (_scalar if record.kind == "scalar" else _tensor)(record, _DTYPES[name])


def _scalar(record: Record, dtype: DType) -> Scalar:
    value = record.value
    if dtype.name == "FLOAT32":
        number = _SPECIAL_FLOATS.get(value, value)
        if isinstance(number, int | float):
            return Scalar(record.arg_index, dtype, _as_float32(number))
    elif isinstance(value, int) and -_U64 // 2 <= value < _U64:
        return Scalar(record.arg_index, dtype, int(value))
    raise ValueError(f"its value is missing, or is no {dtype.name}.")


def _as_float32(number: float) -> float:
    struct.pack("<f", number)  # raises OverflowError if it does not fit
    return float(number)


def _tensor(record: Record, dtype: DType) -> Tensor:
    shape = record.shape
    strides = record.strides or _row_major(shape)
    if not shape or 0 in shape:
        raise ValueError("its shape is empty.")
    if len(shape) > MAX_RANK:
        raise ValueError(f"it has {len(shape)} dimensions, and a descriptor holds {MAX_RANK}.")
    if len(strides) != len(shape):
        raise ValueError(f"it has {len(shape)} sizes, but {len(strides)} strides.")
    tensor = Tensor(record.arg_index, dtype, shape, strides, record.start_offset)
    fits = all(0 <= number < _U32 for number in shape + strides)
    if not fits or record.start_offset < 0 or tensor.allocation_bytes >= _U64:
        raise ValueError("a size, a stride or its offset is negative or too large.")
    return tensor


def overridden(
    arguments: list[Argument], settings: Iterable[str], notes: Diagnostics
) -> list[Argument]:
    """Each SLOT=VALUE replaces a scalar, or fills an integer tensor. Shapes stay."""
    by_slot = {str(argument.slot): argument for argument in arguments}
    for setting in settings:
        slot, equals, text = (part.strip() for part in setting.partition("="))
        if not equals or slot not in by_slot:
            raise InputError(
                f"--set-arg {setting}: give SLOT=VALUE, for one of the slots {', '.join(by_slot)}."
            )
        old = by_slot[slot]
        if isinstance(old, Tensor) and not old.dtype.is_integer:
            raise InputError(
                f"--set-arg {setting}: slot {slot} is a {old.dtype.name} tensor, "
                "and only integer tensors can be filled."
            )
        try:
            value = _parsed(text, old.dtype)
        except (ValueError, OverflowError) as error:
            what = "" if old.dtype.is_integer or old.dtype.name == "FLOAT32" else " bit pattern"
            message = f"--set-arg {setting}: {text!r} is no {old.dtype.name}{what}."
            raise InputError(message) from error
        if isinstance(old, Tensor):
            by_slot[slot] = attrs.evolve(old, fill=int(value))
            continue
        by_slot[slot] = attrs.evolve(old, value=value)
        if value > old.value:
            codes.RAISED_SCALAR.record(
                notes,
                f"Slot {slot} was raised from {old.value} to {value}. The buffers keep their "
                "dumped sizes, and may be too small.",
            )
    return list(by_slot.values())


def _parsed(text: str, dtype: DType) -> int | float:
    if dtype.name == "FLOAT32":
        return _as_float32(float(text))
    value = _TRUTHS[text.lower()] if text.lower() in _TRUTHS else int(text, 0)
    if value not in dtype.values:
        raise ValueError(text)
    return value


def describe(argument: Argument) -> dict[str, object]:
    common = {"slot": argument.slot, "dtype": argument.dtype.name}
    if isinstance(argument, Scalar):
        value = argument.value if math.isfinite(argument.value) else str(argument.value)
        return common | {"kind": "scalar", "value": value, "bits": argument.bits}
    fields = ("shape", "strides", "start_offset", "allocation_bytes", "span_bytes", "fill")
    return common | {"kind": "tensor"} | {name: getattr(argument, name) for name in fields}
