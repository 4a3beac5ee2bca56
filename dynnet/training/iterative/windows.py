"""Mini-batches for Adam."""

from dataclasses import replace

import numpy as np

from dynnet.engine.batch import Batch
from dynnet.training.objective import Objective
from dynnet.training.sample import pieces

RUNAWAY = 1e6  # A window that ends in a state beyond this doesn't hand it on.


class Windows:
    """Truncated BPTT: each call is the gradient on some windows of a batch, scaled to the whole.

    A window starts from the state in which the one before it last ended, so a network's memory
    outlasts the truncation, while mini-batches still mix rows from everywhere.
    """

    def __init__(
        self, objective: Objective, x: np.ndarray, length: int, size: int, rng: np.random.Generator
    ) -> None:
        self._batch, self._engine = objective.batch, objective.network.engine
        self._parameters, self._size, self._rng = objective.network.parameters.size, size, rng
        starts, stops = self._batch.spans.T
        record, index = pieces(stops - starts, length)
        begins = starts[record] + index * length
        self._spans = np.column_stack([begins, np.minimum(begins + length, stops[record])])
        self._continued = self._spans[:, 1] < stops[record]
        self._states = objective.states(x)[record]
        self._queue = record[:0]
        engine = self._engine.with_parameters(x[: self._parameters])
        for position in range(index.max()):
            windows = np.flatnonzero((index == position) & self._continued)
            self._pass_on(windows, engine.gradient(self._cut(windows)).final_states)

    def __call__(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        if len(self._queue) < self._size:
            self._queue = self._rng.permutation(len(self._spans))
        windows, self._queue = self._queue[: self._size], self._queue[self._size :]
        gradient = self._engine.with_parameters(x[: self._parameters]).gradient(self._cut(windows))
        self._pass_on(windows, gradient.final_states)
        share = len(windows) / len(self._spans)
        vector = np.pad(gradient.parameters, (0, len(x) - self._parameters))
        return gradient.loss / share, vector / share

    def _cut(self, windows: np.ndarray) -> Batch:
        return replace(self._batch, spans=self._spans[windows], states=self._states[windows])

    def _pass_on(self, windows: np.ndarray, final_states: np.ndarray) -> None:
        usable = self._continued[windows] & (np.abs(final_states) < RUNAWAY).all(axis=1)
        self._states[windows[usable] + 1] = final_states[usable]
