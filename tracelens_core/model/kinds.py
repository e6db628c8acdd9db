"""What an event is, and what it is for. Cheap to import, so decoding workers may use it."""

from enum import IntEnum


class Kind(IntEnum):
    """Of host events with the same span, the lower kind encloses the higher."""

    STEP = 0  # a profiler step; its name ends in its number
    ANNOTATION = 1  # a named span that need not nest, and so stays outside the tree
    FRAME = 2  # a Python frame
    OP = 3  # a framework operator, or a marker range in formats that have no operators
    RUNTIME = 4  # a runtime or driver call, such as a launch
    KERNEL = 5
    MEMCPY = 6
    MEMSET = 7


class Role(IntEnum):
    """What a device event is for. Where events overlap, the lowest value claims the time."""

    COMPUTE = 0
    COMMUNICATION = 1
    COPY = 2
