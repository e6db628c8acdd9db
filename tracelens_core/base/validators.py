"""Checks of what plugins declare. A bad value fails where it is made, under its plugin's name."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from attrs.validators import instance_of, is_callable, optional

function: Any = is_callable()
mapping: Any = instance_of((Mapping,))
number: Any = instance_of((Real,))
number_or_none: Any = optional(number)
text_or_none: Any = optional(instance_of(str))
