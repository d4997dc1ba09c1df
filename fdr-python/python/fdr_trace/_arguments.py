"""The types of the arguments, and their conversion to plain numbers and lists."""

import math
import operator
from collections.abc import Iterable
from datetime import timedelta
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias

from . import _native

Time: TypeAlias = str | int | timedelta
"""Text such as `"120ms"`, a number of nanoseconds, or a `timedelta`."""
Functions: TypeAlias = str | int | Iterable[str | int]
"""Names or ids."""
Threads: TypeAlias = int | Iterable[int]


def whole(name: str, value: object, least: int = 0, bits: int = 64) -> int:
    """The argument `name` as an unsigned integer."""
    if isinstance(value, SupportsIndex) and least <= (number := operator.index(value)) < 1 << bits:
        return number
    raise ValueError(f"{name} has to be a whole number from {least} to 2**{bits} - 1, not {value!r}")


def fraction(name: str, value: float) -> float:
    if not isinstance(value, SupportsFloat) or not 0 <= value < math.inf:
        raise ValueError(f"{name} has to be a fraction of 0 or more, as 0.1 is for 10%, not {value!r}")
    return value


def nanoseconds(name: str, value: Time | None) -> int | None:
    if isinstance(value, str):
        return _native.parse_time(name, value)
    if isinstance(value, timedelta):
        value = value // timedelta(microseconds=1) * 1000
    return None if value is None else whole(name, value)


def several(value: Functions | None) -> list[Any] | None:
    if value is None:
        return None
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [value]


def tids(thread: Threads | None) -> list[int] | None:
    listed = several(thread)
    return None if listed is None else [whole("thread", tid, bits=32) for tid in listed]


def one_name(function: str | int | None) -> str | None:
    if not isinstance(function, str | SupportsIndex | None):
        raise ValueError(f"function has to be one name or id, not {function!r}")  # noqa: TRY004 (as documented)
    return None if function is None else str(function)


def names(function: Functions | None) -> list[str] | None:
    listed = several(function)
    return None if listed is None else [str(name) for name in listed]
