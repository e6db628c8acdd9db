"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

CLIPPED_FRAMES = Code(
    "clipped_frames", "info", "Python frames that end long after their caller were clipped."
)
