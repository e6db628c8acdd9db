"""Times the ops in event_replay_ir.json on random tensors. It needs only torch.

Written by `tracelens replay`. The file is data: an op's name is looked up among torch's
operators, and its arguments are matched with that operator's schemas.
"""

from __future__ import annotations

import argparse
import importlib
import json
import math
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch

Spec = dict[str, Any]

# The profiler's C++ spellings, where torch has no attribute of that name or means another type.
DTYPES = {
    **{"long int": "int64", "long long": "int64", "__int64": "int64", "short int": "int16"},
    **{"signed char": "int8", "char": "int8", "unsigned char": "uint8", "byte": "uint8"},
    **{"short unsigned int": "uint16", "unsigned int": "uint32", "long unsigned int": "uint64"},
    **{"complex<float>": "complex64", "complex<double>": "complex128", "complex<half>": "chalf"},
}
# What a schema's type takes, best first.
TAKES: dict[str, tuple[type, ...]] = {
    "Tensor": (dict,),
    "number": (int, float, bool),
    "int": (int,),
    "float": (float, int),
    "bool": (bool, int),
    "str": (str,),
}
# For required arguments that the trace does not record, by name or else by type.
STAND_INS = {"dim": 0, "reduce": "sum", "number": 1, "float": 0.5, "bool": False}
BOUNDARIES = re.compile(r"cu(m)?_seq|offsets")
INDICES = re.compile(r"index|indices|target")
MAX_DATA, MAX_SHAPES = 100, 6
CYCLES_PER_SECOND = 2e9


class Unfit(Exception):
    """The recorded arguments do not suit a schema."""


class Binding(NamedTuple):
    faults: int
    schema: Any
    values: dict[str, Any]  # by the schema's names; tensors are still specs
    assumed: list[str]


def bind(entry: Spec) -> Binding:
    """The schema that the recorded arguments fit best."""
    name = entry["op_name"]
    # Those without a dispatcher entry are TorchScript's built-ins, some of which write files.
    schemas = [
        schema
        for schema in torch._C._jit_get_schemas_for_operator(name)
        if torch._C._dispatch_has_kernel(f"{name}.{schema.overload_name}".rstrip("."))
        and all(argument.name != "filename" for argument in schema.arguments)
    ]
    if not schemas:
        hint = "" if name.startswith("aten::") else "; --import the package that registers it"
        raise Unfit(f"this torch has no such tensor operator{hint}")
    bindings, reasons = [], []
    for schema in schemas:
        try:
            bindings.append(bind_schema(schema, entry["replay_ir"]))
        except Unfit as reason:
            reasons.append((abs(len(schema.arguments) - argument_count(entry)), str(reason)))
    if not bindings:
        raise Unfit(min(reasons, key=lambda reason: reason[0])[1])
    return min(bindings, key=lambda binding: binding.faults)


def argument_count(entry: Spec) -> int:
    return sum(len(entry["replay_ir"].get(key, ())) for key in ("list_pos_args", "list_kwargs"))


def bind_schema(schema: Any, ir: Spec) -> Binding:
    names, listed = [argument.name for argument in schema.arguments], ir["list_pos_args"]
    given = dict(zip(names, listed, strict=False))
    given |= {argument["arg_name"]: argument for argument in ir.get("list_kwargs", ())}
    surplus = listed[len(names) :]
    if set(given) - set(names) or any(argument["arg_type"] != "None" for argument in surplus):
        raise Unfit(f"this torch has no overload with these arguments, such as {schema}")
    # Another version of torch may have had fewer arguments, but an exact count is better.
    faults, values, assumed = 10 * (len(surplus) + len(names) - len(given)), {}, []
    for argument in schema.arguments:
        kind, name = str(argument.type), argument.name
        optional = kind.startswith("Optional[")
        kind = kind[len("Optional[") : -1] if optional else kind
        recorded = given.get(name, {"arg_type": "None", "value": None})
        if kind == "Device":
            values[name] = torch.device
        elif recorded["value"] is not None:
            values[name] = convert(recorded["value"], kind, name)
            faults += type(values[name]) is not type(recorded["value"])
        elif not could_be(recorded["arg_type"], kind, optional):
            raise Unfit(f"{name} takes {kind}, but the trace has {recorded['arg_type']}")
        elif optional and recorded["arg_type"] == "None" and kind != "str":
            values[name] = None
        else:
            values[name] = stand_in(argument, kind, optional and kind != "number")
            assumed += [f"{name}={values[name]!r}"] if name in given else []
            faults += 1
    return Binding(faults, schema, values, assumed)


def could_be(recorded: str, kind: str, optional: bool) -> bool:
    """Whether an argument with no recorded value may have been of this type."""
    if recorded == "Scalar":
        return kind in ("number", "int", "float", "bool")
    if recorded.startswith("List["):
        return kind.startswith("List[") and ("Tensor" in kind) == ("Tensor" in recorded)
    return optional or kind != "Tensor"


def stand_in(argument: Any, kind: str, optional: bool) -> Any:
    if argument.default_value is not None or optional:
        return argument.default_value
    value = STAND_INS.get(argument.name, STAND_INS.get(kind))
    if value is None or kind.startswith("List["):
        raise Unfit(f"the trace does not record {argument.name} ({kind})")
    return value


def convert(value: Any, kind: str, name: str) -> Any:
    if kind.startswith("List[") and isinstance(value, list):
        inner = kind[len("List[") : -1].removeprefix("Optional[").removesuffix("]")
        return [None if item is None else convert(item, inner, name) for item in value]
    if value in ("inf", "-inf", "nan") and kind in ("float", "number"):
        return float(value)
    if type(value) not in TAKES.get(kind, ()):
        raise Unfit(f"{name} takes {kind}, but the trace has {type(value).__name__}")
    return TAKES[kind][0](value) if kind in ("float", "bool") else value


def index_bound(values: Spec) -> int:
    """What indices must stay below, by the op's other arguments. 1 is safe where none tells."""
    shapes = {name: value["shape"] for name, value in values.items() if isinstance(value, dict)}
    if isinstance(values.get("num_weights"), int):
        return int(values["num_weights"])
    own = shapes.get("self") or values.get("input_sizes") or [1]
    if "ignore_index" in values:  # a loss, whose targets are classes
        return int(own[min(1, len(own) - 1)])
    if "weight" in shapes:  # an embedding
        return int(shapes["weight"][0])
    if isinstance(values.get("dim"), int):
        return int(own[values["dim"]])
    return int(math.prod(own[-2:]) if "kernel_size" in values else min(own))


def make_tensor(spec: Spec, name: str, values: Spec, device: Any) -> Any:
    spelt = spec["dtype"].lower().replace("c10::", "")
    dtype = vars(torch).get(DTYPES.get(spelt, spelt))
    if not isinstance(dtype, torch.dtype):
        raise Unfit(f"this torch has no type {spec['dtype']}")
    shape = spec["shape"]
    strides = spec.get("strides") or torch.empty(shape, device="meta").stride()
    # A Python number that was passed for a tensor is recorded as one, and stays on the host.
    is_number = not shape and name == "other" and dtype in (torch.float64, torch.int64)
    device = "cpu" if is_number or spec.get("device") == "cpu" else device
    # The storage is filled, not the view, whose elements may overlap.
    last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    size = 0 if 0 in shape else last + 1
    if spec.get("init") is None:
        flat = torch.empty(size, dtype=dtype, device=device)
    elif "float4" in spelt:  # nothing converts to it
        flat = torch.randint(256, (size,), dtype=torch.uint8, device=device).view(dtype)
    elif dtype.is_floating_point or dtype.is_complex:
        flat = torch.randn(size, device=device).to(dtype)
    else:
        flat = integers(size, name, values, dtype == torch.bool, device).to(dtype)
    return flat.as_strided(shape, strides)


def integers(size: int, name: str, values: Spec, is_bool: bool, device: Any) -> Any:
    if is_bool:
        return torch.randint(2, (size,), device=device)
    if BOUNDARIES.search(name):  # even segments of the first tensor that they can refer to
        whose = ("key", "k") if name.endswith("k") else ("indices", "query", "q")
        total = next((values[key]["shape"][0] for key in whose if values.get(key)), 0)
        return torch.arange(size, device=device) * total // max(size - 1, 1)
    if INDICES.search(name):
        return torch.randint(max(index_bound(values), 1), (size,), device=device)
    if name in ("self", "other", "input", "src", "mat2", "tensors"):  # never 0, for divisors
        return torch.randint(1, MAX_DATA, (size,), device=device)
    return torch.full((size,), int(name == "repeats"), device=device)


def prepare(binding: Binding, device: Any) -> Callable[[], Any]:
    """The call, with its tensors made."""

    def made(value: Any, name: str) -> Any:
        if isinstance(value, list):
            return [made(item, name) for item in value]
        if isinstance(value, dict):
            if value.get("dtype_guessed"):
                binding.assumed.append(f"{name} is {value['dtype']}")
            return make_tensor(value, name, binding.values, device)
        return device if value is torch.device else value

    schema = binding.schema
    namespace, name = schema.name.split("::")
    op = getattr(getattr(getattr(torch.ops, namespace), name), schema.overload_name or "default")
    kwargs = {name: made(value, name) for name, value in binding.values.items()}
    args = [kwargs.pop(argument.name) for argument in schema.arguments if not argument.kwarg_only]
    return lambda: op(*args, **kwargs)


def measure(call: Callable[[], Any], device: Any, options: argparse.Namespace) -> float:
    """The mean µs of a call: by device events, or by the host's clock where there are none."""
    backend = None if device.type in ("cpu", "meta") else getattr(torch, device.type)
    call()  # it may choose or compile a kernel
    warm, began = 0, time.perf_counter()
    while warm < options.warmup and time.perf_counter() - began < options.max_seconds / 3:
        call()
        warm += 1
    queueing = (time.perf_counter() - began) / max(warm, 1)
    if backend:
        backend.synchronize()
    each = (time.perf_counter() - began) / max(warm, 1)
    count = max(1, min(options.iterations, int(options.max_seconds / max(each, 1e-9))))
    if not backend:
        began = time.perf_counter()
        for _ in range(count):
            call()
        return (time.perf_counter() - began) * 1e6 / count
    start, end = backend.Event(enable_timing=True), backend.Event(enable_timing=True)
    if hasattr(backend, "_sleep"):  # let the host get ahead, or short kernels would time it
        backend._sleep(int(1.5 * count * queueing * CYCLES_PER_SECOND))
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1e3 / count


def replay(entry: Spec, device: Any, options: argparse.Namespace) -> Spec:
    result = {key: entry.get(key) for key in ("op_name", "trace_time_us", "trace_clock")}
    result |= {"count": entry.get("count", 1), "status": "ok", "mean_us": None, "message": ""}
    result |= {"shapes": "", "schema": ""}
    try:
        binding = bind(entry)
        flat = [x for v in binding.values.values() for x in (v if isinstance(v, list) else [v])]
        specs = [value for value in flat if isinstance(value, dict)][:MAX_SHAPES]
        result["shapes"] = " ".join("x".join(map(str, s["shape"])) or "()" for s in specs)
        result["schema"] = str(binding.schema)
        full_name = f"{binding.schema.name}.{binding.schema.overload_name}".rstrip(".")
        runs = torch._C._dispatch_has_computed_kernel_for_dispatch_key
        if device.type == "cpu" and not runs(full_name, "CPU"):
            return result | {"status": "gpu_only", "message": "GPU only: it has no CPU kernel"}
        mean = measure(prepare(binding, device), device, options)
        result["mean_us"] = None if device.type == "meta" else mean
        if binding.assumed:
            result["message"] = "assumed " + ", ".join(dict.fromkeys(binding.assumed))
    except Exception as error:  # noqa: BLE001, since an operator may raise anything
        result |= {"status": "error", "message": f"error: {error}".strip().splitlines()[0]}
    return result


def say(text: str) -> None:
    """As ASCII, so that a name from a trace cannot steer the terminal."""
    print(text.encode("unicode_escape").decode(), flush=True)  # noqa: T201


def show(result: Spec, verbose: bool) -> None:
    mean, traced, count = result["mean_us"], result["trace_time_us"], result["count"]
    figures = (mean, traced, mean and traced and mean / traced, mean and mean * count)
    cells = "".join(
        f" {figure:>11,.{2 * (figure < 1e4)}f}" if figure else f"{'-':>12}" for figure in figures
    )
    say(f"{cells}{count:>7}  {result['op_name']} {result['shapes']}")
    for note in (result["message"], verbose and result["schema"]):
        if note:
            say(f"{'':57}{note}")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("file", nargs="?", type=Path, default=Path(__file__).with_name("event_replay_ir.json"))
    add("--device", help="cuda, cuda:1, xpu or cpu; meta only checks the arguments")
    add("--op-filter", default="", metavar="TEXT", help="only ops with this in their name")
    add("--op-limit", type=int, metavar="N", help="only the first N of those")
    add("--warmup", type=int, default=50, metavar="N", help="untimed calls (50)")
    add("--iterations", type=int, default=100, metavar="N", help="timed calls (100)")
    add("--max-seconds", type=float, default=2, metavar="S", help="time slow ops for only (2)")
    add("--import", dest="modules", action="append", default=[], help="a module with custom ops")
    add("--stop-on-error", action="store_true", help="stop at the first op that fails")
    add("--verbose", action="store_true", help="show the schema that each op matched")
    add("--json", action="store_true", help="print the results as JSON")
    return parser


def main(argv: list[str] | None = None) -> int:
    options = parser().parse_args(argv)
    try:
        for module in options.modules:
            importlib.import_module(module)
        entries = json.loads(options.file.read_bytes())
        entries = [e for e in entries if options.op_filter in e["op_name"]][: options.op_limit]
        device = torch.device(options.device or ("cuda" if torch.cuda.is_available() else "cpu"))
        torch.empty(1, device=device)
        if device.index is not None and device.type != "cpu":
            getattr(torch, device.type).set_device(device)
    except (ValueError, TypeError, KeyError) as error:
        parser().error(f"{options.file}: not a replay file: {error}")
    except (ImportError, OSError, RuntimeError, AssertionError) as error:
        parser().error(str(error))
    if not entries:
        parser().error(f"{options.file}: no op is left to replay")
    torch.manual_seed(0)
    if not options.json:
        say(f"Replay: {device}. Trace: {entries[0].get('trace_clock', 'no')} time.")
        say(f"{'replay us':>12}{'trace us':>12}{'ratio':>12}{'x count us':>12}{'count':>7}  op")
    results = []
    for entry in entries:
        results.append(replay(entry, device, options))
        if not options.json:
            show(results[-1], options.verbose)
        if options.stop_on_error and results[-1]["status"] == "error":
            break
    ok, gpu, failed = (sum(r["status"] == s for r in results) for s in ("ok", "gpu_only", "error"))
    if options.json:
        json.dump(results, sys.stdout, indent=1)
    else:
        say(f"{ok} replayed, {gpu} GPU only, {failed} failed.")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
