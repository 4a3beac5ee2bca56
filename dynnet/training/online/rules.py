"""Rules that change the parameters after one row, given its errors and their Jacobian."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.linalg.blas import daxpy, ddot, dsymv, dsyr

_NOISE_MEMORY = 100  # rows
_OUTLIER = 25.0  # times the error variance
_LEAST_NOISE = 1e-10  # Below it, rounding would cost the covariance its definiteness.


class Rule(Protocol):
    def change(self, jacobian: np.ndarray, errors: list[tuple[int, float]]) -> np.ndarray:
        """What to add to the parameters. `errors` pairs each measured output with target - y."""


class GradientDescent:
    """A step down the gradient of the row's squared error, cut short where it would overshoot."""

    def __init__(self, learning_rate: float) -> None:
        self.learning_rate = learning_rate

    def change(self, jacobian: np.ndarray, errors: list[tuple[int, float]]) -> np.ndarray:
        curvature = sum(ddot(jacobian[output], jacobian[output]) for output, _ in errors)
        rate = 2 * self.learning_rate / max(1.0, 2 * self.learning_rate * curvature)
        change = np.zeros(jacobian.shape[1])
        for output, error in errors:
            daxpy(jacobian[output], change, a=rate * error)
        return change


class Kalman:
    """An extended Kalman filter whose state is the parameters.

    Their covariance P starts as the identity. It has a block for each of `groups`: either one for
    all outputs, or one for each output where no two share a parameter. Outputs are taken in one at
    a time, which needs no matrix inverse. With a fixed `noise` variance, no drift and a linear
    model, the parameters minimise SSE + noise · |change|²: that is recursive least squares.
    """

    def __init__(
        self,
        groups: Sequence[np.ndarray],
        outputs: int,
        noise: float | None,
        drift: float,
        forgetting: float,
    ) -> None:
        self.drift, self.forgetting = drift, forgetting
        self.groups: Sequence[np.ndarray | slice] = groups if len(groups) > 1 else [slice(None)]
        # BLAS works in place on the upper triangle of a Fortran array.
        self.covariances = [np.eye(len(group), order="F") for group in groups]
        self.fixed_noise = noise
        self.noises, self.counts = [1.0] * outputs, [0] * outputs

    def change(self, jacobian: np.ndarray, errors: list[tuple[int, float]]) -> np.ndarray:
        change = np.zeros(jacobian.shape[1])
        for output, error in errors:
            noise = self.fixed_noise or self._noise(output, error)
            block = output % len(self.groups)
            group, covariance = self.groups[block], self.covariances[block]
            slope = jacobian[output, group]
            gain = dsymv(1.0, covariance, slope)
            variance = noise + max(ddot(slope, gain), 0.0)
            change[group] += (error - ddot(slope, change[group])) / variance * gain
            dsyr(-1 / variance, gain, a=covariance, overwrite_a=True)
        self._age()
        return change

    def _noise(self, output: int, error: float) -> float:
        """The mean of the recent squared errors, or for an outlier enough to make it none."""
        self.counts[output] += 1
        share = max(2 / (self.counts[output] + 2), 1 / _NOISE_MEMORY)
        noise, squared = self.noises[output], error * error
        noise = max(noise + share * (min(squared, _OUTLIER * noise) - noise), _LEAST_NOISE)
        self.noises[output] = noise
        return max(noise, squared / _OUTLIER)

    def _age(self) -> None:
        for covariance in self.covariances:
            diagonal = covariance.ravel("F")[:: len(covariance) + 1]
            if self.drift:
                diagonal += self.drift * (self.fixed_noise or min(self.noises))
            # Unchecked, forgetting would blow P up in the directions that the data don't excite.
            if self.forgetting < 1 and diagonal.sum() < len(diagonal):
                covariance /= self.forgetting
