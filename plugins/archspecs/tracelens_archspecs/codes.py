"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

UNKNOWN_ARCH = Code(
    "unknown_arch", "info", "No hardware spec fits the device, so there is no roofline."
)
