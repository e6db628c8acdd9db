"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

GENESIS_STEADY_STATE = Code(
    "genesis_steady_state",
    "info",
    "Every table covers a Genesis run's steady state, without its start-up.",
    "Add --genesis-whole-run to keep the start-up.",
)
