"""Nesting, linking and the tree's numbering."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from seeded import seeded

from tracelens_core import Kind, Trace, analyse, arrange, prune
from tracelens_core.builtin import nesting
from tracelens_core.testing import TraceBuilder


def parents_by_name(report):
    trace, tree = report.trace, report.tree
    names = trace.names[trace.name]
    return {names[row]: names[up] if up >= 0 else None for row, up in enumerate(tree.parent)}


def nested(draw, start, end, depth):
    """Spans that nest properly, some sharing an edge with their parent or sibling."""
    spans, now = [], start
    while depth and end - now > 2 and len(spans) < 8 and draw(st.integers(0, 4)):
        begin = draw(st.integers(now, end - 2))
        now = draw(st.integers(begin + 1, end - (begin == start)))
        spans += [(begin, now), *nested(draw, begin, now, depth - 1)]
    return spans


@st.composite
def threads(draw):
    spans = [(thread, *span) for thread in (1, 2) for span in nested(draw, 0, 200, 4)]
    return draw(st.permutations(spans))


@seeded
@given(threads())
def test_the_parent_is_the_smallest_enclosing_event_in_any_file_order(spans):
    builder = TraceBuilder()
    for number, (thread, start, end) in enumerate(spans):
        builder.op(str(number), start, end - start, thread=thread)
    expected = {}
    for number, (thread, start, end) in enumerate(spans):
        around = [
            (e - s, str(other))
            for other, (t, s, e) in enumerate(spans)
            if other != number and t == thread and s <= start and end <= e
        ]
        expected[str(number)] = min(around, default=(0, None))[1]
    assert parents_by_name(analyse(builder.build(), plugins=["core"])) == expected


@st.composite
def forests(draw):
    size = draw(st.integers(1, 25))
    order = draw(st.permutations(range(size)))
    parent = [-1] * size
    for place in range(1, size):
        above = draw(st.integers(-1, place - 1))
        parent[order[place]] = order[above] if above >= 0 else -1
    return parent, draw(st.lists(st.booleans(), min_size=size, max_size=size))


def chain(parent, node):
    return [] if node < 0 else [node, *chain(parent, parent[node])]


def bare_trace(size):
    zeros = [0] * size
    return Trace(start=zeros, duration=zeros, kind=[Kind.OP] * size, name=zeros, names=["op"])


@seeded
@given(forests())
def test_subtrees_are_ranges_and_queries_match_walking_up(forest):
    parent, marked = forest
    trace, tree = arrange(bare_trace(len(parent)), np.array(parent))
    node = trace.uid.tolist()
    mask = np.array(marked)[node]
    nearest, holding = tree.nearest(mask), tree.holding(mask)
    for row, this in enumerate(node):
        below = {other for other in node if this in chain(parent, other)}
        assert set(node[row : tree.stop[row]]) == below
        assert [node[above] for above in tree.ancestors(row)] == chain(parent, this)[:0:-1]
        expected = next((above for above in chain(parent, this) if marked[above]), -1)
        assert [*node, -1][nearest[row]] == expected
        assert holding[row] == any(marked[other] for other in below)

    kept, pruned = prune(trace, tree, mask)
    node = kept.uid.tolist()
    for row, this in enumerate(node):
        expected = next((above for above in chain(parent, this)[1:] if marked[above]), -1)
        assert [*node, -1][pruned.parent[row]] == expected
        assert set(node[row : pruned.stop[row]]) == {n for n in node if this in chain(parent, n)}


def test_a_cycle_of_parents_is_refused():
    with pytest.raises(ValueError, match="cycle"):
        arrange(bare_trace(3), np.array([1, 2, 0]))


@pytest.mark.parametrize(
    ("add", "start", "duration", "parent", "overruns"),
    [
        ("op", 15, 6, "inner", 0),  # 1 µs too long is rounding
        ("op", 19.5, 10, "outer", 0),  # it barely overlaps, and is a sibling
        ("op", 15, 10, "outer", 1),  # an op goes to what really holds it
        ("frame", 15, 10, "inner", 1),  # a frame ends with its parent
        ("op", 20, 0, "outer", 0),
    ],
)
def test_events_that_stick_out(builder, run_pipeline, add, start, duration, parent, overruns):
    builder.op("outer", 0, 100)
    builder.op("inner", 10, 10)
    getattr(builder, add)("event", start, duration)
    report = run_pipeline(builder)
    assert parents_by_name(report)["event"] == parent
    notes = report["diagnostics"]
    assert notes["count"][notes["code"] == "overrunning_events"].sum() == overruns


def test_a_frame_that_ends_early_does_not_cost_an_op_its_launch(builder, run_pipeline):
    builder.frame("frame", 0, 15)
    builder.op("op", 10, 20)
    builder.kernel("kernel", 40, 5, launch=builder.launch(25))
    assert run_pipeline(builder)["ops_summary"]["name"].tolist() == ["op"]


def test_linking(builder, run_pipeline):
    graph = builder.launch(0, name="cudaGraphLaunch")
    builder.kernel("first", 10, 1, launch=graph)
    builder.kernel("second", 11, 1, launch=graph)
    builder.kernel("early", 12, 1, launch=builder.launch(50))
    builder.kernel("no id", 13, 1)
    builder.kernel("unknown id", 14, 1, launch=999)
    builder.annotation("note", 0, 100)
    assert parents_by_name(run_pipeline(builder)) == {
        "first": "cudaGraphLaunch",
        "second": "cudaGraphLaunch",
        "early": "cudaLaunchKernel",
        **dict.fromkeys(["no id", "unknown id", "note", "cudaGraphLaunch", "cudaLaunchKernel"]),
    }


def test_a_call_of_no_length_at_an_ops_end_is_the_ops(builder, run_pipeline):
    builder.op("op", 10, 2)
    builder.kernel("kernel", 20, 5, launch=builder.launch(12, 0))
    assert run_pipeline(builder)["ops_summary"]["name"].tolist() == ["op"]


def test_a_repeated_id_goes_to_the_last_call_before_the_event(builder, run_pipeline):
    builder.call("first", 0, "kernel", 5)
    builder.call("second", 20, "kernel", 7)
    table = run_pipeline(builder.build(correlation=[0, 1, 1] * 2))["ops_summary"]
    assert table.iloc[:, :2].to_numpy().tolist() == [["second", 7], ["first", 5]]


def test_a_tree_100_000_deep_is_ordinary(run_pipeline):
    depth = 100_000
    trace = Trace(
        start=[*range(depth), depth, depth],
        duration=[*(2 * (depth - n) + 10 for n in range(depth)), 1, 5000],
        kind=[Kind.OP, *[Kind.FRAME] * (depth - 1), Kind.RUNTIME, Kind.KERNEL],
        name=[0, *[1] * (depth + 1)],
        device=[-1] * (depth + 1) + [0],
        correlation=[0] * depth + [1, 1],
        names=["op", "other"],
    )
    report = run_pipeline(trace)
    assert len(report.tree.ancestors(depth + 1)) == depth + 1
    row = dict(report)["ops_summary"].iloc[0]
    assert (row["name"], row["total_subtree_kernel_time_sum"]) == ("op", 5)


def test_a_short_op_that_overlaps_its_sibling_keeps_its_launch(builder, run_pipeline):
    builder.op("first", 0, 10)
    builder.op("second", 9.8, 0.9)
    builder.kernel("kernel", 20, 5, launch=builder.launch(10.2, 0.3))
    assert run_pipeline(builder)["ops_summary"]["name"].tolist() == ["second"]


@pytest.mark.parametrize("seed", range(40))
def test_nesting_by_columns_agrees_with_one_event_at_a_time(seed, monkeypatch):
    random = np.random.default_rng(seed)
    spans = [(0, 10**6)]
    for low, high in spans:  # a sound tree, which then has some of its ends moved
        if len(spans) < 600:
            spans += np.sort(random.integers(low, high + 1, 6)).reshape(3, 2).tolist()
    tick = random.choice([1, 100, 1000])
    start, end = np.array(spans).T // tick * tick
    end = end + (random.random(len(end)) < seed / 400) * random.integers(-3, 6, len(end)) * 500
    trace = Trace(
        start=start,
        duration=(end - start).clip(0),
        kind=random.choice([Kind.FRAME, Kind.OP, Kind.RUNTIME], len(end)),
        name=np.zeros(len(end)),
        names=["event"],
    )
    by_columns = nesting.parents(trace)
    monkeypatch.setattr(nesting, "_FEW_ROWS", len(trace))
    assert by_columns.tolist() == nesting.parents(trace).tolist()
