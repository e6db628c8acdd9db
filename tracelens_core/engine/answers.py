"""Checking that what a plugin gives is of the type that was asked for."""

import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple, Self, TypeVar

T = TypeVar("T")


def expect(value: T, kind: Any) -> T:
    if not isinstance(value, Real if kind is float else kind):
        wanted = " or ".join(one.__name__ for one in typing.get_args(kind) or [kind])
        raise TypeError(f"it gave a {type(value).__name__} where a {wanted} belongs")
    return value


class Returns(NamedTuple):
    """What a hook's spec says that it returns: one of `kind`, or any number of them."""

    kind: Any
    many: bool

    @classmethod
    def of(cls, spec: Callable[..., object]) -> Self:
        """A type that the spec's module imports only for type checkers allows anything."""
        probe = types.SimpleNamespace(
            __annotations__={"return": inspect.get_annotations(spec).get("return", object)}
        )
        try:
            hint = typing.get_type_hints(probe, vars(sys.modules[spec.__module__]))["return"]
        except NameError:
            return cls(object, False)
        origin = typing.get_origin(hint)
        if many := inspect.isclass(origin) and issubclass(list, origin):
            (hint,) = typing.get_args(hint)
        is_union = typing.get_origin(hint) in (types.UnionType, typing.Union)
        kinds = (
            [one for one in typing.get_args(hint) if one is not type(None)] if is_union else [hint]
        )
        if not all(inspect.isclass(one) and one is not Any for one in kinds):
            return cls(object, many)
        return cls(kinds[0] if len(kinds) == 1 else hint, many)

    def checked(self, answer: Any) -> Any:
        if answer is None:
            return None
        if not self.many:
            return expect(answer, self.kind)
        if isinstance(answer, str | Mapping) or not isinstance(answer, Iterable):
            raise TypeError(f"it gave one {type(answer).__name__}, and must yield or return a list")
        return [expect(item, self.kind) for item in answer]
