import pytest
from advisor_fakes import Knowledge, SerialPredictor, Stream, of_tier

import tracelens_advisor
from tracelens_core import Role, hookimpl


def with_gap(builder, gap_us):
    builder.kernel("a", 0, 5)
    builder.kernel("b", 5 + gap_us, 995 - gap_us)
    return builder


class Products:
    @hookimpl
    def tracelens_classify_op(self, name):
        return "GEMM"


@pytest.mark.parametrize(
    ("op", "dims", "launch", "hint"),
    [
        ("aten::mm", None, "hipLaunchKernel", " (TunableOp)"),
        ("aten::mm", None, "aclnnMatmul", ""),
        ("dot_general", [(4, 4)], "cuLaunchKernel", ""),
        ("a marker range", None, "cudaLaunchKernel", " (in PyTorch: TunableOp)"),
    ],
)
def test_hints_suit_the_framework_and_runtime(builder, run_pipeline, op, dims, launch, hint):
    builder.op(op, 0, 5, dims=dims)
    builder.kernel("gemm", 5, 100, launch=builder.launch(1, name=launch))
    (action,) = run_pipeline(builder, plugins=[tracelens_advisor, Products()])["findings"]["action"]
    assert action == f"Autotune it{hint}, or try another library's kernel."


@pytest.mark.parametrize(("gap_us", "count"), [(140, 0), (160, 1)])
def test_idle_time_without_a_cause(builder, run_pipeline, gap_us, count):
    found = of_tier(run_pipeline(with_gap(builder, gap_us), plugins=[tracelens_advisor]), "system")
    assert ["under 10 µs: 1 of 2" in row["evidence"] for row in found] == [True] * count


@pytest.mark.parametrize(
    ("name", "count", "each_us", "titles"),
    [
        ("Memcpy HtoD (Pageable -> Device)", 1, 200, ["Uploads from pageable memory"]),
        ("Memcpy HtoD (Pinned -> Device)", 1, 200, ["Uploads that compute does not hide"]),
        ("Memcpy DtoH (Device -> Pinned)", 1, 200, ["Slow device-to-host copies"]),
        ("Memcpy DtoH (Device -> Pinned)", 11, 1, []),
        ("Memcpy HtoD (Pageable -> Device)", 10, 1, []),
        ("Memcpy DtoD (Device -> Device)", 11, 100, []),
    ],
)
def test_copies(builder, run_pipeline, name, count, each_us, titles):
    builder.kernel("work", 0, 1000)
    for number in range(count):
        builder.kernel(name, 1000 + number * each_us, each_us, category="gpu_memcpy")
    found = of_tier(run_pipeline(builder, plugins=[tracelens_advisor]), "system")
    assert [row["title"] for row in found] == titles


@pytest.mark.parametrize(
    ("start", "duration", "exposed_us"),
    [(9000, 3000, [2000]), (10000, 200, [200]), (10000, 50, []), (8000, 2100, [])],
)
def test_communication(builder, run_pipeline, start, duration, exposed_us):
    builder.kernel("work", 0, 10000)
    builder.kernel("allreduce", start, duration, stream=9, role=Role.COMMUNICATION)
    found = of_tier(run_pipeline(builder, plugins=[tracelens_advisor]), "system")
    assert [row["time_us"] for row in found] == exposed_us


def test_the_screen_orders_fixes_by_their_likely_gain_across_tiers(builder, run_pipeline):
    stream = Stream(builder)
    stream.op("aten::mm", 90, (4, 4), (4, 4), roofline_us=45)
    stream.op("custom::big", 600, (8,))
    builder.kernel("allreduce", stream.now, 300, role=Role.COMMUNICATION)
    report = run_pipeline(builder, plugins=stream.plugins())
    # Of a window of 1,000 µs: 0.25 × 300; 0.09 × 0.45 × 600; 0.1 × 45.
    assert report["findings"]["predicted_gain_pct"].tolist() == [7.5, 2.43, 0.45]
    (text,) = (content for section, content in report.sections() if section.id == "fixes")
    # At best 0.8 × 300 and 0.3 × 600, and 3.3% of the rest for the replay's error.
    assert [line.partition(":")[0] for line in text.split("\n") if line[0] != " "] == [
        "1. Saves 8% (0 to 27%)",
        "2. May save 2% (0 to 21%), at a guess",
    ]


@pytest.mark.parametrize(("kernel", "is_advised"), [("gemm_bf16", True), ("gemm_e2m1", False)])
def test_narrower_weights_are_advised_only_for_wide_ones(builder, run_pipeline, kernel, is_advised):
    builder.call("aten::mm", 0, kernel, 100)
    plugins = [tracelens_advisor, Products(), Knowledge(verdict=[{"decode_batch": 4.0}])]
    found = run_pipeline(builder, plugins=plugins)["findings"]
    assert ("quantisation" in set(found["fix_code"])) == is_advised


def test_a_trace_without_a_gpu_has_no_findings(builder, run_pipeline):
    builder.op("aten::mm", 0, 10)
    assert "findings" not in run_pipeline(builder, plugins=[tracelens_advisor, SerialPredictor()])


@pytest.mark.parametrize("is_run", [True, False])
def test_only_a_run_gets_advice(builder, run_pipeline, is_run):
    trace = with_gap(builder, 400).build(is_run=is_run)
    assert ("findings" in run_pipeline(trace, plugins=[tracelens_advisor])) == is_run


def test_short_kernels_are_those_that_the_option_says(builder, run_pipeline):
    builder.call("op", 0, "a", 5)
    builder.call("op", 1000, "b", 30)
    report = run_pipeline(builder, plugins=[tracelens_advisor], short_kernel_us=50)
    assert "Kernels under 50 µs: 2 of 2" in report["findings"]["evidence"].str.cat()
