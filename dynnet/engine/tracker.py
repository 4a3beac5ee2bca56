"""RTRL one row at a time, for online learning and linearisation."""

import numpy as np

from dynnet.engine.jobs import ONE_ROW
from dynnet.engine.sensitivities import Sensitivities


class Tracker:
    """RTRL row by row, while the parameters change."""

    def __init__(self, sensitivities: Sensitivities, values: np.ndarray, state: np.ndarray) -> None:
        plan, kernel = sensitivities.plan, sensitivities.kernel
        self._arrays = {name: np.zeros((1, sum(s.size for s in fed))) for name, fed in plan.tables}
        self._arrays["states"] = np.array([state], np.float64)
        self._row, carried = sensitivities.empty_rows(1), sensitivities.at_start()
        self._weights = kernel.pack(values)
        self._call = sensitivities.bind(self._weights, ONE_ROW, self._arrays, carried, self._row)
        (self._slots,) = np.nonzero(
            (kernel.positions >= 0) & (kernel.positions < plan.parameter_count)
        )
        self._sources = kernel.positions[self._slots]
        self._carried = carried[0, 0]
        self._entries = plan.state_entries(sensitivities.lines)

    @property
    def state(self) -> np.ndarray:
        return self._arrays["states"][0].copy()

    @property
    def state_derivatives(self) -> np.ndarray:
        derivatives = np.zeros((len(self.state), self._carried.shape[1]))
        derivatives[self._entries] = self._carried
        return derivatives

    def step(
        self, parameters: np.ndarray | None, u: np.ndarray, measured: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The row's prediction, and its (outputs, parameters) derivatives."""
        if parameters is not None:
            self._weights[self._slots] = parameters[self._sources]
        self._arrays["inputs"][0] = u
        if "measured" in self._arrays:
            self._arrays["measured"][0] = np.nan if measured is None else measured
        self._call()
        outputs = self._row.values[0].copy()
        return outputs, self._row.jacobian.reshape(len(outputs), self._carried.shape[1]).copy()

    def correct(self, change: np.ndarray) -> None:
        """Move the state to where parameters changed by this much would have led it."""
        if len(self._entries):
            self._arrays["states"][0][self._entries] += self._carried @ change
