"""A network set against measured records: warmed up on their first rows, run over the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dynnet.data.records import Records
from dynnet.engine.batch import Batch
from dynnet.errors import DataError, DivergenceError
from dynnet.network.network import Network
from dynnet.network.state import State


@dataclass(frozen=True)
class Metrics:
    """How close a prediction came, one value per output column.

    `fit_percent` is 100 · (1 - rmse / deviation) and `r2` is 1 - (rmse / deviation)². Both are NaN
    for a column that doesn't vary.
    """

    rmse: np.ndarray
    fit_percent: np.ndarray
    r2: np.ndarray


class Trial:
    """Every array here has a row for each row of the records, and NaN where none is scored."""

    def __init__(
        self,
        network: Network,
        inputs: Records,
        targets: Records,
        warm_up: int,
        before_warm_up: State | None = None,
    ) -> None:
        self.network, self.inputs, self.targets, self.warm_up = network, inputs, targets, warm_up
        self._before_warm_up = before_warm_up
        starts, stops = targets.spans.T
        lengths = stops - starts
        if lengths.min() <= warm_up:
            which = f"Record {lengths.argmin()}" if len(lengths) > 1 else "The record"
            raise DataError(
                f"{which} has {lengths.min()} rows, so a warm-up of {warm_up} leaves none to "
                "score. Give more rows, or a shorter warm-up."
            )
        self.spans = np.column_stack([starts + warm_up, stops])
        self.age = np.arange(stops[-1]) - np.repeat(starts, lengths)  # A row's place in its record.
        self.longest_scored_lag = int(lengths.max()) - 1 - warm_up
        self.measured = self._scored(targets.values)
        if np.isnan(self.measured).all():
            raise DataError(
                f"y: nothing is measured after the warm-up of {warm_up} rows, so there is "
                "nothing to score. Give rows with measured outputs."
            )

    @cached_property
    def state(self) -> list[State] | None:
        """Where the warm-up leaves each record."""
        if not self.warm_up:
            return None
        return self.network.warm_up(*self._rows(slice(self.warm_up)), state=self._before_warm_up)

    @cached_property
    def free_run(self) -> np.ndarray:
        return self.run()

    @cached_property
    def one_step(self) -> np.ndarray:
        if not self.network.structure.fed_back_outputs:
            return self.free_run
        return self.run(measured=self.targets.values)

    def run(self, measured: np.ndarray | None = None, nudge: float = 0.0) -> np.ndarray:
        """Run on from the warm-up, with each state entry off by about `nudge` of its size."""
        try:
            states = self.network.start_states(self.state, self.inputs)
        except DivergenceError:
            return self._scored(np.full_like(self.measured, np.inf))
        if nudge:
            noise = np.random.default_rng(0).standard_normal(states.shape)
            states = states + nudge * noise * np.where(states == 0, 1.0, states)
        batch = Batch(self.inputs.values, self.spans, states, measured=measured)
        values, _ = self.network.engine.run(batch)
        return self._scored(np.where(np.isfinite(values), values, np.inf))

    def ahead(self, horizon: int) -> np.ndarray:
        """Each row, predicted from the measurements up to `horizon` rows before it."""
        values = self._scored(np.full_like(self.measured, np.inf))
        u, y = self._rows(slice(self.warm_up, None))
        try:
            predictions = self.network.predict(u, y, horizon=horizon, state=self.state)
        except DivergenceError:
            return values
        values[self.age >= self.warm_up] = np.concatenate(predictions)
        return values

    def earlier(self, values: np.ndarray, lag: int) -> np.ndarray:
        """values(t - lag), and NaN where that lies before the start of the record."""
        return np.where((self.age >= lag)[:, None], np.roll(values, lag, axis=0), np.nan)

    def last_value(self, horizon: int = 1) -> np.ndarray:
        """The newest measurement that is at least `horizon` rows old."""
        values = self.targets.values
        rows = np.arange(len(values))[:, None]
        newest = np.maximum.accumulate(np.where(np.isnan(values), -1, rows), axis=0)
        in_record = rows - newest <= self.age[:, None]
        held = np.where(in_record, np.take_along_axis(values, newest, axis=0), np.nan)
        return self._scored(self.earlier(held, horizon))

    @cached_property
    def deviation(self) -> np.ndarray:
        """The standard deviation of each measured column."""
        # Taken about one of its own values, so that a constant column gives exactly zero.
        centred = self.measured - np.fmax.reduce(self.measured, axis=0)
        return root_mean_square(centred - known_mean(centred))

    def rmse(self, prediction: np.ndarray) -> np.ndarray:
        return root_mean_square(prediction - self.measured)

    def metrics(self, prediction: np.ndarray) -> Metrics:
        rmse = self.rmse(prediction)
        with np.errstate(over="ignore"):
            relative = rmse / np.where(self.deviation > 0, self.deviation, np.nan)
            return Metrics(rmse, 100 * (1 - relative), 1 - relative**2)

    def _scored(self, values: np.ndarray) -> np.ndarray:
        return np.where((self.age >= self.warm_up)[:, None], values, np.nan)

    def _rows(self, rows: slice) -> tuple[list[np.ndarray] | None, list[np.ndarray]]:
        u, y = ([part[rows] for part in whole.split()] for whole in (self.inputs, self.targets))
        return (u if self.network.spec.inputs else None), y


def known_mean(values: np.ndarray) -> np.ndarray:
    """Each column's mean over its known rows. With none it is NaN, and no warning."""
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.sum(values, axis=0, where=known) / known.sum(axis=0)


def root_mean_square(values: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.sqrt(known_mean(values**2))
