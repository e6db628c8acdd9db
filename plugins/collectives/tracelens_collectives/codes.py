"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

UNKNOWN_SPLITS = Code(
    "unknown_splits",
    "warning",
    "Exchanges whose splits or ranks are not fully recorded are not in nccl_all2allv_heatmap.",
)
POINT_TO_POINT = Code(
    "point_to_point",
    "info",
    "Sends and receives have no partner in these traces, so all their time counts as transfer.",
)
NO_WIDE_COLUMNS = Code(
    "no_wide_columns",
    "info",
    "With so many ranks, the rank_* columns are left out of the collective tables.",
)
UNSURE_CLOCKS = Code(
    "unsure_clocks",
    "warning",
    "Some ranks' clock offsets are unsure, and so are their waits.",
    "See the table clock_offsets. If the clocks agree, use --no-align-clocks.",
)
CLOCKS_ALIGNED = Code(
    "clocks_aligned", "info", "The ranks' clocks disagreed, and were aligned by their collectives."
)
LOST_COLLECTIVES = Code(
    "lost_collectives",
    "warning",
    "Collectives within the recording have no match on some of their ranks.",
)
UNMATCHED_COLLECTIVES = Code(
    "unmatched_collectives",
    "info",
    "Collectives at the ends of the recording have no match on some of their ranks.",
)
