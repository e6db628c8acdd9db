"""A small runtime, on which tests run loops with and without a fault. Times are µs.

It shares no code with the replay: the host has a clock, and each stream is busy until some time.
"""

from collections import defaultdict
from contextlib import contextmanager

from tracelens_core import Role, analyse
from tracelens_core.cells import records
from tracelens_core.testing import TraceBuilder

PLUGINS = ["core", "kernel_library", "bottlenecks", "advisor"]
DISPATCH, LATENCY = 20, 3


class Loop:
    def __init__(self):
        self.builder, self.now, self.busy = TraceBuilder(), 0, defaultdict(int)

    @contextmanager
    def span(self, add, name, **more):
        start = self.now
        yield
        add(name, start, self.now - start, **more)

    def step(self, number):
        return self.span(self.builder.annotation, f"ProfilerStep#{number}")

    def op(self, name, **signature):
        return self.span(self.builder.op, name, **signature)

    def frame(self, name):
        return self.span(self.builder.frame, name)

    def work(self, name, time):
        with self.frame(name):
            self.now += time

    def call(self, name, time):
        self.builder.launch(self.now, time, name=name)
        self.now += time

    def launch(self, kernel, time, call="cudaLaunchKernel", stream=7, **more):
        launch = self.builder.launch(self.now, 5, name=call)
        self.now += 5
        start = max(self.now + LATENCY, self.busy[stream] + 1)
        self.builder.kernel(kernel, start, time, launch=launch, stream=stream, **more)
        self.busy[stream] = start + time

    def kernels(self, count, time, op="aten::mm", kernel="sm90_gemm_bf16", **signature):
        for _ in range(count):
            with self.op(op, **signature):
                self.now += DISPATCH - 5
                self.launch(kernel, time)

    def sync(self, call="cudaStreamSynchronize"):
        self.call(call, max(self.busy[7] - self.now, 0) + 2)

    def copy(self, name, time, *, blocking, op="aten::copy_"):
        with self.op(op):
            self.launch(name, time, "cudaMemcpyAsync", category="gpu_memcpy")
            if blocking:
                self.sync()

    def item(self):
        self.copy(
            "Memcpy DtoH (Device -> Pinned)", 2, blocking=True, op="aten::_local_scalar_dense"
        )

    def all_reduce(self, time):
        with self.op("c10d::allreduce_"):
            self.now += 80
            self.launch("ncclKernel_AllReduce", time, role=Role.COMMUNICATION)

    @property
    def length(self):
        return max(self.now, *self.busy.values())

    def report(self, **options):
        fields = {
            name: options.pop(name) for name in ("devices", "labels", "side") if name in options
        }
        report = analyse(self.builder.build(**fields), plugins=PLUGINS, **options)
        assert report.sections() and not report.pipeline.failures
        return report


def looped(body, steps=6):
    loop = Loop()
    for number in range(steps):
        with loop.step(number):
            body(loop, number)
    return loop


def fixes(report):
    """By code, in order; of several with one code, the first."""
    found = {}
    for fix in records(report["findings"]):
        found.setdefault(fix["fix_code"], fix)
    return found


def bound(report):
    return report["verdict"]["bound"][0]
