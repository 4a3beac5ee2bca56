"""Short free runs that branch off a teacher-forced one.

A reservoir needs many forced rows to get back in step with the measurements, so a few rows of
forcing can't restart it. Its forced states don't depend on the readout, though: they are found
once, and every branch starts from one.
"""

from dataclasses import replace

import numpy as np

from dynnet.engine.batch import Batch
from dynnet.engine.engine import Engine


class Branches:
    """At most `count` points, spread evenly over the scored rows of a teacher-forced batch."""

    def __init__(self, engine: Engine, forced: Batch, count: int) -> None:
        assert forced.targets is not None and forced.measured is not None
        scored = np.flatnonzero(~np.isnan(forced.targets).all(axis=1))
        self._cuts = np.unique(scored[np.arange(count) * len(scored) // count])
        records = np.searchsorted(forced.spans[:, 0], self._cuts, side="right") - 1
        self._stops = forced.spans[records, 1]
        states, previous, start = [], -1, 0
        for record, cut in zip(records, self._cuts, strict=True):
            if record != previous:
                state, start = forced.states[record][None], forced.spans[record, 0]
            rows, span = slice(start, cut), np.array([[0, cut - start]])
            _, state = engine.run(Batch(forced.inputs[rows], span, state, forced.measured[rows]))
            states.append(state[0])
            previous, start = record, cut
        self._free = replace(forced, states=np.array(states), measured=None)

    def ahead(self, horizon: int, most_rows: float = np.inf) -> Batch:
        """The free runs of `horizon` rows, thinned out to about `most_rows` in all."""
        spans = np.column_stack([self._cuts, np.minimum(self._cuts + horizon, self._stops)])
        count = int(np.clip(most_rows / horizon, 1, len(spans)))
        chosen = np.arange(count) * len(spans) // count
        return replace(self._free, spans=spans[chosen], states=self._free.states[chosen])
