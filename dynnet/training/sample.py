"""Rows to train or judge on, and the ways to cut them: tails, horizons and stretches."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dynnet.engine.batch import Batch


def pieces(lengths: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Cut records into pieces of up to `most` rows: each piece's record, and its number there."""
    counts = np.ceil(lengths / most).astype(int)
    record = np.repeat(np.arange(len(counts)), counts)
    return record, np.arange(len(record)) - np.repeat(np.cumsum(counts) - counts, counts)


@dataclass(frozen=True)
class Sample:
    """Spans of rows. Each runs teacher-forced and unscored up to its `first` scored row.

    Samples that are cut from one another share their arrays of rows.
    """

    inputs: np.ndarray
    outputs: np.ndarray
    weights: np.ndarray | None
    spans: np.ndarray
    first: np.ndarray
    states: np.ndarray
    cross_entropy: tuple[str, ...] = ()

    @cached_property
    def rows(self) -> int:
        """How many rows a run of the sample takes."""
        return int(np.diff(self.spans).sum())

    @cached_property
    def longest_scored(self) -> int:
        """The most rows that follow any span's warm-up."""
        return int((self.spans[:, 1] - self.first).max())

    @cached_property
    def scored(self) -> np.ndarray:
        """For each row, whether it comes after its span's warm-up."""
        return self._between(self.first, self.spans[:, 1])

    @cached_property
    def covered(self) -> np.ndarray:
        """For each row, whether it is in a span."""
        return self._between(*self.spans.T)

    @cached_property
    def count(self) -> int:
        """How many targets are scored."""
        return int(np.count_nonzero(self.scored[:, None] & ~np.isnan(self.outputs)))

    def batch(self, horizon: int | None = None, depth: int = 1, phases: int = 1) -> Batch:
        """The runs in which no scored row is more than `horizon` steps from a measurement.

        A restart takes `depth` forced rows in a row. Those whose past is part measured and part
        simulated go unscored, so `phases` repeats the sample with its restarts at other rows.
        """
        if phases > 1 and horizon not in (None, 1):
            return self._tiled(phases)._batch(horizon, depth, phases)
        return self._batch(horizon, depth, 1)

    def _batch(self, horizon: int | None, depth: int, phases: int) -> Batch:
        forced, scored = ~self.scored, self.scored
        if horizon is not None and horizon > 1:
            period = horizon + depth - 1
            shifts = np.repeat(np.arange(phases) * period // phases, len(self.spans) // phases)
            rows = np.arange(len(scored))
            span = np.maximum(np.searchsorted(self.first, rows, side="right") - 1, 0)
            free_for = rows - self.first[span]
            step = (free_for + shifts[span]) % period
            forced = forced | (step >= horizon - 1)
            scored = scored & (step < horizon)
        measured = self.outputs if horizon == 1 else np.where(forced[:, None], self.outputs, np.nan)
        targets = np.where(scored[:, None], self.outputs, np.nan)
        return Batch(
            self.inputs,
            self.spans,
            self.states,
            measured,
            targets,
            self.weights,
            self.cross_entropy,
        )

    def select(self, records: np.ndarray) -> "Sample":
        """Some of the spans, by index or by mask."""
        return replace(
            self, spans=self.spans[records], first=self.first[records], states=self.states[records]
        )

    def trimmed(self) -> "Sample":
        """Without the rows before the first span and after the last."""
        rows = slice(self.spans[0, 0], self.spans[-1, 1])
        weights = None if self.weights is None else self.weights[rows]
        spans, first = self.spans - rows.start, self.first - rows.start
        inputs, outputs = self.inputs[rows], self.outputs[rows]
        return Sample(inputs, outputs, weights, spans, first, self.states, self.cross_entropy)

    def until(self, stops: np.ndarray) -> "Sample":
        """Each span, ended early."""
        return replace(self, spans=np.column_stack([self.spans[:, 0], stops]))

    def hold_out_tails(self, fraction: float) -> tuple["Sample", "Sample"]:
        """All but the last of each record's measured rows, and those last ones."""
        measured = self.scored & ~np.isnan(self.outputs).all(axis=1)
        before = np.concatenate([[0], np.cumsum(measured)])
        total = before[self.spans[:, 1]]
        held = np.round(fraction * (total - before[self.first]))
        cuts = np.where(held > 0, np.searchsorted(before, total - held), self.spans[:, 1])
        cuts = np.maximum(cuts, self.first)
        return self.until(cuts), replace(self, first=cuts)

    def hold_out_records(self, fraction: float) -> tuple["Sample", "Sample"]:
        """Held-out records are spread evenly, since records often come sorted by kind."""
        records = len(self.spans)
        count = int(np.clip(round(fraction * records), 1, records - 1))
        held = np.zeros(records, bool)
        held[np.arange(1, count + 1) * records // count - 1] = True
        return self.select(~held), self.select(held)

    def stretches(self, rows: int, warm_up: int, rng: np.random.Generator) -> "Sample":
        """About `rows` of the rows, in stretches from all over.

        A stretch from within a record starts from the record's state, and forgets it in `warm_up`.
        """
        length = max(rows // 8, 10 * warm_up, 1)
        record, index = pieces(self.spans[:, 1] - self.first, length)
        whole = self.select(record)
        starts = np.where(index > 0, whole.first + index * length, whole.spans[:, 0])
        stops = np.minimum(whole.first + (index + 1) * length, whole.spans[:, 1])
        first = np.where(index > 0, np.minimum(starts + warm_up, stops), whole.first)
        count = int(np.clip(round(len(record) * rows / self.rows), 1, len(record)))
        # One from each part of the data, but not evenly spaced, since a record may be periodic.
        edges = np.arange(count + 1) * len(record) // count
        chosen = rng.integers(edges[:-1], edges[1:])
        return replace(whole, spans=np.column_stack([starts, stops]), first=first).select(chosen)

    def heads(self, rows: int) -> "Sample":
        """About `rows` of the rows, from the start of every span."""
        lengths = np.ceil((self.spans[:, 1] - self.first) * min(1, rows / self.rows)).astype(int)
        return self.until(self.first + lengths)

    def _tiled(self, copies: int) -> "Sample":
        shifts = np.repeat(np.arange(copies) * len(self.inputs), len(self.spans))

        def tile(values: np.ndarray) -> np.ndarray:
            return np.concatenate([values] * copies)

        weights = None if self.weights is None else tile(self.weights)
        spans, first = tile(self.spans) + shifts[:, None], tile(self.first) + shifts
        rows = tile(self.inputs), tile(self.outputs), weights
        return Sample(*rows, spans, first, tile(self.states), self.cross_entropy)

    def _between(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        edges = np.zeros(len(self.inputs) + 1, np.int8)
        edges[starts[starts < stops]] += 1
        edges[stops[starts < stops]] -= 1
        return np.cumsum(edges[:-1], dtype=np.int8).astype(bool)
