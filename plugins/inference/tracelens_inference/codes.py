"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

UNREADABLE_CAPTURE_INDEX = Code(
    "unreadable_capture_index", "info", "The list of graph captures could not be read."
)
UNREADABLE_CAPTURE = Code(
    "unreadable_capture", "warning", "A graph capture could not be read, and was skipped."
)
UNKNOWN_STEP_ANNOTATIONS = Code(
    "unknown_step_annotations",
    "warning",
    "Steps are named in a form that is not known, so their phase and size are blank.",
)
KERNELS_NOT_PAIRED = Code(
    "kernels_not_paired",
    "warning",
    "Replayed kernels fit more than one call of their capture, and were left without ops.",
)
REPLAYS_PAIRED_UNCHECKED = Code(
    "replays_paired_unchecked",
    "info",
    "Replays were paired with their captures by order, with no kernel names to check it.",
)
REPLAYS_MERGED = Code("replays_merged", "info", "Replays got their ops from captures.")
REPLAYS_NOT_MERGED = Code(
    "replays_not_merged",
    "warning",
    "Graph replays could not be paired with a capture, and have no ops.",
    "Use the captures of the same run and rank.",
)
DAMAGED_CAPTURE = Code(
    "damaged_capture", "warning", "A graph capture is damaged, so some ops may be missing."
)
ASSUMED_TOPK = Code(
    "assumed_topk", "info", "The number of experts per token is not recorded, and was assumed."
)
STEADY_STATE = Code(
    "steady_state",
    "info",
    "--steady-state narrowed the trace to a window of steps.",
    "--steady-steps sets how many.",
)
NO_STEADY_STATE = Code(
    "no_steady_state",
    "warning",
    "No steps at a server's full load were found.",
    "Profile more steps, once the server is at full load.",
)
