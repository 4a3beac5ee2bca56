"""One pass of real-time learning, on a network's twin in one set of units."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy.linalg.blas import ddot

from dynnet.errors import DivergenceError
from dynnet.network.network import Network
from dynnet.network.scaling import Units, from_twin, to_twin, units_of
from dynnet.network.state import State
from dynnet.training.online.brake import Brake
from dynnet.training.online.rules import Rule

_RUNAWAY = 1e6  # The growth of the squared Jacobian at which the sensitivities start afresh.
_BRAKE_PERIOD = 7  # Rows between looks at the state. Few sensors report at multiples of it.


class Pass:
    """Rows, predictions, the network and its state go in and out in the user's units."""

    steepest: float  # The sensitivity past which RTRL starts afresh. Zero until a row has set it.

    def __init__(
        self,
        new_rule: Callable[[], Rule],
        closed_loop: bool,
        net: Network,
        state: State | None,
        units: Mapping[str, Units],
    ) -> None:
        self.spec, self.units, self.rule = net.spec, units, new_rule()
        self.twin = Network(to_twin(net.spec, units)) if units else net
        self.parameters = self.twin.parameters
        self.forced = bool(net.structure.fed_back_outputs) and not closed_loop
        self.brake = Brake(self.twin)
        self.inputs = len(net.input_channels.columns)
        self.row_units = self._units(*net.spec.inputs, *net.spec.outputs)
        self.output_units = self._units(*net.spec.outputs)
        lines = {name: self._units(name).convert(rows) for name, rows in (state or {}).items()}
        self._track(self.twin.state(lines).vector)

    def step(self, row: np.ndarray, number: int, learns: bool) -> np.ndarray:
        """Predict from a row of inputs and targets, side by side, and then learn from it."""
        row = self.row_units.convert(row)
        target = row[self.inputs :]
        y, jacobian = self.tracker.step(self.parameters, row[: self.inputs], target)
        slopes = jacobian.ravel()
        steepness = ddot(slopes, slopes)
        if not math.isfinite(steepness + sum(y.tolist())):
            raise DivergenceError(
                f"The learner's outputs or their derivatives overflowed at row {number}: the "
                "network is unstable there. Start from a fitted network, or learn more slowly."
            )
        errors = [pair for pair in enumerate((target - y).tolist()) if not math.isnan(pair[1])]
        if learns and errors:
            change = self.rule.change(jacobian, errors)
            self.parameters += change
            # Or the state's lag behind the parameters would be taken for an error in them.
            self.tracker.correct(change)
        if number % _BRAKE_PERIOD == 0:
            forced = self.forced and len(errors) == len(target)
            if self.brake.is_needed(forced):
                self.parameters = self.brake.apply(self.parameters, self.tracker.state, forced)
        self.steepest = self.steepest or _RUNAWAY * max(1.0, steepness)
        if steepness > self.steepest:
            self._track(self.tracker.state)
        return self.output_units.offset + self.output_units.scale * y

    def network(self) -> Network:
        learned = self.twin.with_parameters(self.parameters)
        return Network(from_twin(learned.spec, self.spec, self.units))

    def state(self) -> State:
        lines = self.twin.state_from(self.tracker.state).items()
        return self.twin.state(
            {name: self._units(name).inverse().convert(rows) for name, rows in lines}
        )

    def __getstate__(self) -> dict[str, Any]:
        """A tracker points into memory of its own, so a copy starts a new one."""
        return vars(self) | {"tracker": self.tracker.state}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved)
        self._track(saved["tracker"])

    def _track(self, state: np.ndarray) -> None:
        """Start RTRL from this state. A spell of instability leaves its sensitivities useless."""
        self.tracker = self.twin.engine.tracker(state, self.forced)
        self.steepest = 0.0

    def _units(self, *names: str) -> Units:
        return units_of(self.spec, self.units, *names)
