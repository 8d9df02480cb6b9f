"""Checks of arguments. Each error names the argument as the caller spelled it."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


def number(name: str, value: Any, *, positive: bool = False, most: float = math.inf) -> float:
    """A finite number that is not negative."""
    if isinstance(value, Real) and math.isfinite(value):
        result = float(value)
        if (result > 0 if positive else result >= 0) and result <= most:
            return result
    least = "above 0" if positive else "of at least 0"
    limit = f" and at most {most:g}" if most < math.inf else ""
    raise ValueError(f"{name} must be a finite number {least}{limit}, not {value!r}")


def numbers(name: str, values: Any, *, positive: bool = False) -> list[float]:
    cells = np.asarray(values, dtype=object).ravel()
    if cells.size == 0:
        raise ValueError(f"{name} is empty")
    return [number(name, value, positive=positive) for value in cells]


def integer(name: str, value: Any, least: int = 0, most: int = 2**63 - 1) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        limit = f" and at most {most}" if most < 2**31 else ""
        raise ValueError(f"{name} must be a whole number of at least {least}{limit}, not {value!r}")
    return int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def choice(name: str, value: Any, choices: Collection[Any]) -> int:
    """The value's place among those that are supported."""
    for place, supported in enumerate(choices):
        if np.ndim(value) == 0 and value == supported:
            return place
    listed = ", ".join(map(repr, choices))
    raise ValueError(f"{name}={value!r} is not supported: phirisk takes {listed}")
