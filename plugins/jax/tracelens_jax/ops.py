"""From what a device event says of itself to the op that it belongs to."""

import re
from typing import Any

import attrs
from google.protobuf.message import DecodeError

from tracelens_core import Diagnostics, Role, Signature
from tracelens_jax import categories, codes, collectives, fusions, scopes, signatures
from tracelens_jax.categories import PREFIX
from tracelens_jax.collectives import Collective
from tracelens_jax.hlo import Instruction, Program, total_bytes
from tracelens_jax.schema import text
from tracelens_jax.xspace import Plane, as_int64

_PROGRAM = re.compile(r"(.*)\((-?\d{1,20})\)")
# `fusion.12`, `dot.3.clone.1`, `gemm_fusion_dot.7_remat2`
_NUMBERING = re.compile(r"\..*")
_CONTROL_FLOW = ("while", "call", "conditional")
_COPIES = ("copy-start", "copy-done")
# What HLO that parses, but contradicts itself, raises on the way.
_INCONSISTENT = (LookupError, ValueError, ZeroDivisionError, RecursionError)


@attrs.frozen
class Op:
    """One instruction of one program."""

    name: str
    instruction: str
    program: str | None
    opcode: str = ""
    scope: str = ""  # JAX's name stack, as recorded
    frame: str | None = None
    signature: Signature | None = None
    input_bytes: float | None = None
    collective: Collective | None = None

    @property
    def is_control_flow(self) -> bool:
        return self.opcode in _CONTROL_FLOW

    @property
    def role(self) -> Role:
        if collectives.name_of(self.opcode):
            return Role.COMMUNICATION
        return Role.COPY if self.opcode in _COPIES else Role.COMPUTE


class Programs:
    """The HLO in a profile. A program is parsed when first asked for."""

    def __init__(self, plane: Plane | None, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self._names: dict[int, str] = {}
        self._stats: dict[int, Any] = {}
        self._parsed: dict[int, Program | None] = {}
        self._plane = plane
        # Several programs may share a name, and only the number in it is what events refer to.
        for entry in plane.metadata.values() if plane else ():
            if match := _PROGRAM.fullmatch(text(entry.name)):
                number = as_int64(int(match[2]))
                self._names[number], self._stats[number] = match[1], entry.stats

    def _program(self, number: int) -> Program | None:
        if number not in self._parsed:
            self._parsed[number] = self._parse(number)
        return self._parsed[number]

    def _parse(self, number: int) -> Program | None:
        stats = self._plane.values(self._stats.get(number, ())) if self._plane else {}
        if not isinstance(hlo := stats.get("Hlo Proto"), bytes):
            return None
        try:
            return Program(hlo)
        except DecodeError:
            codes.CORRUPT_HLO.record(self._diagnostics)
            return None

    def instruction_name(self, number: int, stated: str, kernel: str) -> str:
        """Kernels that a command buffer replays may name only the buffer, or nothing."""
        program = self._program(number)
        known = program.instructions.get(stated) if program else None
        if program and (not known or known.opcode in _CONTROL_FLOW):
            fusion = program.fusion_of_kernel(kernel)
            return fusion.name if fusion else stated
        return stated

    def op(self, number: int, name: str, scope: str, counts: tuple[int, int] | None) -> Op:
        """`counts` has the FLOPs and bytes that a TPU's profiler recorded."""
        program = self._program(number)
        stem = _NUMBERING.sub("", name)
        bare = Op(PREFIX + stem, name, self._names.get(number), stem, scope)
        if not program or name not in program.instructions:
            if counts and bare.role == Role.COMPUTE and not bare.is_control_flow:
                return attrs.evolve(bare, signature=signatures.as_counted(None, *counts))
            return bare
        try:
            return _described(bare, program.instructions[name], counts)
        except _INCONSISTENT:
            codes.UNREADABLE_INSTRUCTIONS.record(self._diagnostics)
            return bare


def _described(bare: Op, outer: Instruction, counts: tuple[int, int] | None) -> Op:
    instruction = _hero(outer.unwrapped())
    # A fusion that XLA made up has no origin of its own, but its parts do.
    parts = [outer, *reversed(list(instruction.fused()))]
    origin = next((one for one in parts if one.raw.metadata.op_name), outer).raw.metadata
    op = attrs.evolve(
        bare,
        name=_name(instruction),
        opcode=instruction.opcode,
        scope=text(origin.op_name) or bare.scope,
        frame=scopes.frame(origin, outer.computation.program.module.stack),
        input_bytes=total_bytes(instruction.inputs),
    )
    is_half = outer.opcode.endswith(("-start", "-update", "-done"))
    if name := collectives.name_of(instruction.opcode):
        started = instruction.operands[0] if instruction.opcode.endswith("-done") else instruction
        collective = Collective.of(name, started)
        if counts and is_half:  # a TPU records the start and the wait, and neither is the transfer
            collective = attrs.evolve(collective, elements=None)
        return attrs.evolve(op, signature=signatures.without_model(started), collective=collective)
    if op.is_control_flow:
        return op
    if op.role == Role.COPY or (counts and is_half):
        return attrs.evolve(op, signature=signatures.without_model(instruction))
    if counts:
        return attrs.evolve(op, signature=signatures.as_counted(instruction, *counts))
    return attrs.evolve(op, signature=signatures.of_instruction(instruction))


def _hero(instruction: Instruction) -> Instruction:
    """XLA fuses slices into a library call or a collective, and the op is still that."""
    parts = list(instruction.fused())
    heroes = [p for p in parts if categories.of_op(p.target) or collectives.name_of(p.opcode)]
    multiplies = any(part.opcode in fusions.MATRIX_OPCODES for part in parts)
    return heroes[0] if len(heroes) == 1 and not multiplies else instruction


def _name(instruction: Instruction) -> str:
    """What like instructions share: a custom call's target, a fusion's stem, else the opcode."""
    if instruction.opcode != "fusion":
        return instruction.target or PREFIX + instruction.opcode
    stem = PREFIX + _NUMBERING.sub("", instruction.name)
    opcodes = (one.opcode for one in instruction.fused())
    product = next((opcode for opcode in opcodes if opcode in fusions.MATRIX_OPCODES), None)
    return f"{stem}({product})" if product and categories.of_op(stem) != "GEMM" else stem
