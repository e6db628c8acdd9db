"""Each check speaks when it should, with its count and share, and is otherwise silent."""

import pytest

HINTS = {"shapes": "Record shapes.", "stacks": "Record stacks.", "gpu": "Record the GPU."}


@pytest.fixture
def notes(builder, run_pipeline):
    def read(**fields):
        table = run_pipeline(builder.build(**fields))["diagnostics"]
        table = table[table["code"] != "steps_by_repetition"]
        return {row.code: (row.severity, row.count, row.time_pct) for row in table.itertuples()}

    return read


def add_steps(builder, lengths, barren=()):
    start = 0
    for number, length in enumerate(lengths):
        builder.step(number, start, length)
        for offset in (0, 2, 4):
            launch = builder.launch(start + offset)
            if number not in barren:
                builder.kernel("k", start + offset + 1, 1, launch=launch)
        start += length


def test_a_sound_trace_has_nothing_to_say(builder, notes):
    add_steps(builder, [100, 100, 100])
    assert notes() == {}


def test_lost_records(builder, notes):
    add_steps(builder, [100] * 4, barren=[2])
    assert notes() == {"lost_gpu_records": ("warning", 3, 25)}


def test_an_outlying_first_step_and_a_cut_last_one(builder, notes):
    add_steps(builder, [790, 100, 100, 10])
    assert notes() == {"slow_first_step": ("warning", 1, 79), "short_last_step": ("info", 1, 1)}


@pytest.mark.parametrize(("duration", "severity"), [(1, "info"), (30, "warning")])
def test_kernels_without_a_launch(builder, notes, duration, severity):
    builder.kernel("k", 0, duration)
    builder.call("op", 50, "k", 100 - duration)
    assert notes() == {"unlinked_gpu_events": (severity, 1, duration)}


def test_graph_replays(builder, notes):
    graph = builder.launch(0, name="hipGraphLaunch")
    builder.kernel("a", 1, 40, launch=graph)
    builder.kernel("b", 41, 40, launch=graph)
    builder.call("op", 90, "c", 20)
    assert notes() == {"graph_replays": ("warning", 1, 80)}


def test_clock_skew(builder, notes):
    builder.call("op", 20, "k", 10, kernel_start=5)
    builder.call("op", 40, "k", 30)
    assert notes() == {"clock_skew": ("warning", 1, 25)}


def test_a_kernel_that_covers_later_ones_is_clipped(builder, notes, run_pipeline):
    builder.call("suspect", 0, "k", 80)
    for start in (10, 20, 30, 40):
        builder.call("op", start, "k", 5)
    assert notes() == {"impossible_durations": ("warning", 1, pytest.approx(70))}
    times = run_pipeline(builder)["ops_summary"].set_index("name")["total_direct_kernel_time_sum"]
    assert times["suspect"] == 10


@pytest.mark.parametrize(
    ("durations", "clipped"),
    [
        ([500, 5, 5, 900, 5, 5, 5], 2),  # the second must not hide the first
        ([5, 5, 4_290_000, 5], 1),  # only one is left to outlast, but by seconds
    ],
)
def test_harder_impossible_durations(builder, notes, durations, clipped):
    for place, duration in enumerate(durations):
        builder.call("op", 10 * place, "k", duration)
    assert notes()["impossible_durations"][1] == clipped


def test_a_graphs_branches_may_overlap_but_not_outlast_the_next_replay(builder, notes):
    for start, first in ((0, 45), (50, 500), (100, 5)):
        graph = builder.launch(start, name="cudaGraphLaunch")
        for place, duration in enumerate([first, 5, 5, 5]):
            builder.kernel("k", start + 1 + 10 * place, duration, launch=graph)
    assert notes()["impossible_durations"][1] == 1


def test_an_event_far_from_the_host(builder, notes):
    builder.call("op", 0, "k", 4_290_000)
    assert notes() == {"far_gpu_events": ("warning", 1, 100)}


def test_records_are_missed_even_if_no_kernel_survives(builder, notes):
    add_steps(builder, [100], barren=[0])
    builder.kernel("copy", 50, 1, category="gpu_memcpy", launch=builder.launch(9, name="memcpy"))
    assert notes() == {"lost_gpu_records": ("warning", 3, 100)}


@pytest.mark.parametrize(
    ("host", "gpu", "expected"), [([20, 20, 20], 1000, 1000), ([9000, 50], 5, 9000)]
)
def test_the_step_time_follows_the_gpu_and_ignores_a_stub(
    builder, run_pipeline, host, gpu, expected
):
    for number, length in enumerate(host):
        start = sum(host[:number])
        builder.step(number, start, length)
        builder.call("op", start, "k", gpu, kernel_start=max(start, number * gpu) + 4)
    assert run_pipeline(builder)["summary"].set_index("metric")["value"]["step_us"] == expected


def test_slight_overlap_on_a_stream_is_kept(builder, notes):
    for start in range(0, 50, 10):
        builder.call("op", start, "k", 12)
    assert notes() == {}


def test_missing_shapes_and_stacks_only_where_the_format_can_record_them(builder, notes):
    builder.call("op", 0, "k", 5)
    assert notes() == {}
    assert notes(capture_hints=HINTS) == {
        "no_shapes": ("info", 1, 100),
        "no_stacks": ("info", 1, 100),
    }
    builder.frame("train.py(1): main", 0, 50)
    builder.call("op", 10, "k", 5, dims=[[1]])
    assert notes(capture_hints=HINTS) == {}


def test_a_few_launches_beside_a_whole_graph_are_no_lost_records(builder, notes):
    replay = builder.launch(0, name="cudaGraphLaunch")
    for number in range(10):
        builder.kernel("k", 10 + number, 1, launch=replay)
    for start in (2, 4, 6):
        builder.launch(start)
    assert set(notes()) == {"graph_replays"}
