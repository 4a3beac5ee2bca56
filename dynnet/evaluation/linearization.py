"""Linear models about an operating point, and the equilibria to take them at."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from dynnet.data.records import is_finite
from dynnet.engine.batch import Batch
from dynnet.errors import DataError, DivergenceError, ModelError, checked_keywords
from dynnet.evaluation.batches import initial_row
from dynnet.network.network import Network
from dynnet.network.state import State
from dynnet.network.stream import as_row

_TOLERANCE = 1e-10  # on a step's movement, relative to the terms that make it
_SETTLING_ROWS = (0, 30, 3000)


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """A state that the constant input `u` leaves unchanged, and the output `y` there."""

    state: State
    u: np.ndarray
    y: np.ndarray


@dataclass(frozen=True, eq=False)
class Linearization:
    """x(t + 1) = A x(t) + B u(t) and y(t) = C x(t) + D u(t), in the user's units.

    x, u and y are deviations from the point `state.vector`, `u` and `y`. `dt` is the model's
    sample time, or 1.
    """

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray
    dt: float
    state: State
    u: np.ndarray
    y: np.ndarray

    @cached_property
    def poles(self) -> np.ndarray:
        """The eigenvalues of A, the largest in magnitude first. Pure delays give poles at zero."""
        poles = np.linalg.eigvals(self.A).astype(complex)
        return poles[np.lexsort((-poles.imag, -np.abs(poles)))]

    @property
    def stable(self) -> bool:
        return bool((np.abs(self.poles) < 1).all())


@checked_keywords
def linearize(
    net: Network, state: State | Equilibrium | None = None, u: Any = None
) -> Linearization:
    """The exact derivatives of one step, at a state and one row of inputs.

    The state defaults to the initial one. `u` defaults to an equilibrium's own, and otherwise to
    the inputs' `initial` values.
    """
    if isinstance(state, Equilibrium):
        return linearize(net, state.state, state.u if u is None else u)
    vector, inputs = net.state_vector(state), _input_row(net, u)
    point = net.state_from(vector)
    y = net.stream(point).step(inputs)
    a, b, c, d = map(np.array, net.engine.linearize(vector, inputs))
    if not all(map(is_finite, (a, b, c, d))):
        raise DivergenceError("The network's slope isn't finite at this point. Choose another.")
    return Linearization(a, b, c, d, net.spec.dt or 1.0, point, inputs, y)


@checked_keywords
def equilibrium(
    net: Network, u: Any = None, *, y: Any = None, state: State | None = None
) -> Equilibrium:
    """The steady state under a constant input `u`, stable or not.

    With `y`, the input that holds the outputs there is found too, starting from `u`; NaN leaves an
    output free. Where there are several equilibria, `state` says where to start looking.
    """
    if y is not None and not net.spec.inputs:
        raise DataError("The network has no input with which to hold y. Leave y out.")
    start, inputs = net.state_vector(state), _input_row(net, u)
    wanted = as_row(y, net.output_channels, "y", 0, allow_missing=True)
    balance = _Balance(net, inputs, np.array(wanted, ndmin=1))
    # Newton's method finds unstable points too. A run gets it past flat and saturated regions.
    for rows in _SETTLING_ROWS:
        _, start = _run(net, start, inputs, rows)
        if point := balance.solve(start):
            (outputs,), _ = _run(net, *point, rows=1)
            return Equilibrium(net.state_from(point[0]), point[1], outputs)
    goal = f"u = {inputs.tolist()}" if y is None else f"y = {balance.wanted.tolist()}"
    raise ModelError(
        f"No equilibrium was found with {goal}. There may be none, as for an integrator under a "
        "steady input or an output out of reach. If there is one, give a `state` near it."
    )


class _Balance:
    """The equations of a steady state, in which all the rows of a delay line are equal.

    The unknowns are one row for each layer's line, then the inputs if outputs are prescribed.
    """

    def __init__(self, net: Network, u: np.ndarray, wanted: np.ndarray) -> None:
        self.net, self.u, self.wanted = net, u, wanted
        self.held = ~np.isnan(wanted)
        slices = net.engine.state_slices
        layers = [name for name in slices if name not in net.spec.inputs]
        sizes = {name: net.spec.signal(name).size for name in [*layers, *net.spec.inputs]}
        # `spread` repeats the layers' rows and the inputs into a state vector.
        identity = np.eye(sum(sizes.values()))
        ends = np.cumsum([*sizes.values()], dtype=int)
        rows = dict(zip(sizes, np.split(identity, ends), strict=False))
        lines = [np.tile(rows[name], (net.structure.depths[name], 1)) for name in slices]
        self.spread = np.vstack([identity[:0], *lines])
        self.newest = [
            entry
            for name in layers
            for entry in range(slices[name].stop - sizes[name], slices[name].stop)
        ]
        self.count = len(identity) if self.held.any() else len(self.newest)

    @np.errstate(all="ignore")
    def solve(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The steady state and its input, if a search from this state finds them."""
        from scipy.optimize import least_squares

        unknowns = np.concatenate([state[self.newest], self.u])[: self.count]
        scale = self.magnitudes(unknowns)
        if not is_finite(scale):
            return None
        if self.residuals(unknowns).any():
            weights = 1 / np.where(scale > 0, scale, 1)
            unknowns = least_squares(
                lambda z: weights * self.residuals(z),
                unknowns,
                lambda z: weights[:, None] * self.jacobian(z),
                x_scale="jac",
                ftol=1e-15,
                xtol=1e-15,
                gtol=None,
                max_nfev=200,
            ).x
        allowed = _TOLERANCE * np.maximum(scale, self.magnitudes(unknowns))
        return self.point(unknowns) if (abs(self.residuals(unknowns)) <= allowed).all() else None

    def point(self, unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        levels = np.concatenate([unknowns, self.u])[: self.spread.shape[1]]
        return self.spread @ levels, levels[len(self.newest) :]

    def residuals(self, unknowns: np.ndarray) -> np.ndarray:
        state, u = self.point(unknowns)
        (y,), following = _run(self.net, state, u, 1)
        return np.concatenate([(following - state)[self.newest], (y - self.wanted)[self.held]])

    def jacobian(self, unknowns: np.ndarray) -> np.ndarray:
        by_state, by_input = self._slopes(unknowns)
        jacobian, layers = by_state @ self.spread, len(self.newest)
        jacobian[:, layers:] += by_input
        jacobian[:layers, :layers] -= np.eye(layers)
        return jacobian[:, : self.count]

    def magnitudes(self, unknowns: np.ndarray) -> np.ndarray:
        """The size of the terms in each equation, which sets its rounding error."""
        (state, u), (by_state, by_input) = self.point(unknowns), self._slopes(unknowns)
        levels = np.concatenate([state[self.newest], self.wanted[self.held]])
        terms = np.abs(by_state) @ np.abs(state) + np.abs(by_input) @ np.abs(u)
        return terms + np.abs(levels) + np.abs(self.residuals(unknowns))

    def _slopes(self, unknowns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b, c, d = self.net.engine.linearize(*self.point(unknowns))
        return np.vstack([a[self.newest], c[self.held]]), np.vstack([b[self.newest], d[self.held]])


def _input_row(net: Network, u: Any) -> np.ndarray:
    if u is not None:
        return np.array(as_row(u, net.input_channels, "u", 0), float, ndmin=1)
    return initial_row(net.spec, net.spec.inputs)


def _run(
    net: Network, state: np.ndarray, u: np.ndarray, rows: int
) -> tuple[np.ndarray, np.ndarray]:
    """The outputs and the final state under a constant input, finite or not."""
    outputs, (end,) = net.engine.run(
        Batch(np.tile(u, (rows, 1)), np.array([[0, rows]]), state[None])
    )
    return outputs, end
