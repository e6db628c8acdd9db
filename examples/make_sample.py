"""Writes the synthetic sample trace: three training steps of a small GPT on an H100.

No GPU was involved. Kernel times come from each op's FLOPs and bytes at plausible rates. Three
faults are planted: attention is unfused, each batch is prepared while the GPU waits, and the loop
calls `loss.item()`.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tracelens_core.testing import TraceBuilder

BATCH, TOKENS, WIDTH, HEADS, LAYERS, VOCABULARY = 8, 1024, 768, 12, 4, 32000
ROWS, HEAD_WIDTH = BATCH * TOKENS, WIDTH // HEADS
FLOPS_PER_US, BYTES_PER_US = 620e6, 2.5e6
WEIGHTS = [[12 * WIDTH, WIDTH]] * LAYERS + [[VOCABULARY, WIDTH]]
STEPS = (5, 6, 7)
MAIN, AUTOGRAD = 1, 2
NEXT_BATCH = "torch/utils/data/dataloader.py(728): __next__"
BF16 = "c10::BFloat16"
ELEMENTWISE = "void at::native::vectorized_elementwise_kernel<8, at::native::{}<c10::BFloat16>>"
H100 = {
    "id": 0,
    "name": "NVIDIA H100 80GB HBM3",
    "totalGlobalMem": 85018279936,
    "computeMajor": 9,
    "computeMinor": 0,
    "numSms": 132,
    "warpSize": 32,
}

Shape = list[int]


class Eager:
    """A host that dispatches ops one by one, and a stream that runs their kernels in order."""

    def __init__(self) -> None:
        self.trace = TraceBuilder()
        self.host = self.gpu = 0.0
        self.thread = MAIN
        self.tape: list[tuple[str, int, Callable[[], None]]] = []
        self._sequence = 0
        self._noise = random.Random(0)

    def work(self, microseconds: float) -> None:
        self.host += microseconds * self._noise.uniform(0.9, 1.1)

    @contextmanager
    def span(self, add: Callable[..., int], name: str, **fields: Any) -> Iterator[None]:
        start = self.host
        self.work(2)
        yield
        self.work(1)
        add(name, start, self.host - start, thread=self.thread, **fields)

    def frame(self, name: str) -> Any:
        return self.span(self.trace.frame, name)

    def launch(self, name: str, time: float, call: str = "cudaLaunchKernel", **fields: Any) -> int:
        launch = self.trace.launch(self.host, 4, name=call, thread=self.thread)
        self.host += 4
        start = max(self.gpu + 1, self.host + 2)
        self.gpu = start + (time + 2) * self._noise.uniform(0.98, 1.02)
        return self.trace.kernel(name, start, self.gpu - start, launch=launch, **fields)

    def op(
        self,
        name: str,
        inputs: list[Any],
        kernel: str,
        time: float,
        backward: tuple[str, Callable[[], None]] | None = None,
    ) -> None:
        """An input is a shape, or a scalar as text."""
        shapes = [[] if isinstance(one, str) else one for one in inputs]
        fields: dict[str, Any] = {
            "dims": shapes,
            "types": [_type_of(one) for one in inputs],
            "strides": [[math.prod(s[axis + 1 :]) for axis in range(len(s))] for s in shapes],
            "values": [one if isinstance(one, str) else "" for one in inputs],
        }
        if backward:
            self._sequence += 1
            self.tape.append((backward[0], self._sequence, backward[1]))
            fields["args"] = {"Sequence number": self._sequence, "Fwd thread id": 0}
        with self.span(self.trace.op, name, **fields):
            self.work(5)
            self.launch(kernel, time)

    def run_backward(self) -> None:
        self.thread = AUTOGRAD
        while self.tape:
            node, sequence, function = self.tape.pop()
            args = {"Sequence number": sequence, "Fwd thread id": 1}
            root = f"autograd::engine::evaluate_function: {node}"
            with (
                self.span(self.trace.op, root, args=args),
                self.span(self.trace.op, node, args=args),
            ):
                function()
        self.thread = MAIN

    def copy_and_wait(self, name: str, size: int) -> None:
        self.launch(
            name, size / 2e4, "cudaMemcpyAsync", category="gpu_memcpy", args={"bytes": size}
        )
        self.trace.launch(self.host, self.gpu + 3 - self.host, name="cudaStreamSynchronize")
        self.host = self.gpu + 3


def _type_of(argument: Any) -> str:
    if not isinstance(argument, str):
        return BF16
    return "ScalarList" if argument.startswith("[") else "Scalar" if argument else ""


def moving(shape: Shape, passes: float) -> float:
    """The time to move a bf16 tensor so many times."""
    return 2 * math.prod(shape) * passes / BYTES_PER_US


class Model:
    def __init__(self, run: Eager) -> None:
        self.run = run
        self._instances: Counter[str] = Counter()

    @contextmanager
    def module(self, kind: str, code: str) -> Iterator[None]:
        with self.run.frame(f"nn.Module: {kind}_{self._instances[kind]}"), self.run.frame(code):
            self._instances[kind] += 1
            yield

    def matmul(self, batch: Shape, m: int, n: int, k: int, *, recorded: bool = True) -> None:
        def gradients() -> None:
            self.matmul(batch, m, k, n, recorded=False)
            self.matmul(batch, k, n, m, recorded=False)

        name = "bmm" if batch else "mm"
        flops, elements = 2 * math.prod(batch) * m * n * k, [*batch, m * k + k * n + m * n]
        time = max(flops / FLOPS_PER_US, moving(elements, 1.1))
        backward = (f"{name.title()}Backward0", gradients) if recorded else None
        kernel = "nvjet_tst_128x128_64x6_2x1_v_bz_TNN"
        self.run.op(f"aten::{name}", [[*batch, m, k], [*batch, k, n]], kernel, time, backward)

    def linear(self, inputs: int, outputs: int) -> None:
        with self.module("Linear", "torch/nn/modules/linear.py(124): forward"):
            self.matmul([], ROWS, outputs, inputs)

    def layer_norm(self) -> None:
        x, weight, stats = [BATCH, TOKENS, WIDTH], [WIDTH], [BATCH, TOKENS, 1]

        def gradients() -> None:
            inputs = [x, x, str(weight), stats, stats, weight, weight, "[True, True, True]"]
            kernel = "void at::native::layer_norm_grad_input_kernel<c10::BFloat16, float>"
            self.run.op("aten::native_layer_norm_backward", inputs, kernel, moving(x, 5))

        with self.module("LayerNorm", "torch/nn/modules/normalization.py(216): forward"):
            kernel = "void at::native::vectorized_layer_norm_kernel<c10::BFloat16, float>"
            inputs, backward = (
                [x, str(weight), weight, weight, "1e-05"],
                ("NativeLayerNormBackward0", gradients),
            )
            self.run.op("aten::native_layer_norm", inputs, kernel, moving(x, 3), backward)

    def softmax(self, name: str, x: Shape) -> None:
        def gradients() -> None:
            kernel = "void at::native::softmax_warp_backward<c10::BFloat16, float>"
            self.run.op(f"aten::{name}_backward_data", [x, x, "-1", "15"], kernel, moving(x, 3.6))

        kernel = "void at::native::softmax_warp_forward<c10::BFloat16, float>"
        backward = (f"{name.title().replace('_', '')}Backward0", gradients)
        self.run.op(f"aten::{name}", [x, "-1", "False"], kernel, moving(x, 2.8), backward)

    def add(self, x: Shape, other: Shape) -> None:
        time = moving(x, 2) + moving(other, 1)
        self.run.op("aten::add", [x, other, "1"], ELEMENTWISE.format("CUDAFunctor_add"), time)

    def attention(self) -> None:
        scores, stack = [BATCH, HEADS, TOKENS, TOKENS], [BATCH * HEADS]

        def scale(backward: Any = None) -> None:
            kernel = ELEMENTWISE.format("MulFunctor")
            self.run.op("aten::mul", [scores, "0.125"], kernel, moving(scores, 2.1), backward)

        with self.module("Attention", "model.py(21): forward"):
            self.linear(WIDTH, 3 * WIDTH)
            self.matmul(stack, TOKENS, TOKENS, HEAD_WIDTH)
            scale(("MulBackward0", scale))
            self.add(scores, [TOKENS, TOKENS])
            self.softmax("_softmax", scores)
            self.matmul(stack, TOKENS, HEAD_WIDTH, TOKENS)
            self.linear(WIDTH, WIDTH)

    def mlp(self) -> None:
        x = [BATCH, TOKENS, 4 * WIDTH]

        def gradients() -> None:
            kernel = ELEMENTWISE.format("GeluBackwardCUDAKernelImpl")
            self.run.op("aten::gelu_backward", [x, x, ""], kernel, moving(x, 3.2))

        with self.module("MLP", "model.py(40): forward"):
            self.linear(WIDTH, 4 * WIDTH)
            kernel = ELEMENTWISE.format("GeluCUDAKernelImpl")
            self.run.op("aten::gelu", [x, ""], kernel, moving(x, 2.2), ("GeluBackward0", gradients))
            self.linear(4 * WIDTH, WIDTH)

    def forward(self) -> None:
        self._instances.clear()
        hidden = [BATCH, TOKENS, WIDTH]
        with self.module("GPT", "model.py(72): forward"):
            for _ in range(LAYERS):
                with self.module("Block", "model.py(55): forward"):
                    for part in (self.attention, self.mlp):
                        self.layer_norm()
                        part()
                        self.add(hidden, hidden)
            self.layer_norm()
            self.linear(WIDTH, VOCABULARY)
            self.softmax("_log_softmax", [ROWS, VOCABULARY])


def load_batch(run: Eager) -> None:
    with run.frame(NEXT_BATCH):
        for _ in range(BATCH):
            with run.frame("data.py(18): __getitem__"), run.frame("data.py(9): tokenize"):
                run.work(450)
    with run.span(run.trace.op, "aten::to"), run.span(run.trace.op, "aten::copy_"):
        run.copy_and_wait("Memcpy HtoD (Pageable -> Device)", 8 * ROWS)


def compute_gradients(run: Eager, model: Model) -> None:
    model.forward()
    with run.frame("torch/_tensor.py(592): backward"):
        run.run_backward()


def update_weights(run: Eager) -> None:
    with run.frame("torch/optim/sgd.py(105): step"):
        for shape in WEIGHTS:
            kernel = ELEMENTWISE.format("CUDAFunctor_add")
            run.op("aten::add_", [shape, shape, "-0.01"], kernel, moving(shape, 3.2))


def log_progress(run: Eager) -> None:
    with run.frame("train.py(31): log_progress"):
        with (
            run.span(run.trace.op, "aten::item"),
            run.span(run.trace.op, "aten::_local_scalar_dense"),
        ):
            run.copy_and_wait("Memcpy DtoH (Device -> Pinned)", 4)
        run.work(300)


def write(path: Path) -> Path:
    run = Eager()
    model = Model(run)
    with run.frame("train.py(44): train"):
        for step in STEPS:
            with run.span(run.trace.annotation, f"ProfilerStep#{step}"):
                load_batch(run)
                compute_gradients(run, model)
                update_weights(run)
                log_progress(run)
    return run.trace.write(
        path, traceName="synthetic: made by make_sample.py", deviceProperties=[H100]
    )


if __name__ == "__main__":
    print(write(Path(__file__).with_name("synthetic_gpt.json.gz")))
