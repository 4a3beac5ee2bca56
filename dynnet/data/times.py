"""Time columns: checking that they are evenly spaced, and continuing them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dynnet.data.stamps import MONTHS, Scale, read_scales
from dynnet.data.table import Table
from dynnet.errors import DataError

JITTER = 0.1
"""How far a step may be from the usual one, as a share of it. Loggers round their time stamps."""
TELLING_ROWS = 500
"""This many rows are enough to tell whether a column is time."""


@dataclass(frozen=True)
class Timeline:
    """An evenly spaced time column. Where dates can be read in several ways, it keeps them all."""

    name: str
    stamps: Sequence[Any]
    scales: list[tuple[Scale, float]]
    """Each reading, and its step: NaN if no record has two rows."""

    @property
    def dt(self) -> float | None:
        """The sample time: in the column's own unit, or in seconds for dates and times of day.

        Months have none, and neither have dates whose readings differ in their step.
        """
        steps = {step if scale.unit != MONTHS and step > 0 else None for scale, step in self.scales}
        return steps.pop() if len(steps) == 1 else None

    def after(self, row: int, count: int) -> list[str]:
        """The next `count` stamps after a row."""
        if not self.scales[0][1] > 0:
            raise DataError(f"Column {self.name!r} needs two rows to show its step. Give more.")
        try:
            first, *others = (
                [scale.write(row, (n + 1) * step) for n in range(count)]
                for scale, step in self.scales
            )
        except (OverflowError, ValueError):
            raise DataError(f"{count} steps go past the year 9999. Ask for fewer.") from None
        if any(other != first for other in others):
            raise DataError(
                f"Column {self.name!r}: dates such as {self.stamps[row]!r} may have the day or the "
                "month first, so they can't be continued. Write them as year-month-day."
            )
        return first

    def follows(self, row: int, stamp: Any) -> bool:
        """Whether a stamp from another file is the next one after a row."""
        pair = Table("", [[str(self.stamps[row]), str(stamp)]], [], decimal=None)
        return any(
            scale.unit == own.unit and not abs(scale.steps(np.arange(2))[0] - step) > JITTER * step
            for scale in read_scales(pair, 0)
            for own, step in self.scales
        )


def read_timeline(table: Table, column: int, records: list[np.ndarray]) -> Timeline:
    """Read a time column, and refuse it unless each record's rows are evenly spaced."""
    later = np.concatenate([rows[1:] for rows in records])
    even, faults = [], []
    for scale in read_scales(table, column):
        steps = np.concatenate([scale.steps(rows) for rows in records])
        step = _usual(steps)
        wrong = np.flatnonzero(~(np.abs(steps - step) <= JITTER * step))
        if wrong.size:
            faults.append((wrong.size, int(later[wrong[0]]), steps[wrong[0]], step, scale.unit))
        else:
            even.append((scale, float(f"{steps.mean():.12g}") if steps.size else step))
    if even:
        return Timeline(table.name(column), table.columns[column], even)

    _, row, actual, step, unit = min(faults, key=lambda fault: fault[0])
    raise _step_error(table, column, row, actual, step, unit)


def _step_error(
    table: Table, column: int, row: int, actual: float, step: float, unit: str
) -> DataError:
    if np.isnan(actual):
        cause = "a time stamp is missing. Fill it in"
    elif actual <= 0:
        order = "repeats the time before it" if actual == 0 else "is earlier than the row before it"
        cause = (
            f"{table.text(row, column)} {order}. Sort the rows by time, with one row for each "
            "time, or name the column that tells records apart with --record"
        )
    else:
        cause = (
            f"the time step is uneven: {table.text(row, column)} comes {actual:g}{unit} after the "
            f"row before it, where the usual step is {step:g}{unit}. Add the missing rows, with "
            "their inputs filled in and their outputs left empty, or resample the data"
        )
    return DataError(
        f"{table.place(row, column)}: {cause}. To take the rows as they are, use --time none."
    )


def counts_evenly(table: Table, column: int) -> bool:
    """Whether a column mostly moves in one direction by equal steps, as time does."""
    with suppress(DataError):
        for scale in read_scales(replace(table, columns=[table.columns[column][:TELLING_ROWS]]), 0):
            steps = np.diff(scale.positions)
            step = np.quantile(steps, 0.5, method="lower") if len(steps) > 1 else 0
            if step and np.mean(np.abs(steps - step) <= JITTER * abs(step)) > 0.6:
                return True
    return False


def _usual(steps: np.ndarray) -> float:
    """The lower median, so that it is a step that occurs and a gap never counts as the rule."""
    forward = steps[steps > 0]
    return float(np.quantile(forward, 0.5, method="lower")) if forward.size else np.nan
