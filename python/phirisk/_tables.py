"""A raw table, in a file or a pandas frame, as the columns of a model that the command fitted."""

import sys
from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import sparse

from ._arrays import HOST, Array
from ._binding import ffi, lib
from ._library import check, text, texts, warn
from ._model import Model, Path, copy_of_matrix, file_name

_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}


def _warn_of_unseen(example: str) -> None:
    warn(
        f"X has values that training did not see, such as {example}; "
        "each scores as none of its column's categories"
    )


def read_file(path: Path, model: Model) -> Array:
    """The rows that `phirisk predict` would read. None is dropped, so results stay in step."""
    options, schema = lib.phi_reader_options_default(), model.info.schema
    options.model, options.target_kind = model.handle, lib.PHI_TARGETS_NONE
    if schema and schema.missing == lib.PHI_MISSING_DROP:
        options.missing = lib.PHI_MISSING_REFUSE
    made = ffi.new("phi_reader **")
    check(lib.phi_reader_open(file_name(path), ffi.addressof(options), made))
    with ffi.gc(made[0], lib.phi_reader_free) as reader:
        info, batch = lib.phi_reader_info_default(), lib.phi_reader_batch_default()
        check(lib.phi_reader_next(reader, ffi.addressof(batch)))
        check(lib.phi_reader_describe(reader, ffi.addressof(info)))
        if info.unseen_values:
            _warn_of_unseen(text(info.first_unseen))
        return copy_of_matrix(batch.x)


def _places(values: Any, categories: list[str], name: str) -> Array:
    """Each value's category, or -1. pandas reads 02139 as 2139 or 2139.0, and TRUE as True."""
    spellings: defaultdict[str | float, list[int]] = defaultdict(list)
    for place, category in enumerate(categories):
        spellings[category].append(place)
        if category.lower() in ("true", "false"):
            spellings[category.lower() == "true"].append(place)
        with suppress(ValueError):
            spellings[int(category) if category.isdecimal() else float(category)].append(place)
    places = []
    for value in values.tolist():
        found = spellings.get(value) or spellings.get(str(value).strip(), [-1])
        if len(found) > 1:
            either = " or ".join(categories[place] for place in found)
            raise ValueError(f"column {name!r} of X has {value}, which may be {either}: give text")
        places.append(found[0])
    return np.array(places, int)


def _indicators(cells: Any, column: Any) -> Array:
    name, categories = text(column.name), texts(column.categories, column.category_count) or []
    codes, values = cells.factorize()
    places = _places(values, categories, name)
    if (places < 0).any():
        _warn_of_unseen(f"{name}={values[places.argmin()]}")
    places = np.append(places, -1)[codes]  # a missing cell has the code -1
    rows = np.flatnonzero(places >= 0)
    return sparse.csr_array(
        (np.ones(len(rows)), (rows, places[rows])), (len(cells), len(categories))
    )


def _numbers(cells: Any, column: Any) -> Array:
    codes, values = cells.factorize()
    if column.kind == lib.PHI_COLUMN_BOOLEANS:
        values = [_TRUTHS.get(str(value).strip().lower(), value) for value in values]
    try:
        values = HOST.floats(values, f"column {text(column.name)!r} of X")
    except ValueError as error:
        raise ValueError(f"{error}. X may also be the path of the table's file") from None
    return sparse.csr_array(np.append(values, column.mean)[codes, None])


def _cells(frame: Any, names: list[str]) -> list[Any] | None:
    """The table's columns: by heading or, if pandas has only numbered them, by place."""
    headings = {str(heading).strip(): place for place, heading in enumerate(frame.columns)}
    if frame.columns.dtype.kind == "i":
        headings = {f"column {place + 1}": place for place in range(frame.shape[1])} | headings
    if not all(name in headings for name in names):
        return None
    return [frame.iloc[:, headings[name]] for name in names]


def encode_frame(frame: Array, model: Model) -> Array:
    """The model's columns, as CSR; or None if X should have them already."""
    schema = model.info.schema
    is_frame = isinstance(frame, getattr(sys.modules.get("pandas"), "DataFrame", ()))
    if not (schema and is_frame):
        return None
    columns = list(schema.columns[0 : schema.column_count])
    names = [text(column.name) for column in columns]
    table = _cells(frame, names)
    if table is None:
        if list(frame.columns) == texts(model.info.column_names, model.info.columns):
            return None
        absent = ", ".join(repr(name) for name in names if _cells(frame, [name]) is None)
        raise ValueError(f"X lacks these columns of the model's table: {absent}")
    blocks = []
    for name, cells, column in zip(names, table, columns, strict=True):
        if schema.missing != lib.PHI_MISSING_MEAN and cells.isna().any():
            raise ValueError(f"column {name!r} of X has a missing value, and the model has no mean")
        encode = _indicators if column.kind == lib.PHI_COLUMN_CATEGORIES else _numbers
        blocks.append(encode(cells, column))
    return sparse.hstack(blocks, format="csr")
