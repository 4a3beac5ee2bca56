"""The quick way through a large text file in which every line is a whole sample."""

import glob
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dynnet.data.cells import is_missing
from dynnet.data.grid import Layout, Row, is_total

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


def read_regular(
    path: Path, lines: range, delimiter: str | None, layout: Layout, first_rows: list[Row]
) -> list[Any] | None:
    """The columns on these lines, or None if anything there needs to be read with more care."""
    count = len(first_rows[0]) if first_rows else 0
    if count < layout.width or any(len(row) != count for row in first_rows):
        return None
    mark = layout.decimal or layout.usual_decimal
    # A float would round a whole number of more than 15 digits, such as a time stamp.
    number = re.compile(rf"\s*[-+]?(\d{{1,15}}|\d*[{mark}]\d+)([eE][-+]?\d+)?\s*")
    numeric = [
        n in layout.figures and all(is_missing(cell) or number.fullmatch(cell) for cell in cells)
        for n, cells in enumerate(zip(*first_rows, strict=True))
    ]
    if delimiter:
        arrays = _delimited(path, lines.start - 1, delimiter, mark, numeric)
    else:
        arrays = _spaced(path, lines.start - 1) if all(numeric) and mark == "." else None
    if arrays is None or len(arrays) != count or len(arrays[0]) != len(lines):
        return None

    columns = [
        np.ma.filled(array, np.nan) if is_numeric else np.ma.filled(array, "").tolist()
        for array, is_numeric in zip(arrays, numeric, strict=True)
    ]
    has_empty_row = np.logical_and.reduce([np.ma.getmaskarray(array) for array in arrays]).any()
    has_extra_cells = any(any(column) for column in columns[layout.width :])
    last_row = [str(column[-1]) for column in columns]
    if has_empty_row or has_extra_cells or is_total(last_row, first_rows[0]):
        return None
    return columns[: layout.width]


def connect() -> "DuckDBPyConnection":
    """A DuckDB that only reads: it downloads no extension and prints no progress."""
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    return connection.execute("SET enable_progress_bar = false")


def literal_path(path: Path) -> str:
    """A path that DuckDB won't take for a pattern or an address."""
    return glob.escape(str(path.absolute()))


def _delimited(
    path: Path, skipped: int, delimiter: str, mark: str, numeric: list[bool]
) -> list[np.ndarray] | None:
    import duckdb

    types = {f"c{n}": "DOUBLE" if is_numeric else "VARCHAR" for n, is_numeric in enumerate(numeric)}
    query = """FROM read_csv(
        $1, skip = $2, delim = $3, decimal_separator = $4, columns = $5, quote = '"', escape = '"',
        auto_detect = false, header = false, hive_partitioning = false
    )"""
    try:
        with connect() as connection:
            arguments = [literal_path(path), skipped, delimiter, mark, types]
            return list(connection.execute(query, arguments).fetchnumpy().values())
    except duckdb.Error:
        return None


def _spaced(path: Path, skipped: int) -> list[np.ndarray] | None:
    try:
        with path.open(encoding="utf-8-sig") as file, warnings.catch_warnings(action="ignore"):
            return list(np.loadtxt(file, skiprows=skipped, comments=None, ndmin=2).T)
    except ValueError:
        return None
