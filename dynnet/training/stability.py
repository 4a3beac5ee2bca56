"""Whether a network's state grows without bound, which the data it has seen may not show.

An unstable mode can grow too slowly for a short record, or behind a saturated layer.
"""

import numpy as np

from dynnet.engine.batch import Batch
from dynnet.network.network import Network

PROBE_ROWS = 2000
GROWTH = 3.0  # Over that many rows. An integrator's ramp at most doubles from one run to the next.
FAR = 1e9  # A state beside which biases and saturating layers count for nothing.


def coast(
    net: Network, parameters: np.ndarray, state: np.ndarray, forced: bool = False
) -> np.ndarray:
    """The state after a long run with zero input. If `forced`, the outputs are held at zero too."""
    inputs = np.zeros((PROBE_ROWS, len(net.input_channels.columns)))
    measured = np.zeros((PROBE_ROWS, len(net.output_channels.columns))) if forced else None
    batch = Batch(inputs, np.array([[0, PROBE_ROWS]]), state[None], measured)
    _, states = net.engine.with_parameters(parameters).run(batch)
    return states[0]


def far_state(net: Network) -> np.ndarray:
    return np.full(len(net.engine.initial_state), FAR)


def runs_away(
    net: Network, parameters: np.ndarray, state: np.ndarray, forced: bool = False
) -> bool:
    """Whether the state keeps growing from here, and faster than an integrator's would."""
    later = coast(net, parameters, state, forced)
    last = coast(net, parameters, later, forced)
    return not (
        np.isfinite(last).all() and abs(last).max() <= GROWTH * abs(np.r_[state, later]).max()
    )
