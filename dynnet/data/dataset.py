"""From a data file to inputs and outputs, split into records and checked against time."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from dynnet.data.formats import read_table
from dynnet.data.roles import find_records, find_timeline
from dynnet.data.table import Table
from dynnet.data.times import Timeline, counts_evenly
from dynnet.errors import DataError, checked_keywords

Column = str | int
"""A column's name, or its number counting from 1."""


@dataclass(frozen=True)
class Dataset:
    """The signals in a data file, ready for `fit`, `evaluate` and `Network.simulate`.

    `u` and `y` are (time, columns) arrays, or lists of them where the file holds several records.
    Each is None if no column was asked for.
    """

    input_columns: tuple[str, ...]
    output_columns: tuple[str, ...]
    inputs: list[np.ndarray]
    outputs: list[np.ndarray]
    rows: list[np.ndarray]
    """Each record's rows in the file's table, counting from 0."""
    timeline: Timeline | None
    record_column: str | None
    record_ids: list[str]

    @property
    def u(self) -> Any:
        return _one_or_all(self.inputs) if self.input_columns else None

    @property
    def y(self) -> Any:
        return _one_or_all(self.outputs) if self.output_columns else None

    @property
    def dt(self) -> float | None:
        """The sample time, if the file has a time column: in its unit, or seconds for dates."""
        return self.timeline.dt if self.timeline else None

    def stamps(self, record: int = 0) -> list[Any]:
        """A record's time stamps as the file has them. Empty if it has none."""
        if self.timeline is None:
            return []
        stamps, rows = self.timeline.stamps, self.rows[record]
        if isinstance(stamps, np.ndarray):
            return stamps[rows].tolist()
        return [stamps[row].strip() for row in rows.tolist()]

    def __repr__(self) -> str:
        return (
            f"<Dataset: {sum(map(len, self.rows))} rows in {len(self.rows)} record(s), "
            f"inputs {list(self.input_columns)}, outputs {list(self.output_columns)}>"
        )


@checked_keywords
def read_data(
    path: str | os.PathLike[str],
    inputs: Column | Sequence[Column] = (),
    outputs: Column | Sequence[Column] = (),
    *,
    time: Column | Literal[False] | None = None,
    record: Column | Literal[False] | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
) -> Dataset:
    """Read the named columns of a text table, workbook, Parquet, NumPy or MATLAB file.

    Columns are given by name, in any case, or by number counting from 1. `time` and `record` name
    the time column and the one that tells records apart: by default they are found by their usual
    names, and False means that there is none. `decimal` settles numbers such as 1,234.
    """
    inputs, outputs = _listed(inputs), _listed(outputs)
    table = open_table(path, [*inputs, *outputs], sheet, decimal)
    if not inputs and not outputs:
        raise DataError(
            f"{table.source}: name the inputs or outputs to read, from {table.names()}."
        )
    found = table.find([*inputs, *outputs])
    return select(table, found[: len(inputs)], found[len(inputs) :], time, record)


def open_table(
    path: str | os.PathLike[str], wanted: Sequence[Column], sheet: str | None, decimal: str | None
) -> Table:
    """A file's table. In a workbook, that is the one sheet that has the wanted columns."""
    if decimal not in (None, ".", ","):
        raise DataError(f"decimal is {decimal!r}. Give '.' or ','.")
    names = {name for name in wanted if isinstance(name, str) and not name.isdecimal()}
    return read_table(Path(path).expanduser(), names, sheet, decimal)


def by_model(table: Table, inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, int]:
    """The position of each of a model's columns that a table has: by name, or else by order.

    Order decides only where the file names no column and its width leaves no doubt.
    """
    names = [*inputs, *outputs]
    found = table.match(names)
    if found or not table.positional:
        return found
    width = len(table.columns)
    timed = width > 1 and counts_evenly(table, 0)
    if width - timed == len(names) or (width == len(inputs) and not timed):
        return dict(zip(names, range(timed, width), strict=False))
    raise DataError(
        f"{table.source}: its {width} column(s) have no names"
        f"{', and the first may be time' if timed else ''}; the model needs {', '.join(names)}. "
        "Give their numbers, counting from 1, with --inputs and --outputs."
    )


def select(
    table: Table,
    inputs: list[int],
    outputs: list[int],
    time: Column | Literal[False] | None = None,
    record: Column | Literal[False] | None = None,
    reserved: Sequence[int] = (),
) -> Dataset:
    """Take inputs and outputs by position. No `reserved` column is taken for time or an id."""
    used = [*inputs, *outputs]
    if both := set(inputs) & set(outputs):
        raise DataError(
            f"{table.source}: column {table.name(min(both))!r} is both an input and an output, so "
            "the model would be given its answer. A series that depends on its own past needs no "
            "input."
        )
    named = table.find([name for name in (time, record) if name is not None and name is not False])
    length = _common_length(table, [*used, *named] or [0])
    taken = {*used, *reserved, *named}
    free = [n for n, cells in enumerate(table.columns) if n not in taken and len(cells) == length]

    ids, records = (None, []) if record is False else find_records(table, free, record)
    records = records or [np.arange(length)]
    free = [column for column in free if column != ids]
    timeline = None if time is False else find_timeline(table, free, time, records)
    if timeline is None:
        _check_gaps(table, records)

    u = _matrix(table, inputs, length, allow_missing=False)
    y = _matrix(table, outputs, length, allow_missing=True)
    return Dataset(
        input_columns=tuple(map(table.name, inputs)),
        output_columns=tuple(map(table.name, outputs)),
        inputs=[u] if len(records) == 1 else [u[rows] for rows in records],
        outputs=[y] if len(records) == 1 else [y[rows] for rows in records],
        rows=records,
        timeline=timeline,
        record_column=None if ids is None else table.name(ids),
        record_ids=[] if ids is None else [_id(table, rows[0], ids) for rows in records],
    )


def _common_length(table: Table, columns: list[int]) -> int:
    lengths = {table.name(column): len(table.columns[column]) for column in columns}
    if len(set(lengths.values())) > 1:
        raise DataError(f"{table.source}: the columns differ in length: {lengths}. Trim them.")
    length = max(lengths.values())
    if not length:
        raise DataError(f"{table.source}: there are no rows of numbers. Export it again.")
    return length


def _matrix(table: Table, columns: list[int], length: int, allow_missing: bool) -> np.ndarray:
    matrix = np.empty((length, len(columns)))
    for position, column in enumerate(columns):
        matrix[:, position] = values = table.numbers(column)
        infinite = np.flatnonzero(np.isinf(values))
        if infinite.size:
            raise DataError(
                f"{table.place(infinite[0], column)}: the value is infinite. Give a number, or "
                "leave an output's cell empty if it wasn't measured."
            )
        missing = np.flatnonzero(np.isnan(values))
        if missing.size == length:
            raise DataError(f"{table.source}: column {table.name(column)!r} is empty. Fill it in.")
        if missing.size and not allow_missing:
            others = f", as are {missing.size - 1} later ones" if missing.size > 1 else ""
            raise DataError(
                f"{table.place(missing[0], column)}: this input value is missing{others}. Fill it "
                "in, or split the record there: deleting the row would close up time."
            )
    return matrix


def _check_gaps(table: Table, records: list[np.ndarray]) -> None:
    """With no time column to tell, an empty row inside a record may be a sample that was lost."""
    if table.lines is None or not table.gaps:
        return
    gaps = np.array(table.gaps)
    for rows in records:
        inside = gaps[(table.lines[rows[0]] < gaps) & (gaps < table.lines[rows[-1]])]
        if inside.size:
            message = (
                f"{table.source}:{inside[0]}: this row is empty, and may be a missing sample or "
                "only a blank row. Write NaN in it if it is a sample, and delete it if not."
            )
            if not table.spaced or len(table.columns) == 1:
                raise DataError(message)
            warnings.warn(f"{message} It is taken as a blank row.", stacklevel=5)


def _id(table: Table, row: int, column: int) -> str:
    return table.text(row, column).removesuffix(".0")


def _listed(columns: Column | Sequence[Column] | None) -> list[Column]:
    if columns is None:
        return []
    return [columns] if isinstance(columns, str | int) else list(columns)


def _one_or_all(records: list[np.ndarray]) -> Any:
    return records[0] if len(records) == 1 else records
