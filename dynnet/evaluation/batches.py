"""What several evaluations give to the engine."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dynnet.data.records import as_pair
from dynnet.engine.batch import Batch
from dynnet.model.spec import ModelSpec
from dynnet.network.network import Network


def initial_row(spec: ModelSpec, names: Iterable[str]) -> np.ndarray:
    """The `initial` values of these signals, side by side."""
    parts = [np.broadcast_to(one.initial or 0.0, one.size) for one in map(spec.signal, names)]
    return np.concatenate([np.empty(0), *parts])


def free_run_batch(network: Network, u: Any, y: Any) -> Batch:
    """A free run from the initial values, with `y` as its targets."""
    inputs, targets = as_pair(u, y, network.input_channels, network.output_channels)
    states = network.start_states(None, inputs)
    return Batch(inputs.values, targets.spans, states, targets=targets.values)
