"""Time stamps as people write them: numbers, dates, months, quarters and times of day."""

import calendar
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import partial

import numpy as np

from dynnet.data.cells import is_missing, is_number
from dynnet.data.table import Table
from dynnet.errors import DataError

MONTHS = " month(s)"

_DAY = 24 * 60 * 60
_DAYS = [
    *(order.replace("/", mark) for mark in "/.-" for order in ("%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y")),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %B %Y"),
    *("%b %d, %Y", "%B %d, %Y", "%Y%m%d"),
]
_MONTH_PATTERNS = ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y", "%b-%y", "%b-%Y", "%Y%m"]
_CLOCKS = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p"]
_PATTERNS = [
    *_DAYS,
    *_MONTH_PATTERNS,
    *_CLOCKS,
    *(f"{day} {clock}" for day in _DAYS for clock in _CLOCKS),
    "%Y-%m-%d %H:%M:%S UTC",
]
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-3]\d)?(\.0)?")  # 202401, or 20240131.
_DURATION = re.compile(r"(\d+ days?,? )?(\d+:){0,2}\d+(\.\d+)?( ?s| sec)?")
_ISO, _QUARTERS = "ISO 8601", "2024Q1"


@dataclass(frozen=True)
class Scale:
    """One way to read a column of time stamps: their positions, and how to write later ones."""

    positions: np.ndarray
    write: Callable[[int, float], str]
    """The stamp that lies a distance after the one in a row."""
    unit: str = ""
    wraps: bool = False
    """Whether these are times of day, which start again at midnight."""

    def steps(self, rows: np.ndarray) -> np.ndarray:
        steps = np.diff(self.positions[rows])
        if self.wraps:  # A short step back is no midnight: the rows are out of order.
            return np.where(steps <= -_DAY / 2, steps + _DAY, steps)
        return steps


def read_scales(table: Table, column: int) -> list[Scale]:
    """Every way in which the whole column can be read. 01/02/2024 may leave two."""
    first = table.text(0, column)
    if is_number(first) or is_missing(first):
        numbers = table.numbers(column)
        if not _COMPACT_DATE.fullmatch(first):
            return [_number_scale(numbers)]
        dates, _ = _date_scales([f"{number:.15g}" for number in numbers])
        return dates or [_number_scale(numbers)]

    cells = [cell.strip() for cell in table.columns[column]]
    scales, row = _date_scales(cells)
    if not scales and all(map(_DURATION.fullmatch, cells)):
        return [_number_scale(np.array([_seconds(cell) for cell in cells]))]
    if not scales:
        like = f" like {first!r}" if row else ""
        raise DataError(
            f"{table.place(row, column)}: {cells[row][:60]!r} is not a time stamp{like}. Write "
            "times as numbers, or as 2024-01-31 13:45. If the column isn't time, use --time none."
        )
    return scales


def is_date(cell: str) -> bool:
    """Whether a cell is a date or a time of day."""
    return not is_number(cell) and bool(_patterns(cell))


def _seconds(duration: str) -> float:
    days, _, clock = duration.removesuffix("ec").rstrip(" s").rpartition(" ")
    fields = reversed(clock.split(":"))
    seconds = sum(float(field) * 60**place for place, field in enumerate(fields))
    return seconds + _DAY * int(days.partition(" ")[0] or 0)


def _number_scale(numbers: np.ndarray) -> Scale:
    def write(row: int, distance: float) -> str:
        stamp = Decimal(repr(float(numbers[row]))) + Decimal(f"{distance:.12g}")
        return f"{stamp.normalize():f}"  # In floats, 0.2 + 0.1 is 0.30000000000000004.

    return Scale(numbers, write)


def _date_scales(cells: list[str]) -> tuple[list[Scale], int]:
    """The readings that fit every cell, and the furthest row that any reading reached."""
    scales, furthest = [], 0
    for pattern in _patterns(cells[0]):
        moments: list[datetime] = []
        parse = datetime.fromisoformat if pattern == _ISO else partial(_parse, pattern=pattern)
        with suppress(ValueError):
            moments.extend(map(parse, cells))  # It keeps those before a failure.
            scales.append(_date_scale(moments, pattern, cells))
        furthest = max(furthest, len(moments))
    return scales, furthest


def _patterns(cell: str) -> list[str]:
    """The patterns that fit a cell."""
    if not 4 <= len(cell) <= 40 or not re.search(r"\d\d", cell):
        return []
    fitting = []
    for pattern in (_ISO, _QUARTERS, *_PATTERNS):
        if pattern in (_ISO, _QUARTERS) or pattern.count(":") == cell.count(":"):
            with suppress(ValueError):
                _parse(cell, pattern)
                fitting.append(pattern)
        if fitting == [_ISO] and "-" in cell:
            break
    if cell.isdecimal():
        return ["%Y%m" if len(cell) == 6 else "%Y%m%d"] if fitting else []
    return fitting


def _parse(cell: str, pattern: str) -> datetime:
    if pattern == _ISO:
        return datetime.fromisoformat(cell)
    if pattern == _QUARTERS:
        year, quarter = re.split(r"[- ]?[Qq]", cell)
        return datetime(int(year), 3 * int(quarter) - 2, 1)
    if pattern.endswith("%S") and (fraction := re.search(r"[.,](?=\d+$)", cell)):
        pattern += f"{fraction[0]}%f"
    return datetime.strptime(cell, pattern)


def _date_scale(moments: list[datetime], pattern: str, cells: list[str]) -> Scale:
    def show(moment: datetime) -> str:
        if pattern == _QUARTERS:
            return f"{moment.year}{cells[0][4:-1]}{(moment.month + 2) // 3}"
        if pattern != _ISO:
            fraction = ".%f" if moment.microsecond and pattern.endswith("%S") else ""
            return moment.strftime(pattern + fraction)
        if all(len(cell) <= 10 for cell in cells[:2]):
            return moment.date().isoformat()
        return moment.isoformat("T" if "T" in cells[0] else " ")

    def months_later(row: int, distance: float) -> str:
        year, month = divmod(12 * moments[row].year + moments[row].month - 1 + round(distance), 12)
        day = min(31 if month_ends else moments[row].day, calendar.monthrange(year, month + 1)[1])
        return show(moments[row].replace(year=year, month=month + 1, day=day))

    # Months differ in length, so monthly data is counted by the calendar.
    month_ends = all((moment + timedelta(1)).day == 1 for moment in moments)
    if month_ends or all(moment.day == moments[0].day for moment in moments):
        months = np.array([12.0 * moment.year + moment.month for moment in moments])
        if np.ptp(months) > 0 and all(moment.time() == moments[0].time() for moment in moments):
            return Scale(months, months_later, MONTHS)

    exact = moments
    if any(moment.tzinfo for moment in moments):
        exact = [moment if moment.tzinfo else moment.replace(tzinfo=UTC) for moment in moments]
    return Scale(
        np.array([(moment - exact[0]).total_seconds() for moment in exact]),
        lambda row, distance: show(moments[row] + timedelta(seconds=distance)),
        " s",
        wraps=pattern in _CLOCKS,
    )
