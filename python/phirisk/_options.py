"""A phi_fit_options, filled in from checked Python arguments."""

from typing import Any

import numpy as np

from . import _checks
from ._arrays import Array
from ._binding import ffi, lib
from ._library import names_of

_PENALTY_KINDS = {"alpha": lib.PHI_PENALTY_ALPHA, "mu": lib.PHI_PENALTY_MU, "C": lib.PHI_PENALTY_C}


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


class Options:
    """Each setter takes the struct's field, the argument's name and its value. None keeps the
    library's default."""

    def __init__(self) -> None:
        self.struct = ffi.new("phi_fit_options *", lib.phi_fit_options_default())
        self.arguments: dict[str, str] = {}  # of each field, for the library's errors
        self._kept: dict[str, object] = {}

    def set(self, field: str, argument: str, value: Any) -> None:
        self.arguments[field] = argument
        if value is not None:
            setattr(self.struct, field, value)

    def number(self, field: str, argument: str, value: Any, **bounds: Any) -> None:
        checked = None if value is None else _checks.number(argument, value, **bounds)
        self.set(field, argument, checked)

    def integer(self, field: str, argument: str, value: Any, *bounds: int) -> None:
        self.set(
            field, argument, None if value is None else _checks.integer(argument, value, *bounds)
        )

    def flag(self, field: str, argument: str, value: Any) -> None:
        self.set(field, argument, _checks.flag(argument, value))

    def name(self, field: str, value: Any) -> None:
        """Set an enumeration by the command's name for a value."""
        place = None if value is None else _checks.choice(field, value, names_of(field))
        self.set(field, field, place)

    def pointer(self, field: str, argument: str, value: Any) -> None:
        self._kept[field] = value
        self.set(field, argument, value)

    def array(self, field: str, count_field: str, argument: str, values: list[float]) -> None:
        self.pointer(field, argument, ffi.new("double[]", values))
        setattr(self.struct, count_field, len(values))

    def penalty(self, kind: str, value: Any) -> None:
        """A fixed alpha, mu or C; or one for each output."""
        self.struct.penalty_kind = _PENALTY_KINDS[kind]
        values = _checks.numbers(kind, value, positive=kind == "C")
        self.set("penalty", kind, values[0])
        if len(values) > 1:
            self.array("penalties", "penalty_count", kind, values)

    def elastic_net(self, argument: str, *, l1: float, mu: float) -> None:
        """Both penalties, worked out from one argument."""
        self.struct.penalty_kind = lib.PHI_PENALTY_MU
        self.set("penalty", argument, mu)
        self.set("l1", argument, l1)

    def searchable(self, field: str, value: Any, **bounds: Any) -> None:
        """l1 or gamma: a number, "auto", or a list to choose from."""
        listed = np.ndim(value) > 0
        searched = listed or is_auto(value)
        setattr(self.struct, f"select_{field}", searched)
        self.number(field, field, None if searched else value, **bounds)
        if listed:
            grid = _checks.numbers(field, value, positive=True)
            self.array(f"{field}_grid", f"{field}_grid_count", field, grid)

    def candidates(self, kind: str, argument: str, values: Array) -> None:
        """Choose the penalty among `values` or, if that is None, among the library's own."""
        self.struct.penalty_kind, self.arguments["penalty"] = lib.PHI_PENALTY_AUTO, argument
        if values is not None:
            self.struct.grid_kind = _PENALTY_KINDS[kind]
            grid = _checks.numbers(argument, values, positive=kind == "C")
            self.array("grid", "grid_count", argument, grid)

    def seed(self, argument: str, value: Any) -> None:
        if isinstance(value, np.random.RandomState):
            value = value.randint(2**31)
        self.integer("seed", argument, value, 0, 2**64 - 1)
