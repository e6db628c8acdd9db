"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

REPLAY_PASSED_OVER = Code(
    "replay_passed_over", "info", "Some ops cannot be replayed, and were not exported."
)
