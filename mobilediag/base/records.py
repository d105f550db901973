"""Dataclasses that are quick to define, for the modules that every scan imports.

`dataclass` compiles each method of each class anew, which took an eighth of a small scan. These share all but
`__init__`. Their equality is slower, so a class that is a key in a hot loop should be a plain dataclass.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(field_specifiers=(field,))
def record(*, eq: bool = True, frozen: bool = False, **options: bool) -> Callable[[type[T]], type[T]]:
    """As `dataclass`, with the same options."""

    def define(cls: Any) -> Any:
        cls.__repr__ = _shown
        cls.__doc__ = cls.__doc__ or cls.__name__  # or `dataclass` would work out a signature for it
        if eq:
            cls.__eq__, cls.__hash__ = _equal, _hash if frozen else None
        return dataclass(repr=False, eq=False, frozen=frozen, **options)(cls)

    return define


def _compared(self: Any) -> tuple[object, ...]:
    return tuple(getattr(self, each.name) for each in fields(self) if each.compare)


def _equal(self: object, other: object) -> Any:
    return _compared(self) == _compared(other) if type(self) is type(other) else NotImplemented


def _hash(self: object) -> int:
    return hash(_compared(self))


def _shown(self: Any) -> str:
    values = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(values)})"
