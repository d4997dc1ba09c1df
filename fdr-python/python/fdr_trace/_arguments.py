"""Turns arguments into the flags of the commands, which do the checking."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any, SupportsIndex, TypeAlias

Time: TypeAlias = str | int | timedelta
"""Text such as `"120ms"`, a number of nanoseconds, or a `timedelta`."""
Functions: TypeAlias = str | int | Iterable[str | int]
"""Names or ids."""
Threads: TypeAlias = int | Iterable[int]


def flags(**values: object) -> list[str]:
    """`--name=value` for each value, or each item of a list. `True` is a switch."""
    words = []
    for name, value in values.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        for item in value if isinstance(value, list) else [value]:
            if item is not None and item is not False:
                words.append(flag if item is True else f"{flag}={item}")
    return words


def time(value: Time | None) -> str | None:
    if isinstance(value, timedelta):
        return f"{value // timedelta(microseconds=1)}us"
    return f"{value}ns" if isinstance(value, SupportsIndex) else None if value is None else str(value)


def several(value: Functions | None) -> list[Any] | None:
    if value is None:
        return None
    if isinstance(value, Iterable) and not isinstance(value, str):
        return list(value)
    return [value]
