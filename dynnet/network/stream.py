"""Running a network one row at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from dynnet.data.columns import Channels
from dynnet.data.records import as_records, is_finite
from dynnet.engine.engine import FREE
from dynnet.engine.jobs import ONE_ROW
from dynnet.errors import DataError
from dynnet.network.divergence import diverged
from dynnet.network.state import State

if TYPE_CHECKING:
    from dynnet.network.network import Network


class Stream:
    """A network and its current state. Unlike a network, it belongs to one thread."""

    def __init__(self, network: Network, state: np.ndarray) -> None:
        engine = network.engine
        self._network, self._channels = network, network.input_channels
        self._rows = 0
        self._states = np.array([state])
        inputs = np.zeros((1, len(network.input_channels.columns)))
        outputs = np.zeros((1, len(network.output_channels.columns)))
        kernel = engine.program.simulation(FREE, ONE_ROW.shape, engine.plan.outputs)
        arrays = {"inputs": inputs, "results": outputs, "states": self._states}
        self._call = kernel.bind(ONE_ROW, engine.weights_for(kernel), arrays)
        self._inputs, self._outputs = inputs[0], outputs[0]

    @property
    def state(self) -> State:
        return self._network.state_from(self._states[0])

    def step(self, u: Any = None) -> np.ndarray:
        """The outputs for one row of inputs: a number, a sequence, or a mapping by name."""
        self._inputs[...] = as_row(u, self._channels, "u", self._rows)
        self._call()
        if not math.isfinite(sum(self._outputs.tolist())):
            self._refuse_divergence()
        self._rows += 1
        return self._outputs.copy()

    def _refuse_divergence(self) -> None:
        sizes = self._network.output_channels.sizes
        outputs = np.split(self._outputs, np.cumsum(list(sizes.values()))[:-1])
        for name, values in [*self.state.items(), *zip(sizes, outputs, strict=True)]:
            if not is_finite(values):
                raise diverged(name, f"row {self._rows}", values[~np.isfinite(values)][0])


def as_row(
    row: Any, channels: Channels, role: str, number: int, *, allow_missing: bool = False
) -> Any:
    """Row `number` of a signal, checked: a float, or an array with one for each channel."""
    width = len(channels.columns)
    if type(row) is np.ndarray and row.shape == (width,) and row.dtype.kind == "f":
        if math.isfinite(sum(row.tolist())):
            return row
    elif isinstance(row, float) and width == 1 and math.isfinite(row):
        return row

    role = f"{role} at step {number}"
    if row is None:
        if width and not allow_missing:
            raise DataError(f"{role} is None, but the network has {width} input(s).")
        return np.full(width, np.nan)
    is_labelled = hasattr(row, "iloc") and row.ndim == 1 and row.index.dtype.kind == "O"
    record: Any = row
    if isinstance(row, Mapping) or is_labelled:
        record = {name: np.reshape(value, (1, -1)) for name, value in row.items()}
    elif not hasattr(row, "columns"):
        record = np.asanyarray(row, getattr(row, "dtype", object)).reshape(1, -1)
        if record.size != width:
            raise DataError(
                f"{role} has {record.size} value(s), but the network needs {width} column(s). "
                "Give one row at a time."
            )
    values = as_records(record, channels, role, allow_missing=allow_missing).values
    if len(values) != 1:
        raise DataError(f"{role} has {len(values)} rows. Give one row at a time.")
    return values[0]
