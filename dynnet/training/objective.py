"""A network's loss on a batch, as the solvers want it: a function of one vector."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dynnet.engine.batch import Batch, Derivatives
from dynnet.engine.engine import Engine
from dynnet.network.network import Network
from dynnet.solvers.least_squares import NormalEquations
from dynnet.solvers.levenberg_marquardt import Projection


@dataclass(frozen=True)
class Objective:
    """x is the parameters, then for each record the start state of the `estimated` signals."""

    network: Network
    batch: Batch
    estimated: tuple[str, ...] = ()

    @cached_property
    def count(self) -> int:
        """How many targets are scored."""
        return max(int(np.count_nonzero(~np.isnan(self._targets))), 1)

    @cached_property
    def _scored_rows(self) -> np.ndarray:
        return ~np.all(np.isnan(self._targets), axis=1)

    def error(self, loss: float) -> float:
        """The root of the mean loss."""
        return float(np.sqrt(loss / self.count)) if np.isfinite(loss) else np.inf

    def start_states(self) -> np.ndarray:
        """The part of x that follows the parameters, as the batch has it."""
        return self.batch.states[:, self._entries].ravel()

    def states(self, x: np.ndarray) -> np.ndarray:
        """Each span's start state."""
        if not self.estimated:
            return self.batch.states
        states = self.batch.states.copy()
        states[:, self._entries] = x[self._size :].reshape(len(states), -1)
        return states

    def error_at(self, x: np.ndarray) -> float:
        return self.error(self.loss(x))

    def starting_from(self, states: np.ndarray) -> "Objective":
        """The same, with other start states for its spans."""
        return replace(self, batch=replace(self.batch, states=states))

    def loss(self, x: np.ndarray) -> float:
        engine, batch = self._at(x)
        return engine.loss(batch)

    def residuals(self, x: np.ndarray) -> np.ndarray:
        """The scored rows' weighted errors, and zero where a target is missing."""
        errors = self.outputs(x) - self._targets
        if self.batch.weights is not None:
            errors *= np.sqrt(self.batch.weights)
        return np.nan_to_num(errors[self._scored_rows], copy=False)

    def gradient(self, x: np.ndarray) -> tuple[float, np.ndarray]:
        engine, batch = self._at(x)
        gradient = engine.gradient(batch, self.estimated)
        return gradient.loss, self._vector(gradient)

    def projector(self, x: np.ndarray) -> Projection:
        """J(x)ᵀ · r(other) is half the gradient at x, for targets that leave those errors."""
        outputs = self.outputs(x)

        def project(other: np.ndarray) -> np.ndarray:
            targets = self._targets + (outputs - self.outputs(other))
            engine, batch = self._at(x)
            gradient = engine.gradient(replace(batch, targets=targets), self.estimated)
            return self._vector(gradient) / 2

        return project

    def outputs(self, x: np.ndarray) -> np.ndarray:
        engine, batch = self._at(x)
        return engine.run(batch)[0]

    def normal_equations(self, x: np.ndarray) -> NormalEquations:
        engine, batch = self._at(x)
        if not batch.cross_entropy:
            return engine.normal_equations(batch, state_of=self.estimated)
        # Squared errors weighted by 1/2p have the gradient and the Fisher matrix of cross-entropy.
        spec = self.network.spec
        sizes = [spec.layers[name].size for name in spec.outputs]
        classes = np.repeat([name in batch.cross_entropy for name in spec.outputs], sizes)
        weights = np.where(classes, 0.5 / np.fmax(engine.run(batch)[0], 1e-12), 1.0)
        if batch.weights is not None:
            weights *= batch.weights
        squares = replace(batch, weights=weights, cross_entropy=())
        return engine.normal_equations(squares, self.estimated)._replace(loss=engine.loss(batch))

    def _vector(self, gradient: Derivatives) -> np.ndarray:
        return np.concatenate([gradient.parameters, gradient.states[:, self._entries].ravel()])

    def _at(self, x: np.ndarray) -> tuple[Engine, Batch]:
        batch = replace(self.batch, states=self.states(x)) if self.estimated else self.batch
        return self.network.engine.with_parameters(x[: self._size]), batch

    @property
    def _targets(self) -> np.ndarray:
        return np.asarray(self.batch.targets)

    @cached_property
    def _size(self) -> int:
        return self.network.parameters.size

    @cached_property
    def _entries(self) -> np.ndarray:
        """Where the estimated signals are in a state."""
        plan = self.network.engine.plan
        return plan.state_entries(plan.signals_named(self.estimated))
