"""Which of a table's other columns is the time, and which one tells its records apart."""

import re
from collections.abc import Collection
from dataclasses import replace
from itertools import permutations, takewhile

import numpy as np

from dynnet.data.cells import is_missing, is_number
from dynnet.data.columns import fold
from dynnet.data.stamps import is_date
from dynnet.data.table import Table
from dynnet.data.times import TELLING_ROWS, Timeline, counts_evenly, read_timeline
from dynnet.errors import DataError

_UNIT = r"([ _/]?(s|secs?|seconds|ms|millis|us|ns|min|minutes|h|hours|days|utc))?"
_TIME = re.compile(rf"(time|time[ _]?stamp|date|date[ _/]?time|elapsed([ _]time)?|tout){_UNIT}")
# These name other things too, such as a temperature, so they must also count as time does.
_PERHAPS_TIME = re.compile(
    rf"(t|ts|[kn]|index|samples?|steps?|period|year|zeit|temps|tiempo|tempo|tijd|tid|czas)?{_UNIT}"
    r"|.*time.*"
)
_CYCLIC = re.compile("month|week|day|hour|minute|second")
_CALENDAR = ("year", "month", "day", "hour", "minute")
_RECORD = re.compile(
    r"(record|run|sequence|experiment|trial|batch|episode|series)([ _-]?(id|no|number))?"
    r"|(unique_)?id"
)
_FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")


def find_records(
    table: Table, free: Collection[int], named: str | int | None
) -> tuple[int | None, list[np.ndarray]]:
    """The record-id column, if any, and each record's rows, in the order they first appear."""
    candidates = _called(table, free, _RECORD) if named is None else table.find([named])
    for column in candidates:
        cells = table.columns[column]
        ids = cells if isinstance(cells, np.ndarray) else np.strings.strip(np.array(cells))
        distinct, first_rows, codes = np.unique(ids, return_index=True, return_inverse=True)
        fractional = any(_FRACTION.fullmatch(str(id)) for id in distinct[:99])
        if named is None and (fractional or not 1 < len(distinct) <= len(ids) / 2):
            continue  # It is a measurement, a constant, or the number of each row.

        for row in first_rows:
            if is_missing(table.text(row, column)):
                raise DataError(
                    f"{table.place(row, column)}: the record's id is missing. Give one on every "
                    "row, or use --record none if the column doesn't tell records apart."
                )
        starts = np.flatnonzero(np.diff(codes)) + 1
        if named is None and len(starts) >= len(distinct):
            row = int(starts[first_rows[codes[starts]] < starts][0])
            raise DataError(
                f"{table.place(row, column)}: {table.text(row, column)!r} returns after other ids. "
                f"To gather each id's rows into one record, use --record {table.name(column)!r}; "
                "if the column doesn't tell records apart, use --record none."
            )
        records = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        return column, sorted(records, key=lambda rows: rows[0])
    return None, []


def find_timeline(
    table: Table, free: Collection[int], named: str | int | None, records: list[np.ndarray]
) -> Timeline | None:
    """The time column, checked, if the table has one."""
    if named is not None:
        return read_timeline(table, table.find([named])[0], records)
    free = [c for c in free if not all(is_missing(table.text(row, c)) for row in (0, -1))]
    dated = [column for column in free if is_date(table.text(0, column))]
    if joined := _date_and_clock(table, dated):
        return read_timeline(joined, 0, records)

    longest = max(records, key=len)  # Time may start again in each record.
    called_time = _called(table, free, _TIME)
    exactly_t = [c for c in free if any(row[c].strip() == "t" for row in table.spellings())]
    # A date that stays the same for many rows only labels them, if another column times them.
    moving = [c for c in dated if _share_distinct(table, c, longest) > 0.5]
    certain = [c for c in called_time if c not in dated or c in moving] + exactly_t + moving
    if certain:
        return read_timeline(table, certain[0], records)
    if joined := _calendar_fields(table, free):
        return read_timeline(joined, 0, records)

    unnamed_first = [0] if 0 in free and (table.positional or table.name(0) == "column1") else []
    cyclic = _called(table, free, _CYCLIC)
    running_on = [c for c in cyclic if _share_distinct(table, c, longest) > 0.9]
    perhaps = _called(table, free, _PERHAPS_TIME) + running_on + unnamed_first
    changing = [c for c in called_time if table.text(0, c) != table.text(-1, c)]
    likely = [c for c in perhaps if counts_evenly(table, c)] + changing
    return read_timeline(table, likely[0], records) if likely else None


def _called(table: Table, free: Collection[int], names: re.Pattern[str]) -> list[int]:
    spellings = table.spellings()
    return [c for c in free if any(row[c] and names.fullmatch(fold(row[c])) for row in spellings)]


def _share_distinct(table: Table, column: int, rows: np.ndarray) -> float:
    cells = [table.columns[column][row] for row in rows[:TELLING_ROWS]]
    return len(set(cells)) / len(cells)


def _date_and_clock(table: Table, dated: list[int]) -> Table | None:
    """One column of stamps, from a date and a time of day that were logged side by side."""
    for day, clock in permutations(dated, 2):
        adjacent = abs(day - clock) == 1
        if adjacent and ":" not in table.text(0, day) and re.match(r"\d+:", table.text(0, clock)):
            pairs = zip(table.columns[day], table.columns[clock], strict=True)
            return _stamped(table, [day, clock], [f"{a.strip()} {b.strip()}" for a, b in pairs])
    return None


def _calendar_fields(table: Table, free: list[int]) -> Table | None:
    """One column of stamps, from columns of the year, the month and perhaps finer fields."""
    found = table.match(_CALENDAR)
    columns = [found[name] for name in takewhile(lambda name: found.get(name) in free, _CALENDAR)]
    if len(columns) < 2 or not all(is_number(table.text(0, column)) for column in columns):
        return None
    form = ["{:.0f}", "-{:02.0f}", "-{:02.0f}", " {:02.0f}", ":{:02.0f}"][: len(columns)]
    rows = zip(*(table.numbers(column) for column in columns), strict=True)
    return _stamped(table, columns, ["".join(form).format(*row) for row in rows])


def _stamped(table: Table, columns: list[int], stamps: list[str]) -> Table:
    return replace(table, columns=[stamps], headers=[[" ".join(map(table.name, columns))]])
