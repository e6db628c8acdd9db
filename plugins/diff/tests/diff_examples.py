"""Small runs for the tests. Times are µs."""

import tracelens_diff
from tracelens_core import KernelInfo, Pipeline, hookimpl, plan_outputs, write_outputs
from tracelens_core.testing import TraceBuilder


class Categories:
    """A kernel named `gemm_…` is a GEMM, and so on."""

    @hookimpl
    def tracelens_classify_kernel(self, name):
        known = {"gemm": "GEMM", "map": "elementwise", "norm": "norm", "flash": "attention"}
        return KernelInfo(category=known.get(name.partition("_")[0]))


def pipeline(**options):
    return Pipeline(["diff", Categories()], **options)


def analysed(builder, **options):
    return pipeline(**options).analyse(builder.build())


def compared(*builders, tables=("diff_gate", "diff_ops", "diff_stats"), **options):
    shared = pipeline(**options)
    reports = (shared.analyse(builder.build()) for builder in builders)
    return tracelens_diff.compare(*reports, tables=tables, pipeline=shared)


def saved(builder, path, **options):
    report = analysed(builder, **options)
    write_outputs(report, plan_outputs(report.pipeline, [str(path)]))
    return path


def training(gemm_times, relu=20, op="aten::mm"):
    """A step for each GEMM time: 10 idle, the GEMM, then a ReLU."""
    builder, now = TraceBuilder(), 0
    for number, gemm in enumerate(gemm_times):
        builder.step(number, now, 10 + gemm + relu)
        builder.call(op, now, "gemm_a", gemm, kernel_start=now + 10, dims=[[8, 8]])
        builder.call("aten::relu", now + 5, "map_relu", relu, kernel_start=now + 10 + gemm)
        now += 10 + gemm + relu
    return builder


def program(*nodes):
    """A node is `(name, *children)` for a call, and "kernel" or "kernel=time" for a kernel.

    Names that hold `.py` or `nn.Module` are frames. Kernels take 10 by default.
    """
    builder, clock = TraceBuilder(), {"host": 0, "device": 100_000}

    def add(node):
        clock["host"] += 2
        start = clock["host"]
        if isinstance(node, str):
            name, _, time = node.partition("=")
            builder.kernel(name, clock["device"], int(time or 10), launch=builder.launch(start))
            clock["device"] += int(time or 10)
            return
        for child in node[1:]:
            add(child)
        clock["host"] += 2
        is_frame = ".py" in node[0] or "nn.Module" in node[0]
        (builder.frame if is_frame else builder.op)(node[0], start, clock["host"] - start)

    for node in nodes:
        add(node)
    return builder


def replay(names, launched=True):
    """Kernels of 10 each, from one graph launch or from none."""
    builder = TraceBuilder()
    launch = builder.launch(0, name="cudaGraphLaunch") if launched else 0
    for number, name in enumerate(names):
        category = "gpu_memset" if name == "Memset" else "kernel"
        builder.kernel(name, 5 + 10 * number, 10, launch=launch, category=category)
    return builder


def groups(report):
    """Each group as "baseline's kernels / candidate's kernels"."""
    return [
        " / ".join(" ".join(rows["name"][rows["source"] == s]) for s in ("trace1", "trace2"))
        for _, rows in report["diff_stats"].groupby("lowest_common_ancestor_id")
    ]


def column(table, key, value):
    return table.set_index(key)[value].to_dict()


def network(steps=5, layers=4, batch=32, width=64, time=100, kernel="gemm_a", stalls=(), extra=0):
    """Steps of 10 idle and a product for each layer, each followed by `extra` maps of 5.

    The steps in `stalls` begin with a pause of 40,000. With no `batch`, no shapes are recorded.
    """
    builder, now = TraceBuilder(), 0
    dims = [[batch, width], [width, 3 * width]] if batch else None
    for number in range(steps):
        start, now = now, now + 40_000 * (number in stalls)
        if number in stalls:
            builder.frame("train.py(9): log", start, 40_000)
        now += 10
        for _ in range(layers):
            builder.call("aten::mm", now - 9, kernel, time, kernel_start=now, dims=dims)
            now += time
            for _ in range(extra):
                builder.call("aten::relu", now - 9, "map_relu", 5, kernel_start=now)
                now += 5
        builder.step(number, start, now - start)
    return builder
