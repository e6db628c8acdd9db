"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

ESTIMATED_CATEGORIES = Code(
    "estimated_categories",
    "info",
    "A report has no time_by_component, so its categories are estimated from op tables.",
)
STEPS_UNKNOWN = Code(
    "steps_unknown",
    "warning",
    "Whole recordings are compared, since one has no known steps.",
    "Check that they hold the same amount of work.",
)
NO_WINDOW = Code(
    "no_window",
    "info",
    "A report has no window, so the GPU spans are compared, first event to last.",
)
UNUSED_LIMIT = Code(
    "unused_limit", "warning", "A limit of the gate names no component of the runs."
)
INFLATED_KERNEL_TIMES = Code(
    "inflated_kernel_times",
    "warning",
    "AMD TraceLens's rocprof reports give kernel times 1,000 times too large. They are "
    "corrected here, except in the joined kernel_summary.",
)
STEPS_NOT_ALIGNED = Code(
    "steps_not_aligned",
    "info",
    "The runs have different numbers of steps, so ops were paired in the last ones only.",
)


OLD_REPORT = Code(
    "old_report",
    "info",
    "A saved report has no steady_by_component, so warm-up and stalls count, and the gate cannot "
    "check that the work is the same.",
    "Write it again with tracelens run.",
)
