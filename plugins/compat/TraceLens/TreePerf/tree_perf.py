"""TreePerfAnalyzer."""

import json
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tracelens_compat.columns import with_known_threads
from tracelens_compat.event_dicts import ARGUMENTS, Event
from tracelens_compat.event_tree import MODULE, EventTree
from tracelens_compat.outputs import read
from tracelens_compat.reports.pytorch import pipeline_for
from tracelens_core import (
    Arch,
    InputError,
    Pipeline,
    Report,
    Role,
    argument_columns,
    print_warnings,
)
from tracelens_core.arrays import gather, objects
from tracelens_core.base.scratch import scratch_folder

from TraceLens._missing import Partial, advice, missing
from TraceLens._trees import Tree, gpu_timeline
from TraceLens.PerfModel._bundled import bundled_models
from TraceLens.TreePerf import _summaries
from TraceLens.TreePerf._metrics import Measurer, busy_us, kernel_details
from TraceLens.TreePerf._summaries import DIRECT, SUBTREE, THREAD

__getattr__ = missing(__name__)


class TreePerfAnalyzer(Partial):
    def __init__(
        self,
        tree: EventTree,
        add_python_func: bool | None = None,
        arch: Mapping[str, Any] | None = None,
        python_path: str | None = None,
    ) -> None:
        if add_python_func is not None and "events" not in vars(tree):
            tree.add_python_func = add_python_func
        self.tree, self.arch, self.python_path = tree, arch, python_path
        self._arch = _arch_of(arch) if arch else None

    @classmethod
    def from_file(
        cls,
        profile_filepath: str | PathLike[str],
        capture_trace_filepath: str | PathLike[str] | None = None,
        jax: bool = False,
        enable_pseudo_ops: bool = False,
        tree_postprocess_extension: Callable[[EventTree], object] | None = None,
        *,
        add_python_func: bool = False,
        arch: Mapping[str, Any] | None = None,
        python_path: str | None = None,
        include_unlinked_kernels: bool = False,
        detect_recompute: bool = False,
    ) -> Self:
        if jax:
            raise InputError(advice("JaxTreePerfAnalyzer (jax=True)"))
        if (path := Path(profile_filepath).expanduser()).is_dir():
            raise InputError(f"{path}: this is a folder. Give one rank's trace.")
        pipeline = pipeline_for(
            linked_only=not include_unlinked_kernels,
            pseudo_ops=enable_pseudo_ops,
            capture_folder=capture_trace_filepath,
            group_by=["is_recompute"] * detect_recompute,
        )
        report = read(pipeline, path)
        print_warnings(report)
        tree = Tree(report, add_python_func or detect_recompute)
        if tree_postprocess_extension:
            tree_postprocess_extension(tree)
        return cls(tree, None, arch, python_path)

    @cached_property
    def op_to_perf_model_class_map(self) -> dict[str, Any]:
        return dict(bundled_models())

    def get_df_gpu_timeline(self, micro_idle_thresh_us: float | None = None) -> pd.DataFrame:
        return gpu_timeline(self.tree.report(), micro_idle_thresh_us)

    def get_df_kernel_launchers(
        self,
        id_cols: bool = False,
        include_kernel_details: bool = False,
        include_call_stack: bool = False,
    ) -> pd.DataFrame:
        report = self.tree.report()
        trace, calls = report.trace, report.work.owners
        frame, call = calls.frame, calls.events["call"].to_numpy()
        rows, count = frame["row"].to_numpy(), np.bincount(call, minlength=len(frame))
        table = frame[["name", "op category"]].assign(
            **{"UID": frame["uid"], DIRECT: frame["time_us"]},
            **{SUBTREE: calls._subtree_us()},
            direct_kernel_count=count,
            **argument_columns(trace, frame["signature"].to_numpy()),
            **{column: frame[column] for column in (*THREAD, *report.work.group_labels)},
        )
        if id_cols:
            events = [self.tree.get_UID2event(uid) for uid in table["UID"]]
            table["pid"], table["tid"] = ([e.get(key) for e in events] for key in ("pid", "tid"))
            table["external_id"] = [event.get("args", {}).get("External id") for event in events]
        if include_kernel_details:
            by_call = calls.events.index[np.lexsort((calls.events["start"], call))]
            details, ends = kernel_details(trace, by_call.tolist()), np.cumsum(count).tolist()
            table["num_kernels"] = count
            table["kernel_details"] = objects(
                details[end - size : end] for size, end in zip(count.tolist(), ends, strict=True)
            )
        if include_call_stack:
            table["call_stack"] = stacks = _stacks(report, rows)
            modules = ([n for n in stack if n.startswith(MODULE)] for stack in stacks)
            table["parent_module"] = [found[0] if found else "NA" for found in modules]
        return with_known_threads(table)

    @staticmethod
    def get_df_kernel_launchers_summary(df_kernel_launchers: pd.DataFrame) -> pd.DataFrame:
        return _summaries.by_name(df_kernel_launchers)

    @staticmethod
    def get_df_kernel_launchers_summary_by_category(
        df_kernel_launchers: pd.DataFrame,
    ) -> pd.DataFrame:
        return _summaries.by_category(df_kernel_launchers)

    @staticmethod
    def get_df_kernel_launchers_unique_args(
        df_kernel_launchers: pd.DataFrame,
        event_name: str | None = None,
        agg_metrics: Sequence[str] = ("mean",),
        include_pct: bool = False,
    ) -> pd.DataFrame:
        return _summaries.by_arguments(df_kernel_launchers, event_name, agg_metrics, include_pct)

    @staticmethod
    def get_df_kernel_launchers_summary_by_shape(
        df_kernel_launchers: pd.DataFrame, name: str
    ) -> pd.DataFrame:
        return _summaries.by_shape(df_kernel_launchers, name)

    @property
    def _measurer(self) -> Measurer:
        return Measurer(self.tree, self.op_to_perf_model_class_map, self._arch, self.python_path)

    def compute_perf_metrics(
        self,
        event: Event,
        bwd: bool = False,
        non_data_mov: bool = False,
        perf_model_class: Any = None,
    ) -> Event:
        model = perf_model_class or self.op_to_perf_model_class_map.get(event["name"])
        return self._measurer.metrics(event, model, bwd, non_data_mov)

    def build_df_perf_metrics(
        self,
        events: Iterable[Event],
        bwd: bool = False,
        non_data_mov: bool = False,
        include_kernel_details: bool = False,
        include_args: bool = False,
        dict_name_to_perf_model: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """An event inside another of the list has no row, since its time is in that one's."""
        events, rows, skipped = list(events), [], Counter[str]()
        chosen, models = {event["UID"] for event in events}, dict_name_to_perf_model or {}
        for event in events:
            if any(above["UID"] in chosen for above in self.tree.ancestors(event)):
                continue
            try:
                found = self.compute_perf_metrics(
                    event, bwd, non_data_mov, models.get(event["name"])
                )
            except Exception as error:  # noqa: BLE001  (the user's own models; it is reported)
                skipped[f"{event['name']} ({error})"] += 1
                chosen.discard(event["UID"])
                continue
            row = {key: event.get(key) for key in ("cat", "name", "UID", "pid", "tid")} | found
            if include_args:
                row |= {key: event.get("args", {}).get(key) for key in ARGUMENTS}
            if include_kernel_details:
                row["kernel_details"] = kernel_details(*self._measurer.gpu_rows(event, bwd))
            rows.append(row)
        for what, count in skipped.items():
            warnings.warn(f"Skipped {count:,} of {what}", stacklevel=2)
        return pd.DataFrame(rows)

    @staticmethod
    def summarize_df_perf_metrics(
        df_perf_metrics: pd.DataFrame, agg_metrics: Sequence[str] = ("mean", "std")
    ) -> pd.DataFrame:
        return _summaries.by_params(df_perf_metrics, agg_metrics)

    def build_nn_module_latency_tree(self, root_nn_module: Event) -> None:
        """`GPU Time` is `forward_us` of the table `modules`, for one call of the module."""
        children = self.tree.get_nn_module_children(root_nn_module)
        trace, rows = self.tree.located(root_nn_module.get("gpu_events", ()))
        time = busy_us(trace, [row for row in rows if trace.role[row] != Role.COMMUNICATION])
        root_nn_module |= {"GPU Time": time, "nn_module_children": children}
        for child in map(self.tree.get_UID2event, children):
            self.build_nn_module_latency_tree(child)
            time -= child["GPU Time"]
        if children and round(time, 3) > 0:
            root_nn_module["Non-nn.Module GPU Time"] = time


def _arch_of(spec: Mapping[str, Any]) -> Arch | None:
    with scratch_folder() as folder:
        path = folder / "arch.json"
        path.write_text(json.dumps({"name": "arch", **spec}))
        return Pipeline(["archspecs"], arch=str(path)).arch


def _stacks(report: Report, rows: Any) -> Any:
    """For each row, its name and those above it, inside out."""
    stacks: list[list[str]] = [[] for _ in rows]
    while len(at := np.flatnonzero(rows >= 0)):
        for place, name in zip(at, report.trace.names[report.trace.name[rows[at]]], strict=True):
            stacks[place].append(name)
        rows = gather(report.tree.parent, rows)
    return objects(stacks)
