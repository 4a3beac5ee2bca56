"""Bayesian regularisation for a network: the prior on its values, and the weight of its errors."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dynnet.network.network import Network
from dynnet.solvers.penalties import BayesianPenalty
from dynnet.training.iterative.job import FIRST_STRENGTH, Point
from dynnet.training.objective import Objective
from dynnet.training.traits import ends, is_drawn, is_linear


class Prior(NamedTuple):
    """For one group of values, as `BayesianPenalty` defines them."""

    slack: float
    least: float = 0.0


FILTER = Prior(10.0)  # Its taps are large, and cancel.
NONLINEAR = Prior(0.1, least=5.0)  # It is these layers that overfit, and that must stay smooth.
REGRESSION = Prior(1e3)  # Alone and one step ahead, a filter can't grow spurious resonances.
ANCHORED = Prior(np.inf, least=1e18)  # Held where it is.
FREE = Prior(np.inf)  # No penalty.
STATE_SLACK = 100.0  # For each entry of a start state, which may be in any units.


def bayesian_penalty(
    twin: Network,
    point: Point,
    free: np.ndarray,
    rest: np.ndarray,
    noise: Callable[[np.ndarray, float], float],
    given_too: bool,
) -> BayesianPenalty:
    """One α for each connection and bias among the `free` parameters, and one for start states.

    Given values are in units of the user's own, in which nothing says that they should be small.
    Start states are drawn toward `rest`.
    """
    drawn = is_drawn(twin)
    groups, priors = np.zeros(len(drawn), int), [Prior(STATE_SLACK * max(len(rest), 1))]
    centre, strength = np.zeros(len(drawn)), np.broadcast_to(point.strength, drawn.shape)
    for key, entries in twin.parameter_slices.items():
        prior = _prior(twin, point, key)
        if prior is ANCHORED:
            centre[entries] = point.parameters[entries]
        groups[entries] = len(priors)
        priors.append(prior if given_too or drawn[entries].any() else FREE)
    slack, least = np.transpose(priors)
    return BayesianPenalty(
        np.concatenate([strength[free], np.full(len(rest), FIRST_STRENGTH)]),
        np.concatenate([centre[free], rest]),
        groups=np.concatenate([groups[free], np.zeros(len(rest), int)]),
        slack=slack,
        least=least,
        noise=noise,
    )


def _prior(twin: Network, point: Point, key: str | tuple[str, str]) -> Prior:
    if point.is_linear:
        return REGRESSION if point.horizon == 1 else FILTER
    if not all(is_linear(twin.spec, name) for name in ends(key)):
        return NONLINEAR
    joins_layers = isinstance(key, tuple) and key[0] in twin.spec.layers
    return ANCHORED if point.is_anchored and joins_layers else FILTER


@dataclass
class Noise:
    """The variance that each residual counts for, at successive steps of a descent.

    Free-run errors are far from independent. Counted as if they were, they would be evidence for
    much more detail than the data hold.
    """

    objective: Objective
    steps: int  # That the network has been trained for.
    held_out: Callable[[], float] = lambda: 0.0  # The present error on rows not trained on.
    time: float = 1.0  # How many residuals in a row were last worth one independent one.

    def __call__(self, x: np.ndarray, loss: float) -> float:
        # A network that has yet to learn anything would be shrunk to a constant, and stay one.
        ramp = 0.01 * 1.5 ** min(self.steps, 100)
        self.steps += 1
        count = self.objective.count
        if self.objective.batch.cross_entropy:
            return 0.5 * min(ramp, 1)
        self.time = max(1, min(correlation_time(self.objective.residuals(x)), count / 30))
        # Overfitting lowers the training error, which would loosen the penalty further still.
        variance = np.clip(self.held_out() ** 2, loss / count, 10 * loss / count)
        return variance * min(ramp, self.time)


def correlation_time(residuals: np.ndarray) -> float:
    """How many residuals in a row are worth one independent one.

    It is the larger of two estimates: from neighbours, and from the sums of ever longer blocks.
    """
    energy = np.vdot(residuals, residuals)
    if not energy:
        return 1.0
    correlation = np.vdot(residuals[1:], residuals[:-1]) / energy
    time, sums = (1 + correlation) / max(1 - correlation, 1e-9), residuals
    while len(sums) >= 16:
        sums = np.add.reduceat(sums, np.arange(0, len(sums), 4))
        time = max(time, np.vdot(sums, sums) / energy)
    return float(time)
