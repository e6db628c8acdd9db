"""The words that tables and plugins share. Each value is what a table holds.

Op categories and idle causes stay open: a plugin may give others.
"""

from enum import StrEnum


class Category(StrEnum):
    """The op categories that code reasons about. kernel_library's README lists them all."""

    GEMM = "GEMM"
    GROUPED_GEMM = "GroupedGEMM"
    CONV = "CONV"
    SDPA = "SDPA"
    MOE = "MoE"
    ELEMENTWISE = "elementwise"
    REDUCE = "reduce"
    SOFTMAX = "softmax"
    COPY = "copy"
    FILL = "fill"
    OPTIMIZER = "multi_tensor_apply"
    COMMUNICATION = "communication"
    MIXED = "mixed"
    OTHER = "other"

    def covers(self, category: str) -> bool:
        """Whether a category is this one, or a kind of it such as `CONV_bwd`."""
        return category == self or category.startswith(f"{self}_")


class Bound(StrEnum):
    """What limits a run or an op. Released tables spell it in three ways, all of them here."""

    HOST = "host-bound"
    COMPUTE = "compute-bound"
    MEMORY = "memory-bound"
    COMMUNICATION = "communication-bound"
    COPY = "copy-bound"
    UNCLEAR = "unclear"

    @property
    def limit(self) -> str:
        """`compute`, as in `findings`."""
        return self.name.lower()

    @property
    def in_roofline(self) -> str:
        """`COMPUTE_BOUND`, as in AMD TraceLens's roofline tables."""
        return f"{self.name}_BOUND"

    @classmethod
    def of_roofline(cls, spelling: object) -> "Bound | None":
        return next((bound for bound in cls if bound.in_roofline == spelling), None)


class IdleCause(StrEnum):
    HOST_OVERHEAD = "host_overhead"
    DATA_LOADING = "data_loading"
    DRIVER_CALL = "driver_call"
    BLOCKING_SYNC = "blocking_sync"
    ALLOCATION = "allocation"
    COMPILATION = "compilation"
    STREAM_WAIT = "stream_wait"
    LAUNCH_LATENCY = "launch_latency"
    UNKNOWN = "unknown"
    GARBAGE_COLLECTION = "garbage_collection"
    CHECKPOINT = "checkpoint"
    STALL = "stall"
    HOST_CODE = "host_code"


class StallKind(StrEnum):
    START_UP = "start_up"
    SLOW_STEP = "slow_step"
    COMPILATION = "compilation"
    AUTOTUNING = "autotuning"
    ALLOCATION = "allocation"
    CHECKPOINT = "checkpoint"
    GARBAGE_COLLECTION = "garbage_collection"
    DATA_LOADING = "data_loading"
    LONG_CALL = "long_call"
    UNRECORDED_WAIT = "unrecorded_wait"
    PEER_WAIT = "peer_wait"
    PROFILER = "profiler"
    QUEUED_WORK = "queued_work"
    EMPTY_QUEUE = "empty_queue"
    WARM_UP = "warm_up"
    OUTSIDE_STEPS = "outside_steps"
    CUT_OFF = "cut_off"
    LOST_RECORDS = "lost_records"


class Recurrence(StrEnum):
    ONE_OFF = "one_off"
    RECURS = "recurs"
    MAY_RECUR = "may_recur"


class CopyDirection(StrEnum):
    HOST_TO_DEVICE = "host_to_device"
    DEVICE_TO_HOST = "device_to_host"
    BETWEEN_DEVICES = "between_devices"


class Phase(StrEnum):
    """What a server's step does."""

    PREFILL = "prefill"
    MIXED = "mixed"
    DECODE = "decode"
    DIFFUSION = "diffusion"
    UNKNOWN = "unknown"
