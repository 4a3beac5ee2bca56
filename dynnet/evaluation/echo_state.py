"""The echo state property: whether a network forgets where it started, and how soon."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dynnet.data.records import Records, as_pair, as_records
from dynnet.engine.batch import Batch
from dynnet.errors import checked_keywords
from dynnet.evaluation.batches import initial_row
from dynnet.evaluation.spectra import Reservoir, reservoirs
from dynnet.model.transfers import find_transfer
from dynnet.network import scaling
from dynnet.network.network import Network

FORGOTTEN = 1e-6  # The gap between runs from different starts, which begins at about 1.
LONGEST_TEST = 5000

_STARTS = 3
_BLOCK_ROWS = 64


@dataclass(frozen=True)
class EchoState:
    """The conditions on each reservoir, and the measured forgetting time.

    `forgetting_time` counts the rows until runs from different starts agree to 1e-6. It is None
    if they still differ after all the `rows` that were tried.
    """

    reservoirs: tuple[Reservoir, ...]
    forgetting_time: int | None
    rows: int
    on_data: bool

    def __str__(self) -> str:
        lines = [str(reservoir) for reservoir in self.reservoirs]
        drive = "on this data" if self.on_data else "on white noise"
        if self.forgetting_time is None:
            lines.append(
                f"Forgetting time {drive}: the start still shows after {self.rows} rows. "
                "Lower the spectral radius, or raise the leak or the input scaling."
            )
        else:
            lines.append(f"Forgetting time {drive}: {self.forgetting_time} rows")
        return "\n".join(lines)


@checked_keywords
def echo_state(net: Network, u: Any = None, y: Any = None) -> EchoState:
    """Report on a network's reservoirs, and measure its forgetting time on the longest record.

    Outputs that are fed back are forced to `y`, or else held at their initial values. Without
    data, white noise drives the network. Provisional values are read as `fit` reads them.
    """
    outputs = None
    if y is not None:
        inputs, measured = as_pair(u, y, net.input_channels, net.output_channels)
        outputs = _longest(measured)
    elif u is not None:
        inputs = as_records(u, net.input_channels, "u")
    else:
        size = LONGEST_TEST, len(net.input_channels.columns)
        inputs = as_records(np.random.default_rng(0).normal(size=size), net.input_channels, "u")
    rows = _longest(inputs)
    time = _forgetting_time(*_as_fit_sees(net, rows, outputs))
    return EchoState(reservoirs(net.spec), time, len(rows), on_data=u is not None or y is not None)


def washout(net: Network, u: Records, y: Records | None = None) -> int:
    """The rows to leave unscored: the forgetting time, but at most a quarter of a usual record."""
    most = int(np.median(np.diff(u.spans))) // 4
    outputs = None if y is None else _longest(y)[:most]
    time = _forgetting_time(*_as_fit_sees(net, _longest(u)[:most], outputs)) if most else 0
    return min(most, LONGEST_TEST) if time is None else time


def _longest(records: Records) -> np.ndarray:
    start, stop = records.spans[np.argmax(np.diff(records.spans))]
    return records.values[start : min(stop, start + LONGEST_TEST)]


def _as_fit_sees(
    net: Network, u: np.ndarray, y: np.ndarray | None
) -> tuple[Network, np.ndarray, np.ndarray]:
    """The network and its data, standardised if some of its values are provisional."""
    spec = net.spec
    if y is None:
        y = np.tile(initial_row(spec, spec.outputs), (len(u), 1))
    if not any(weight.provisional for weight in spec.weights):
        return net, u, y
    units = scaling.standard_units(spec, u, y)
    u = scaling.units_of(spec, units, *spec.inputs).convert(u)
    y = scaling.units_of(spec, units, *spec.outputs).convert(y)
    return Network(scaling.to_twin(spec, units)), u, y


def _forgetting_time(net: Network, u: np.ndarray, y: np.ndarray) -> int | None:
    hidden = net.structure.hidden_state
    if not hidden:
        return 0
    random = np.random.default_rng(0)
    states = np.tile(net.engine.initial_state, (_STARTS, 1))
    for name in hidden:
        low, high = np.clip(find_transfer(net.spec.layers[name].transfer).range, -1, 1)
        lines = states[1:, net.engine.state_slices[name]]
        lines[:] = random.uniform(low, high, lines.shape)
    remembered = 0
    for start in range(0, len(u), _BLOCK_ROWS):
        inputs, measured = (
            np.tile(rows[start : start + _BLOCK_ROWS], (_STARTS, 1)) for rows in (u, y)
        )
        length = len(inputs) // _STARTS
        spans = length * np.add.outer(np.arange(_STARTS), [0, 1])
        values, states = net.engine.run(Batch(inputs, spans, states, measured), keep=hidden)
        with np.errstate(invalid="ignore"):
            gaps = np.ptp(values.reshape(_STARTS, length, -1), axis=0).max(axis=1)
        if (apart := np.flatnonzero(~(gaps < FORGOTTEN))).size:
            remembered = start + int(apart[-1]) + 1
        if start + length - remembered >= max(net.structure.depths[name] for name in hidden):
            return remembered
    return None
