"""Methods that need only the gradient, for problems whose JᵀJ is too large."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from dynnet.solvers.loop import CONVERGED, DIVERGED, Report, Step
from dynnet.solvers.penalties import Penalty

Gradient = Callable[[np.ndarray], tuple[float, np.ndarray]]

UPDATES = 50  # Mini-batches in one of Adam's iterations.
CLIP = 2.0  # Adam cuts a gradient to this many times the length of the recent ones.


@dataclass
class LimitedMemoryBFGS:
    """SciPy's L-BFGS. It finishes well from a good point, and is easily trapped from a poor one."""

    gradient: Gradient
    penalty: Penalty = field(default_factory=Penalty)

    def __call__(self, x: np.ndarray, report: Report) -> str:
        from scipy import optimize

        loss, _ = self.gradient(x)
        if not np.isfinite(loss):
            return DIVERGED
        report(Step(x, loss))
        before = loss + self.penalty.value(x)
        if before == 0:
            return CONVERGED
        floor = 1e-30 * before  # Keeps the logarithm finite at an exact fit.

        def penalised(x: np.ndarray) -> tuple[float, np.ndarray]:
            # The logarithm keeps the minima, and tames the cliffs at the edge of stability,
            # which would otherwise shrink the line search's next step to nothing.
            nonlocal loss
            loss, vector = self.gradient(x)
            total = loss + self.penalty.value(x) + floor
            if not (total < 1e3 * before and np.isfinite(vector).all()):
                return np.log(1e3 * before), np.zeros_like(x)
            return np.log(total), (vector + 2 * self.penalty.half_gradient(x)) / total

        def accepted(x: np.ndarray) -> None:
            nonlocal before
            after = loss + self.penalty.value(x) + floor
            report(Step(x.copy(), loss, 1 - after / before))
            before = after

        limits = {"maxiter": 2**30, "maxfun": 2**30, "ftol": 0, "gtol": 0, "maxcor": 30}
        optimize.minimize(
            penalised, x, jac=True, method="L-BFGS-B", callback=accepted, options=limits
        )
        return CONVERGED


@dataclass
class Adam:
    """Adam on mini-batches, for large networks and from poor starting points.

    `gradient` gives an estimate of the whole loss and gradient from the next mini-batch. One
    iteration is `UPDATES` of them, and the rate falls to zero over the last half of `iterations`.
    """

    gradient: Gradient
    iterations: int
    penalty: Penalty = field(default_factory=Penalty)
    rate: float = 1e-2
    hurry: Callable[[], object] = lambda: False  # Whether to cut the present iteration short.

    def __call__(self, x: np.ndarray, report: Report) -> str:
        mean, square = np.zeros_like(x), np.zeros_like(x)
        rate, usual_length, count, safe = self.rate, np.inf, 0, x
        report(Step(x, self.gradient(x)[0]))
        for iteration in range(self.iterations):
            schedule = min(1, 2 - 2 * iteration / self.iterations)
            losses: list[float] = []
            for _ in range(UPDATES):
                if losses and self.hurry():
                    break
                loss, vector = self.gradient(x)
                vector = vector + 2 * self.penalty.half_gradient(x)
                length = float(np.linalg.norm(vector))
                if not np.isfinite(loss + length):
                    # Undo the update that diverged, and go on more slowly.
                    x, rate, mean = safe, rate / 2, 0 * mean
                    continue
                losses.append(loss)
                if length == 0:
                    continue
                clipped = min(length, CLIP * usual_length)
                usual_length = 0.9 * usual_length + 0.1 * clipped if count else length
                vector *= clipped / length / usual_length
                count += 1
                mean += 0.1 * (vector - mean)
                square += 0.01 * (vector**2 - square)
                direction = mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.99**count)) + 1e-10)
                safe, x = x, x - rate * schedule * direction
            if not losses:
                return DIVERGED
            report(Step(x, float(np.mean(losses))))
            self.penalty.adapt(x, losses[-1], None)
        return CONVERGED
