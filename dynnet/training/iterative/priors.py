"""Bayesian regularisation for a network: the prior on its values, and the weight of its errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dynnet.network.network import Network
from dynnet.solvers.penalties import BayesianPenalty
from dynnet.training.iterative.effort import is_drawn
from dynnet.training.iterative.job import Point
from dynnet.training.iterative.linear_part import is_linear
from dynnet.training.objective import Objective

# The slack and the least precision of a group. A filter's taps are large and cancel, and a start
# state may be in any units. It is nonlinear layers that overfit, and that must stay smooth.
FILTER, NONLINEAR, STATE_ENTRY, FREE = (10.0, 0.0), (0.1, 5.0), (100.0, 0.0), (np.inf, 0.0)
REGRESSION = (1e3, 0.0)  # Alone and one step ahead, a filter can't grow spurious resonances.
ANCHORED = (np.inf, 1e18)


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
    groups, priors = np.zeros(len(drawn), int), [np.multiply(STATE_ENTRY, max(len(rest), 1))]
    centre, strength = np.zeros(len(drawn)), np.broadcast_to(point.strength, drawn.shape)
    for key, entries in twin.parameter_slices.items():
        ends = (key,) if isinstance(key, str) else key
        prior = FILTER if all(is_linear(twin.spec, name) for name in ends) else NONLINEAR
        if point.is_linear:
            prior = REGRESSION if point.horizon == 1 else FILTER
        elif (
            point.is_anchored and prior == FILTER and len(ends) == 2 and ends[0] in twin.spec.layers
        ):
            prior, centre[entries] = ANCHORED, point.parameters[entries]
        groups[entries] = len(priors)
        priors.append(np.array(prior if given_too or drawn[entries].any() else FREE))
    slack, least = np.transpose(priors)
    return BayesianPenalty(
        np.concatenate([strength[free], np.full(len(rest), 1e-6)]),
        np.concatenate([centre[free], rest]),
        groups=np.concatenate([groups[free], np.zeros(len(rest), int)]),
        slack=slack,
        least=least,
        noise=noise,
    )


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
    """The larger of two estimates: from neighbours, and from the sums of ever longer blocks."""
    energy = np.vdot(residuals, residuals)
    if not energy:
        return 1.0
    correlation = np.vdot(residuals[1:], residuals[:-1]) / energy
    time, sums = (1 + correlation) / max(1 - correlation, 1e-9), residuals
    while len(sums) >= 16:
        sums = np.add.reduceat(sums, np.arange(0, len(sums), 4))
        time = max(time, np.vdot(sums, sums) / energy)
    return float(time)
