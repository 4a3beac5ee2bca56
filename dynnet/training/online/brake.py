"""Keeps a learner's feedback loops stable.

A step can make a loop unstable in a mode that the outputs don't show, because it cancels there or
lies behind a saturated layer, or because the targets have a gap. No error then pushes the weights
back, and the state grows until it swamps everything. So the state itself is watched.
"""

import numpy as np

from dynnet.network.network import Network
from dynnet.training.stability import runs_away

QUIET = 10.0  # A state below this, in the learner's units, needs no test.
RELAXATION = 0.99  # Of the size that calls for a test, at each look.
RETREATS = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1.0)  # Shares of the way back to the starting weights.


class Brake:
    """Tests the loops whenever the state has doubled, and takes back what made them unstable."""

    def __init__(self, net: Network) -> None:
        self._net, self._limit = net, QUIET
        self._in_loop = np.zeros(net.parameters.size, bool)
        for key, entries in net.parameter_slices.items():
            if isinstance(key, tuple):
                self._in_loop[entries] = any({*key} <= {*loop} for loop in net.structure.loops)
        self._has_loops = bool(self._in_loop.any())

    def is_needed(self, forced: bool) -> bool:
        """Measurements hold a loop through the outputs in check, and its plant may be unstable."""
        return self._has_loops and (not forced or bool(self._net.structure.hidden_state))

    def apply(self, parameters: np.ndarray, state: np.ndarray, forced: bool) -> np.ndarray:
        """The parameters to go on with. They are left alone if the start was unstable too."""
        size = np.abs(state).max()
        if size <= self._limit:
            self._limit = max(RELAXATION * self._limit, QUIET)
            return parameters
        self._limit = 2 * size
        way_back = np.where(self._in_loop, self._net.parameters - parameters, 0)
        for share in (0, *RETREATS):
            tamed = parameters + share * way_back
            if not runs_away(self._net, tamed, state, forced):
                return tamed
        return parameters
