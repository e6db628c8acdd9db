"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

SOURCES_UNREAD = Code(
    "sources_unread",
    "info",
    "Source files could not be read or parsed, and were not searched.",
    "Check their permissions, and that this Python is new enough for them.",
)
SOURCES_NOT_CACHED = Code(
    "sources_not_cached", "info", "The index of source files could not be saved."
)
SOURCES_IN_DOUBT = Code(
    "sources_in_doubt",
    "info",
    "Some kernels' sources are ambiguous or guessed; kernel_sources has the reasons.",
)
