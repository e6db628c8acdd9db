"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

UNEXPLAINED_WAITS = Code(
    "unexplained_waits",
    "warning",
    "5% or more of the critical path waits for something that the trace does not show.",
    "Synchronise before recording starts, and let nothing else use the GPU.",
)
NO_SUCH_SPAN = Code(
    "no_such_span", "warning", "--critical-path-in names no step, annotation or op."
)
NO_ROOFLINES = Code(
    "no_rooflines", "info", "No op has a roofline, so what_if halves each category's time instead."
)
INFERRED_WAITS = Code(
    "inferred_waits",
    "warning",
    "Gains may be off: unrecorded waits were inferred from their timing.",
)
