"""The weight penalty Σ α·(x - centre)², and three rules for α: fixed, decaying and Bayesian."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dynnet.solvers.least_squares import inverse_diagonal

DECAY = 0.8  # Of a decaying α, at each step.


@dataclass
class Penalty:
    """A fixed α. It and the centre are one number, or one for each entry of x."""

    strength: np.ndarray | float = 0.0
    centre: np.ndarray | float = 0.0

    def value(self, x: np.ndarray) -> float:
        return float(np.sum(self.strength * (x - self.centre) ** 2))

    def half_gradient(self, x: np.ndarray) -> np.ndarray:
        return self.strength * (x - self.centre)

    def adapt(self, x: np.ndarray, loss: float, matrix: np.ndarray | None) -> None:
        """Choose α for the next step. `matrix` is JᵀJ, where the method has it."""


@dataclass
class DecayingPenalty(Penalty):
    """α falls at every step: it holds the weights in the stable region only at first."""

    def adapt(self, x: np.ndarray, loss: float, matrix: np.ndarray | None) -> None:
        self.strength = self.strength * DECAY


@dataclass(kw_only=True)
class BayesianPenalty(Penalty):
    """MacKay's evidence rule, with an α of its own for each group of entries.

        α = noise · max(least, (γ + 1) / (Σ (x - centre)² + slack))

    γ counts the group's entries that the data determine. `slack` keeps a group that is still
    near its centre from being pinned there. `groups` numbers each entry's group, and `slack` and
    `least` are indexed by that number. `noise(x, loss)` is the variance of a residual.
    """

    groups: np.ndarray
    slack: np.ndarray
    least: np.ndarray
    noise: Callable[[np.ndarray, float], float]
    determined: float = 0.0  # γ over all groups, at the last step.

    def adapt(self, x: np.ndarray, loss: float, matrix: np.ndarray | None) -> None:
        if matrix is None:
            return
        strength = np.broadcast_to(self.strength, x.shape)
        determined = np.clip(1 - strength * inverse_diagonal(matrix, strength), 0, 1)
        counts = np.bincount(self.groups, determined, len(self.slack))
        squares = np.bincount(self.groups, (x - self.centre) ** 2, len(self.slack))
        precision = np.maximum(self.least, (counts + 1) / (squares + self.slack))
        self.determined = float(counts.sum())
        self.strength = self.noise(x, loss) * precision[self.groups]
