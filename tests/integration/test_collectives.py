"""The collectives plugin on real PyTorch traces."""

import gzip
import json

import pandas as pd
import pytest

PLUGINS = ("pytorch", "collectives")


@pytest.fixture
def wild(run_pipeline, corpus):
    tables = "nccl_*,straggler_summary,unmatched_collectives"
    return lambda name: run_pipeline(corpus / "wild" / name, plugins=PLUGINS, tables=tables)


def durations_by_rank(folder):
    """The NCCL kernels of each file in time order, read without tracelens."""
    found = {}
    for path in folder.glob("*.json.gz"):
        document = json.loads(gzip.decompress(path.read_bytes()))
        kernels = [e for e in document["traceEvents"] if e.get("cat") == "kernel"]
        found[document["distributedInfo"]["rank"]] = [
            e["dur"] for e in sorted(kernels, key=lambda e: e["ts"]) if "nccl" in e["name"]
        ]
    return found


def test_megatron(wild, corpus):
    report = wild("megatron-tp2")
    durations = durations_by_rank(corpus / "wild/megatron-tp2")
    table = report["nccl_implicit_sync"]
    assert table["Collective name"].tolist() == ["allreduce"] * 13
    assert table["comm_latency"].tolist() == pytest.approx(list(map(min, *durations.values())))
    summary = report["straggler_summary"]
    assert summary[["rank", "is_straggler"]].to_numpy().tolist() == [[0, True], [1, False]]
    # They end together, so the difference in duration is the wait.
    waited = sum(durations[1]) - sum(durations[0])
    assert summary["total_wait_time_us"][1] == pytest.approx(waited, abs=20)


def test_torchrec_lacks_one_collective_and_shifts_no_other(wild, corpus):
    report = wild("torchrec-4rank")
    summary = report["straggler_summary"]
    assert summary["rank"][summary["is_straggler"]].tolist() == [2]
    assert summary["cause"][0] == "idle"
    unmatched = report["unmatched_collectives"]
    assert unmatched[["collective_id", "missing_ranks"]].to_numpy().tolist() == [["0", [2]]]
    table = report["nccl_implicit_sync"]
    durations = durations_by_rank(corpus / "wild/torchrec-4rank")
    assert table["rank_0_dur"].tolist() == durations[0]
    assert table["rank_2_dur"].tolist()[1:] == durations[2]
    assert table["skew in end time"].max() < 120  # the nearest two are 290 µs apart


def test_dlrm_has_all_its_ranks(wild):
    report = wild("dlrm-8rank")
    assert sorted(report["straggler_summary"]["rank"]) == list(range(8))
    assert report["nccl_implicit_sync"]["ranks_present"].tolist() == [8] * 8


def test_a_trace_that_holds_only_a_sample_of_its_events(run_pipeline, corpus):
    folder = corpus / "hta/trace_filter"
    report = run_pipeline(folder, plugins=PLUGINS, tables="nccl_*,unmatched_*")
    # Of ten kernels on each rank, five end within 1 ms of one on the other.
    table = report["nccl_implicit_sync"]
    assert table["rank_0_dur"].tolist() == [11727, 42496, 36158, 63644]
    assert table["rank_1_dur"].tolist() == [8370, 42744, 13838, 62163]
    # The fifth is an all_to_all to which the ranks give 400 and 324 MiB.
    uneven = report["nccl_all2allv"][["rank_0_dur", "rank_1_dur", "size_imbalance"]]
    assert uneven.to_numpy().tolist() == [[62783, 57924, 400 / 362]]
    assert len(report["unmatched_collectives"]) == 10


def test_a_front_end_process_is_skipped_with_a_note(wild):
    notes = wild("vllm-gb10")["diagnostics"].set_index("code")["message"]
    assert "async_llm" in notes["not_a_rank"]


def test_coll_analysis_is_amd_tracelens_with_the_kernels_that_it_drops(run_pipeline, corpus):
    folder = corpus / "amd-tracelens/mi300"
    table = run_pipeline(folder / "resnet_act_checkpoint.json.gz", plugins=PLUGINS)["coll_analysis"]
    golden = pd.read_csv(
        folder / "resnet_act_checkpoint_recompute_perf_report_csvs/coll_analysis.csv",
        dtype={"Process Group Name": str},
    )
    assert list(table.columns[: len(golden.columns)]) == list(golden.columns)
    named = table["Collective name"].notna()
    for column in golden:
        assert table[column][named].tolist() == pytest.approx(golden[column].tolist())
    assert table["operation_count"][~named].tolist() == [5]


def test_a_rank_that_is_late_for_no_recorded_reason_is_still_pointed_to(corpus, run_cli):
    """By the kernels' starts in the two files, rank 0 is the later in all 13 all-reduces."""
    screen = " ".join(run_cli("run", corpus / "wild/megatron-tp2").out.split())
    assert "Rank 0 arrives last in" in screen
