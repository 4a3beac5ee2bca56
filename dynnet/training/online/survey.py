"""The rows from which a learner measures the units of a stream."""

import numpy as np

from dynnet.network.scaling import measure

ROWS = 512
_FAR = 10.0  # deviations
_FAR_ROWS = 10  # in a row, so that an outlier opens no new survey


class Survey:
    """Keeps `ROWS` rows of inputs and targets, from the first row that has a target.

    A plant may rest at first, so a new survey opens when the data move far beyond the last one's.
    """

    def __init__(self, inputs: int, width: int) -> None:
        self.inputs = inputs
        self.rows: list[np.ndarray] = []
        self.earlier = np.empty((0, width))  # What is left of the surveys before.
        self.far: list[np.ndarray] = []
        self.centre, self.reach = np.zeros(width), np.full(width, np.inf)

    def begins_with(self, row: np.ndarray) -> bool:
        """Whether this row would open a survey."""
        return not self.rows and not np.isnan(row[self.inputs :]).all()

    def add(self, row: np.ndarray) -> bool:
        """Take a row in, and say whether it is time to measure."""
        if len(self.rows) == ROWS:
            self._watch(row)
            return False
        if self.rows or self.begins_with(row):
            self.rows.append(row.copy())
        if len(self.rows) == ROWS:
            rows = np.hstack(self.sample())
            units = measure(rows, centre=True)
            self.centre, self.reach = units.offset, _FAR * units.scale
            # A constant target taught nothing, so any change in it is far.
            targets = rows[:, self.inputs :]
            self.reach[self.inputs :][np.fmax.reduce(targets) == np.fmin.reduce(targets)] = 0
        return len(self.rows).bit_count() == 1  # A power of two.

    def sample(self) -> list[np.ndarray]:
        """The inputs and the targets."""
        return np.hsplit(np.vstack([self.earlier, self.rows]), [self.inputs])

    def _watch(self, row: np.ndarray) -> None:
        """End this survey if the data have moved far from it."""
        if not np.count_nonzero(abs(row - self.centre) > self.reach):
            self.far.clear()
            return
        self.far.append(row.copy())
        if len(self.far) == _FAR_ROWS:
            self.earlier = np.vstack([np.hstack(self.sample())[::4], self.far])
            self.rows, self.far = [], []
