"""The plugin's settings."""

import attrs

from tracelens_core import option


@attrs.frozen
class SourceOptions:
    source_root: tuple[str, ...] = option(
        (), "Find each kernel's source under these folders, for kernel_sources.", metavar="DIR"
    )


# The table that the search fills.
NAME = "kernel_sources"
