"""rocprofv3's Perfetto output. The event that begins a slice has all that is known of it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from tracelens_core import Source, markers
from tracelens_core.base.codes import UNKNOWN_CATEGORIES
from tracelens_rocprof.readers.perfetto import Slices, text_id
from tracelens_rocprof.recording import CALL, COPY, KERNEL, Gpu, Recording, agent_number, texts

_ANNOTATIONS = {
    "start": "begin_ns",
    "end": "end_ns",
    "duration": "delta_ns",
    "thread": "tid",
    "correlation": "corr_id",
    "stream": "stream_ID stream_id",
    "agent": "agent",
    "queue": "queue",
    "dispatch": "dispatch_id",
    # Only the product of the three sizes is written.
    "items_x": "grid_size",
    "block_x": "workgroup_size",
    "lds": "LDS_Block_Size group_segment_size",
    "scratch": "Scratch_Size private_segment_size",
    "vgprs": "VGPR_Count",
    "accum_vgprs": "Accum_VGPR_Count",
    "sgprs": "SGPR_Count",
    "source": "src_agent",
    "target": "dst_agent",
    "bytes": "copy_bytes",
}
_WANTED = {key.encode(): name for name, keys in _ANNOTATIONS.items() for key in keys.split()}
_COLUMNS = {"calls": (*CALL, "category"), "kernels": KERNEL, "copies": COPY}
_FRAMES = {
    b"kernel_dispatch": "kernels",
    b"memory_copy": "copies",
    **dict.fromkeys([b"hip_api", b"hsa_api", b"marker_api", b"rccl_api"], "calls"),
    **dict.fromkeys([b"rocdecode_api", b"rocjpeg_api"], "calls"),
}


def read(source: Source) -> Iterator[Recording]:
    slices = Slices(source, _WANTED)
    processes: dict[tuple[int, bytes], dict[str, list[pd.DataFrame]]] = defaultdict(dict)
    for batch in slices:
        # The three times check each other, which protobuf itself does not.
        duration = batch.pop("duration")
        batch["start"] = batch["start"].where(
            (duration < 0) | (duration == batch["end"] - batch["start"]), -1
        )
        frames = {slices.words.get(category): frame for category, frame in _FRAMES.items()}
        frame_of = batch["category"].map({n: f for n, f in frames.items() if n is not None})
        UNKNOWN_CATEGORIES.record(
            source.diagnostics,
            "Slices that are no kernels, copies, calls or markers were left out.",
            frame_of.isna().sum(),
        )
        groups: Any = batch.groupby([batch["writer"], frame_of])
        for (writer, frame), rows in groups:
            process = processes[slices.processes.get(writer, (-1, b""))]
            process.setdefault(frame, []).append(rows.filter([*_COLUMNS[frame], "name"]))
    words = [word.decode(errors="replace") for word in slices.words] + [""]
    for (pid, program), pieces in processes.items():
        found = Recording(pid, program.decode(errors="replace"))
        for frame in list(pieces):
            table = pd.concat(pieces.pop(frame), ignore_index=True)
            setattr(found, frame, _in_words(table, words, found))
        yield found


def _in_words(table: pd.DataFrame, words: list[str], recording: Recording) -> pd.DataFrame:
    table["name"] = texts(table["name"], lambda word: markers.without_ids(words[word]))
    if "category" in table:
        table["domain"] = texts(table.pop("category"), words.__getitem__)
    if "items_x" in table:
        table[["items_y", "items_z", "block_y", "block_z"]] = np.int8(1)
    for column in table.columns.intersection(["agent", "source", "target"]):
        spelt = {value: words[text_id(value)] for value in table[column].unique() if value < -1}
        table[column] = table[column].replace({v: agent_number(t) for v, t in spelt.items()})
        # With --agent-index type-relative, `GPU-0` is already the index.
        indexes = [agent_number(text) for text in spelt.values() if text.startswith("GPU")]
        recording.gpus = {**recording.gpus, **{index: Gpu(index) for index in indexes}}
    return table
