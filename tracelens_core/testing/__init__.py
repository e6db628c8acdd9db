"""The test kit for plugin authors: a builder of traces, and fixtures that pytest finds by itself.

`builder` is a TraceBuilder. `run_pipeline(builder_or_path, plugins=[…], **options)` gives a Report.
`run_cli(*arguments)` runs a command in a temporary folder, and gives its `code`, `out` and `err`.
"""

from tracelens_core.testing.builder import TraceBuilder

__all__ = ["TraceBuilder"]
