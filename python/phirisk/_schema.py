"""Encoding a pandas frame as the command encoded the table that a model was fitted on."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from ._arrays import HOST, Array
from ._binding import lib
from ._library import text, texts

_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}


def _spelled(value: Any) -> str:
    """pandas reads whole numbers as floats in a column that has a missing value."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _indicators(cells: Any, column: Any) -> Array:
    categories = texts(column.categories, column.category_count) or []
    place_of = {category: place for place, category in enumerate(categories)}
    places = np.array([place_of.get(str(cell), place_of.get(_spelled(cell), -1)) for cell in cells])
    present = cells.notna().to_numpy()
    unseen = cells[present & (places < 0)]
    if len(unseen):
        warnings.warn(
            f"column {cells.name!r} of X has values that training did not see, such as "
            f"{unseen.iloc[0]!r}; they score as none of its categories",
            stacklevel=6,
        )
    rows = np.flatnonzero(present & (places >= 0))
    return sparse.csr_array(
        (np.ones(len(rows)), (rows, places[rows])), (len(cells), len(categories))
    )


def _numbers(cells: Any, column: Any) -> Array:
    values = cells.to_numpy(dtype=object, na_value=column.mean)
    if column.kind == lib.PHI_COLUMN_BOOLEANS:
        values = [_TRUTHS.get(str(value).lower(), value) for value in values]
    return sparse.csr_array(HOST.floats(values, f"column {cells.name!r} of X")[:, None])


def encoded(frame: Array, schema: Any) -> Array:
    """The model's columns, as CSR; or None if this is not a frame with the table's headings."""
    columns = {text(column.name): column for column in schema.columns[0 : schema.column_count]}
    if not set(columns) <= set(getattr(frame, "columns", ())):
        return None
    blocks = []
    for name, column in columns.items():
        if schema.missing != lib.PHI_MISSING_MEAN and frame[name].isna().any():
            raise ValueError(f"column {name!r} of X has a missing value, and the model has no mean")
        encode = _indicators if column.kind == lib.PHI_COLUMN_CATEGORIES else _numbers
        blocks.append(encode(frame[name], column))
    return sparse.hstack(blocks, format="csr")
