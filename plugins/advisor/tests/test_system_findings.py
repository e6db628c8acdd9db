import pytest
from advisor_fakes import Knowledge, SerialPredictor, Stream, of_tier

import tracelens_advisor
from tracelens_core import Role, hookimpl

CAUSES = [
    ("host_overhead", "no_host_overhead", "launch_overhead"),
    ("data_loading", "no_data_loading", "input_preparation"),
    ("blocking_sync", "no_blocking_copies", "blocking_sync"),
    ("allocation", "no_allocation", "allocation"),
    ("compilation", "no_compilation", "compilation"),
]


def with_gap(builder, gap_us):
    builder.kernel("a", 0, 5)
    builder.kernel("b", 5 + gap_us, 995 - gap_us)
    return builder


def blamed(cause, idle_us, question, gain_pct, **tables):
    gap = {"cause_code": cause, "op": None, "frame": "/src/train.py(7): step", "within": None}
    return Knowledge(
        idle_attribution=[gap | {"idle_us": idle_us}],
        what_if=[{"question_code": question, "gain_pct": gain_pct}],
        **tables,
    )


@pytest.mark.parametrize(("cause", "question", "category"), CAUSES)
def test_a_cause_of_idle_time_is_named_if_it_is_large(
    builder, run_pipeline, cause, question, category
):
    large = [tracelens_advisor, blamed(cause, 400, question, 35)]
    (found,) = of_tier(run_pipeline(with_gap(builder, 400), plugins=large), "system")
    assert (found["category"], found["place"]) == (category, "train.py(7): step")
    assert (found["predicted_gain_pct"], found["impact_high"]) == (35, None)
    small = [tracelens_advisor, blamed(cause, 30, question, 3)]
    assert not of_tier(run_pipeline(with_gap(type(builder)(), 30), plugins=small), "system")


def test_a_sync_counts_by_its_gain_though_its_own_idle_time_is_small(builder, run_pipeline):
    plugins = [tracelens_advisor, blamed("blocking_sync", 2, "no_blocking_copies", 9)]
    (found,) = of_tier(run_pipeline(with_gap(builder, 100), plugins=plugins), "system")
    assert found["category"] == "blocking_sync"


@pytest.mark.parametrize(("sync_pct", "gains"), [(30, [0, 40]), (39, [39, 1])])
def test_a_sync_and_what_it_exposes_share_one_gain(builder, run_pipeline, sync_pct, gains):
    (sync, loading), place = CAUSES[2:0:-1], {"op": None, "frame": None, "within": None}
    known = Knowledge(
        idle_attribution=[
            {"cause_code": sync[0], "idle_us": 2, **place},
            {"cause_code": loading[0], "idle_us": 398, **place},
        ],
        what_if=[
            {"question_code": sync[1], "gain_pct": sync_pct},
            {"question_code": loading[1], "gain_pct": 40},
        ],
    )
    report = run_pipeline(with_gap(builder, 400), plugins=[tracelens_advisor, known])
    found = {row["category"]: row["predicted_gain_pct"] for row in of_tier(report, "system")}
    assert [found["blocking_sync"], found["input_preparation"]] == gains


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
    assert action == f"Autotune it{hint}, or use a narrower type."


@pytest.mark.parametrize(("gap_us", "count"), [(140, 0), (160, 1)])
def test_idle_time_without_a_cause(builder, run_pipeline, gap_us, count):
    found = of_tier(run_pipeline(with_gap(builder, gap_us), plugins=[tracelens_advisor]), "system")
    assert ["under 10 µs: 1 of 2" in row["evidence"] for row in found] == [True] * count


@pytest.mark.parametrize(
    ("name", "count", "each_us", "titles"),
    [
        ("Memcpy HtoD (Pageable -> Device)", 1, 100, ["Slow host-to-device copies"]),
        ("Memcpy DtoH (Device -> Pinned)", 11, 1, ["Frequent device-to-host copies"]),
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


def test_the_screen_orders_three_fixes_by_gain_across_tiers(builder, run_pipeline):
    stream = Stream(builder)
    stream.op("aten::mm", 400, (4, 4), (4, 4), roofline_us=200)
    stream.op("custom::big", 200, (8,))
    stream.op("custom::small", 90, (8,))
    builder.kernel("allreduce", stream.now, 300, role=Role.COMMUNICATION)
    report = run_pipeline(builder, plugins=stream.plugins())
    # Of a window of 1,000 µs: 300; 0.875 × 200; 0.3 × 200; 0.3 × 90.
    assert report["findings"]["predicted_gain_pct"].tolist() == [30, 17.5, 6, 2.7]
    (text,) = (content for section, content in report.sections() if section.order == 22)
    assert [line.partition(":")[0] for line in text.split("\n")] == [
        "1. Saves up to 30%",
        "2. Saves 18%",
        "3. May save 6% (a guess)",
    ]


def test_a_trace_without_a_gpu_has_no_findings(builder, run_pipeline):
    builder.op("aten::mm", 0, 10)
    assert "findings" not in run_pipeline(builder, plugins=[tracelens_advisor, SerialPredictor()])


@pytest.mark.parametrize(
    ("launch", "advice"),
    [
        ("cudaLaunchKernel", "Capture the step in a graph"),
        ("cudaGraphLaunch", "Graphs are in use"),
        ("aclnnAdd", "Launch fewer, larger kernels"),
    ],
)
def test_graph_capture_is_advised_only_where_it_is_open(builder, run_pipeline, launch, advice):
    builder.step(1, 0, 1000)
    builder.kernel("k", 900, 100, launch=builder.launch(0, name=launch))
    plugins = [tracelens_advisor, blamed("launch_latency", 900, "no_host_overhead", 90)]
    findings = run_pipeline(builder, plugins=plugins)["findings"]
    assert findings.set_index("category")["action"]["launch_overhead"].startswith(advice)


@pytest.mark.parametrize("is_run", [True, False])
def test_only_a_run_gets_advice(builder, run_pipeline, is_run):
    trace = with_gap(builder, 400).build(is_run=is_run)
    assert ("findings" in run_pipeline(trace, plugins=[tracelens_advisor])) == is_run


def test_a_server_gets_advice_that_it_can_follow(builder, run_pipeline):
    builder.call("aten::mm", 0, "gemm", 100)
    builder.kernel("late", 990, 10)
    server = {"inference_phases": [{"phase": "decode"}], "verdict": [{"decode_batch": 4.0}]}
    plugins = [tracelens_advisor, blamed("blocking_sync", 800, "no_blocking_copies", 80, **server)]
    actions = run_pipeline(builder, plugins=plugins)["findings"].set_index("category")["action"]
    assert "overlap scheduling" in actions["blocking_sync"]
    assert actions["gemm"].startswith("Use narrower weights")


def test_short_kernels_are_those_that_the_option_says(builder, run_pipeline):
    builder.call("op", 0, "a", 5)
    builder.call("op", 1000, "b", 30)
    report = run_pipeline(builder, plugins=[tracelens_advisor], short_kernel_us=50)
    assert "Kernels under 50 µs: 2 of 2" in report["findings"]["evidence"].str.cat()
