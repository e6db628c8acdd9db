"""The plugin's diagnostics."""

from tracelens_core.base.diagnostics import Code

CONTROL_FLOW = Code(
    "control_flow", "info", "Control-flow ops, which only enclose other work, were left out."
)
UNKNOWN_PLANES = Code(
    "unknown_planes",
    "info",
    "Planes of the profile that are neither host nor device were left out.",
)
MISSING_HLO = Code(
    "missing_hlo",
    "info",
    "Some kernels name no single instruction in the profile's HLO, and have no shapes.",
    "If graphs hide them, set XLA_FLAGS=--xla_gpu_enable_command_buffer= (empty).",
)
PROFILER_MESSAGE = Code(
    "profiler_message", "warning", "The profiler recorded an error or a warning."
)
NO_HOST_PLANE = Code(
    "no_host_plane",
    "warning",
    "The profile has no host events: the file is cut short, or they were turned off.",
)
CPU_AS_DEVICE = Code(
    "cpu_as_device", "info", "XLA ran on the CPU, so its work there counts as GPU time."
)
CORRUPT_HLO = Code(
    "corrupt_hlo",
    "warning",
    "The HLO of some programs is corrupt, so their ops have no shapes.",
    "Copy the file again.",
)
UNREADABLE_INSTRUCTIONS = Code(
    "unreadable_instructions",
    "warning",
    "Some HLO instructions could not be understood, so their ops have no shapes.",
)
ASSUMED_REPLICA_GROUPS = Code(
    "assumed_replica_groups",
    "info",
    "Collectives involve devices that this file does not show, and it does not say which of "
    "them its own are. Their local numbers were used: sizes hold, but the members may not.",
)
