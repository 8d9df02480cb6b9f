"""The C library's strings, enumerators and errors, in Python's terms."""

import inspect
import re
import warnings
from collections.abc import Iterable, Mapping
from functools import cache
from itertools import count, takewhile
from typing import Any

from ._binding import ffi, lib

_EXCEPTIONS = {
    lib.PHI_ERROR_MEMORY: MemoryError,
    lib.PHI_ERROR_FILE: OSError,
    lib.PHI_ERROR_DEVICE: RuntimeError,
}
_ARRAY_NAMES = {"x": "X", "weights": "sample_weight", "row_list": "rows"}
_ARRAY_IN_MESSAGE = re.compile(r"^(x|weights|row_list)(?=[ \[])|(?<= of )x(?= \(from 0\))")


def text(pointer: Any) -> str:
    return ffi.string(pointer).decode(errors="replace")


def texts(pointers: Any, length: int) -> list[str] | None:
    return [text(pointers[i]) for i in range(length)] if pointers else None


def c_texts(values: Iterable[Any]) -> list[Any]:
    """An array of C strings, followed by the strings that it points to."""
    strings = [ffi.new("char[]", str(value).encode(errors="replace")) for value in values]
    return [ffi.new("char *[]", strings), *strings]


def fields_of(struct: Any) -> dict[str, Any]:
    return {name: getattr(struct, name) for name in dir(struct) if name != "size"}


@cache
def names_of(enumeration: str) -> tuple[str, ...]:
    """The command's name for each value of phi_<enumeration>, in order."""
    name_of = getattr(lib, f"phi_{enumeration}_name")
    return tuple(map(text, takewhile(bool, map(name_of, count()))))


def has_property(loss: int, wanted: int) -> bool:
    """Whether a phi_loss_property holds for a loss."""
    return bool(lib.phi_loss_properties(loss) & wanted)


def last_error(arguments: Mapping[str, str]) -> str:
    """The library's message, with the Python arguments for the fields that it suggests or names."""
    message = _ARRAY_IN_MESSAGE.sub(lambda name: _ARRAY_NAMES[name[0]], text(lib.phi_last_error()))
    options = takewhile(bool, map(lib.phi_last_error_option, count()))
    fields = [names_of("option")[option] for option in options]
    # The message may spell a field otherwise than its argument is spelled.
    fields += [
        field
        for field, argument in arguments.items()
        if argument not in message and re.search(rf"\b{field.replace('_', '[_ ]')}\b", message)
    ]
    advice = " or ".join(dict.fromkeys(arguments[name] for name in fields if name in arguments))
    return f"{message}; see {advice}" if advice else message


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def check(status: int, arguments: Mapping[str, str] | None = None) -> None:
    if status != lib.PHI_OK:
        raise _EXCEPTIONS.get(status, ValueError)(last_error(arguments or {}))
