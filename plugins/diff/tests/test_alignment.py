import itertools

import numpy as np
import pytest
from diff_examples import column, compared, groups, program, replay
from hypothesis import given, settings, strategies as st

from tracelens_diff.matching import match

MM, RELU, ADD = ("aten::mm", "gemm_a"), ("aten::relu", "map_relu"), ("aten::add", "map_add")


def test_swapped_calls_pair_by_name():
    report = compared(program(MM, RELU), program(RELU, MM))
    assert groups(report) == ["gemm_a / gemm_a", "map_relu / map_relu"]


def test_line_numbers_paths_and_addresses_do_not_matter():
    before = program(("/a/model.py(10): forward", ("<method at 0x7f01>", MM)))
    after = program(("/b/model.py(14): forward", ("<method at 0x55aa>", ("aten::mm", "gemm_b"))))
    assert compared(before, after, tables=["merged_tree"])["merged_tree"]["line"].tolist() == [
        "└── combined: /a/model.py(10): forward | /b/model.py(14): forward",
        "    └── combined: <method at 0x7f01> | <method at 0x55aa>",
        "        └── aten::mm",
        "            ├── >> trace1: gemm_a",
        "            └── << trace2: gemm_b",
    ]


def test_wrappers_of_any_depth_are_seen_through():
    wrapped = program(("a.py(1): f", ("b.py(2): g", ("aten::mm", "gemm_b")), ("c.py(3): h", RELU)))
    stats = compared(program(MM, RELU), wrapped)["diff_stats"]
    assert stats["lowest_common_ancestor_name"].tolist() == ["aten::mm"] * 2 + ["aten::relu"] * 2


def test_repeated_names_are_settled_by_their_descendants():
    before = program(("block", MM), ("block", RELU), ("block", ADD))
    after = program(("block", ("aten::relu", "map_other")))
    assert groups(compared(before, after)) == ["gemm_a / ", "map_relu / map_other", "map_add / "]


def test_fused_against_unfused_is_one_group_with_its_time_apportioned():
    unfused = [
        ("aten::bmm", "gemm_q=60"),
        ("aten::softmax", "norm_s=20"),
        ("aten::bmm", "gemm_v=20"),
    ]
    before = program(("nn.Module: Attention_0", *unfused), RELU)
    after = program(("nn.Module: Attention_0", ("aten::flash", "flash_f=50")), RELU)
    report = compared(before, after)
    assert groups(report) == ["gemm_q norm_s gemm_v / flash_f", "map_relu / map_relu"]
    assert report["diff_stats"]["busy_time"].tolist() == [100, 100, 100, 50, 10, 10]
    ops = report["diff_ops"]
    assert column(ops, "name", "candidate_us") == {
        "aten::bmm": 40,
        "aten::softmax": 10,
        "aten::relu": 10,
    }
    assert ops.iloc[0][["baseline_count", "candidate_count", "candidate_ops"]].tolist() == [
        *(2, 1, ["aten::flash"])
    ]


def test_added_and_removed_work_has_rows_of_its_own():
    ops = compared(program(ADD, MM), program(MM, RELU))["diff_ops"]
    assert column(ops, "name", "delta_us") == {"aten::relu": 10, "aten::add": -10, "aten::mm": 0}


def test_every_repeat_of_a_layer_gets_groups_of_its_own():
    before = program(*[("layer", MM, RELU)] * 3)
    after = program(*[("layer", ("aten::mm", "gemm_b", "gemm_c"), RELU)] * 3)
    report = compared(before, after, tables=["diff_stats*", "cpu_op_map"], all_steps=True)
    assert groups(report) == ["gemm_a / gemm_b gemm_c", "map_relu / map_relu"] * 3
    summary = report["diff_stats_unique_args_summary"]
    assert summary["operation_count"].tolist() == [3] * 5
    assert report["cpu_op_map"]["kernels"].tolist()[:2] == [["gemm_a"], ["gemm_b", "gemm_c"]]


NODES = st.recursive(
    st.sampled_from(["gemm_a", "gemm_b", "map_c"]),
    lambda inner: st.tuples(st.sampled_from("fgh"), st.lists(inner, min_size=1, max_size=3)).map(
        lambda node: (node[0], *node[1])
    ),
    max_leaves=6,
)


@given(st.lists(NODES, min_size=1, max_size=4), st.lists(NODES, min_size=1, max_size=4))
@settings(derandomize=True, deadline=None, database=None, max_examples=15)
def test_every_kernel_is_counted_once(before, after):
    report = compared(program(*before), program(*after), tables=["diff_ops", "merged_tree"])
    for side, nodes in (("baseline_us", before), ("candidate_us", after)):
        time = 10 * str(nodes).count("_")
        tree = report["merged_tree"]
        assert report["diff_ops"][side].sum() == pytest.approx(time)
        assert tree[side][tree["line"].str.contains("_")].sum() == time


@pytest.mark.parametrize("launched", [True, False])
def test_replays_align_by_layer_and_category(launched):
    before = ["map_embed", *["norm_a", "gemm_qkv", "flash_a", "gemm_out", "map_add"] * 4]
    after = ["norm_b", "Memset", "gemm_x", "flash_b", "gemm_fused"] * 4
    report = compared(
        replay(before, launched), replay(after, launched), tables=["diff_stats", "comparison"]
    )
    layer = ["gemm_qkv / Memset gemm_x", "flash_a / flash_b", "gemm_out map_add / gemm_fused"]
    expected = ["map_embed norm_a / norm_b", *layer, *["norm_a / norm_b", *layer] * 3]
    assert groups(report) == expected
    assert report["diff_runs"]["depth"][1] == "kernel sequence"
    counts = column(report["comparison"], "semantic_block", "candidate_kernel_count")
    assert counts["layer_002:attention"] == 4
    assert sum(counts.values()) == 20


def test_equal_kernels_without_launches_pair_one_to_one():
    run = replay(["Memset", "gemm_a", "Memset"], launched=False)
    assert groups(compared(run, run)) == ["Memset / Memset", "gemm_a / gemm_a", "Memset / Memset"]


def test_unfused_attention_in_a_replay_is_one_group():
    before = replay(["norm_a", "gemm_q", "map_softmax", "gemm_v", "norm_b"])
    after = replay(["norm_a", "flash_f", "norm_b"])
    assert groups(compared(before, after))[1] == "gemm_q map_softmax gemm_v / flash_f"


def test_a_doubtful_pair_among_leftovers_separates_nothing():
    before = replay(["norm_a", "gemm_one", "map_bias", "gemm_two", "norm_b"])
    after = replay(["norm_a", "new_one", "map_scale", "new_two", "norm_b"])
    assert (
        groups(compared(before, after))[1]
        == "gemm_one map_bias gemm_two / new_one map_scale new_two"
    )


def test_eager_ops_pair_with_a_replay_of_them():
    ops = compared(program(("aten::mm", "gemm_a=30"), RELU), replay(["gemm_b", "map_relu"]))[
        "diff_ops"
    ]
    assert column(ops, "name", "delta_us") == {"aten::mm": -20, "aten::relu": 0}


def equal(a, b):
    return lambda i, j: np.equal.outer(a[i], b[j]).astype(int)


@given(*[st.lists(st.integers(0, 2), max_size=7)] * 2)
@settings(derandomize=True, deadline=None, database=None, max_examples=60)
def test_matching_finds_a_longest_common_subsequence(a, b):
    def subsequences(items):
        return {c for n in range(len(items) + 1) for c in itertools.combinations(items, n)}

    longest = max(map(len, subsequences(a) & subsequences(b)))
    a, b = np.array(a), np.array(b)
    i, j = match(a, b, equal(a, b))
    assert len(i) == longest
    assert (a[i] == b[j]).all() and (np.diff(i) > 0).all() and (np.diff(j) > 0).all()


def test_long_sequences_are_matched_across_windows():
    a = np.arange(7000)
    b = a[a % 7 != 3]
    i, j = match(a, b, equal(a, b))
    assert i.tolist() == b.tolist() and j.tolist() == list(range(len(b)))
