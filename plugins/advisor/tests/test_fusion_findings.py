import pytest
from advisor_fakes import Stream, of_tier, scores

X = (64, 1024)
QUERY, KEYS, SCORES = (8, 128, 64), (8, 64, 128), (8, 128, 128)


@pytest.fixture
def advise(builder, run_pipeline):
    def run(*ops, time_us=200):
        stream = Stream(builder)
        for name, *dims in ops:
            stream.op(f"aten::{name}", time_us, *dims, roofline_us=time_us / 2)
        return run_pipeline(builder, plugins=stream.plugins())

    return run


def test_a_chain_saves_all_but_one_pass_and_leaves_the_compute_tier(advise):
    report = advise(("pow", X), ("mean", X), ("add", (64, 1)), ("mul", X, (64, 1)))
    (found,) = of_tier(report, "fusion")
    # Of 800 µs, the 100 of the largest roofline remain.
    assert (found["category"], found["impact_high"]) == ("elementwise_fusion", 87.5)
    assert "pow → mean → add → mul on (64,1024) bf16" in found["evidence"]
    assert not of_tier(report, "compute")


def test_attention_is_claimed_whole(advise):
    report = advise(
        ("bmm", QUERY, KEYS), ("mul", SCORES), ("_softmax", SCORES), ("bmm", SCORES, QUERY)
    )
    (found,) = report["findings"].to_dict("records")
    # With no hardware spec, the two products' time remains.
    assert (found["category"], scores(found)) == ("attention_fusion", (37.5, 43.75, 50))
    assert "scaled_dot_product_attention" in found["code"]


def test_an_activation_after_a_product_is_its_epilogue(advise):
    report = advise(("mm", (64, 32), (32, 1024)), ("relu", X))
    assert [(row["category"], row["impact_high"]) for row in of_tier(report, "fusion")] == [
        ("epilogue_fusion", 50)
    ]
    assert [(row["op"], row["impact_high"]) for row in of_tier(report, "compute")] == [
        ("aten::mm", 25)
    ]


@pytest.mark.parametrize(
    "ops",
    [
        pytest.param([("add", X, X)] * 4, id="a loop"),
        pytest.param([("add", X), ("mul", (7, 9))], id="unrelated sizes"),
        pytest.param([("add", X), ("mm", X, (1024, 8)), ("mul", X)], id="a product between"),
        pytest.param([("mm", (64, 32), (32, 1024)), ("copy_", X, X)], id="a copy after a product"),
        pytest.param(
            [("mm", X, (1024, 8)), ("_softmax", (64, 8)), ("mm", X, (1024, 16))], id="a router"
        ),
        pytest.param(
            [("mm", X, (1024, 8)), ("_log_softmax", (64, 8)), ("mm", (64, 8), (8, 1024))],
            id="a loss and its gradient",
        ),
    ],
)
def test_neighbours_that_cannot_fuse_are_left_alone(advise, ops):
    assert not of_tier(advise(*ops), "fusion")


def test_a_small_saving_is_left_to_the_compute_tier(advise):
    report = advise(("add", X), ("mul", X), time_us=40)
    assert report["findings"]["tier"].tolist() == ["compute"]


def test_a_chain_is_cut_at_fifteen_kernels(advise):
    (found,) = of_tier(advise(*[("add", X), ("mul", X), ("relu", X)] * 10), "fusion")
    assert "over 2 runs" in found["evidence"]
    assert found["impact_high"] == pytest.approx(100 * (6000 - 200) / 6000, abs=0.005)
