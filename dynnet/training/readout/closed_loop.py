"""Refines a readout that is fed back, through the loop that it closes.

Ridge regression makes the readout right one step ahead. Levenberg-Marquardt on free runs then
teaches it to recover from its own errors, and a step is kept only if the held-out rows agree.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dynnet.engine.batch import Batch
from dynnet.network.network import Network
from dynnet.solvers.levenberg_marquardt import LevenbergMarquardt
from dynnet.solvers.loop import Step, minimize
from dynnet.solvers.penalties import Penalty
from dynnet.training.horizons import LONGEST_HORIZON, NO_SKILL, useful_horizon
from dynnet.training.iterative.effort import rtrl_cost
from dynnet.training.objective import Objective
from dynnet.training.preparation import Task
from dynnet.training.readout.branches import Branches
from dynnet.training.readout.solution import Readout
from dynnet.training.result import Iteration
from dynnet.training.runner import inline, stop_requested
from dynnet.training.settings import Settings

DEAREST_STEP = 4e9  # Operations for one iteration.
ITERATIONS = 20

_WORTHWHILE = 0.8  # The best of many steps gains a little on the held-out rows by luck alone.
_PATIENCE = 4
_TRAINING_BRANCHES, _HELD_OUT_BRANCHES = 256, 32


class Refined(NamedTuple):
    """The errors are at `horizon`, where None is the whole record."""

    parameters: np.ndarray
    horizon: int | None
    training_error: float
    error: float  # On the held-out rows, if there are any.
    history: list[Iteration]


def refine(task: Task, start: Readout, settings: Settings) -> Refined:
    net, x = task.twin, start.parameters
    judged = task.validation or task.training
    engine = net.engine.with_parameters(x)
    training = Branches(engine, task.training.batch(1), _TRAINING_BRANCHES)
    held_out = Branches(engine, judged.batch(1), _HELD_OUT_BRANCHES)
    horizon = settings.horizon
    free_run = settings.free_run
    if horizon is None and net.spec.inputs and not free_run:
        # Where the inputs don't decide the output, as in chaos, a whole free run says nothing.
        free_run = _error(net, judged.batch(None), x) < NO_SKILL * _spread(judged.batch(1))
    if free_run:
        horizon, trained, judge = LONGEST_HORIZON, task.training.batch(None), judged.batch(None)
    else:
        horizon = horizon or _reach(net, held_out, x)
        trained, judge = training.ahead(horizon), held_out.ahead(horizon)
    most_rows = min(DEAREST_STEP / rtrl_cost(net), 4 * task.training.rows)
    iterations = ITERATIONS if settings.max_iterations is None else settings.max_iterations
    history: list[Iteration] = []
    if task.validation is not None and most_rows >= 4 * x.size:
        # Errors that grow with the horizon make the loss rough, so short runs come first.
        for length in sorted({max(horizon // share, 2) for share in (16, 4, 1)}):
            if stop_requested():
                break
            batch = training.ahead(length, most_rows)
            # The penalty grows with the loss, which would otherwise swamp it. A generator's
            # loss is mostly drift that can be cured, not noise, so there it grows less.
            growth = net.engine.with_parameters(x).loss(batch) / max(start.loss, 1e-300)
            penalty = start.penalty * growth ** (1 if free_run else 0.5)
            x = _Descent(net, batch, judge, length, history).run(x, penalty, iterations)
    errors = _error(net, trained, x), _error(net, judge, x)
    return Refined(x, None if free_run else horizon, *errors, history)


@dataclass
class _Descent:
    net: Network
    batch: Batch
    judge: Batch
    horizon: int
    history: list[Iteration]

    def run(self, x: np.ndarray, penalty: float, iterations: int) -> np.ndarray:
        """The best point on the way, by the judge's rows."""
        best, lowest, waited, count = x, np.inf, 0, _count(self.batch)

        def watch(step: Step) -> str | None:
            nonlocal best, lowest, waited
            error = _error(self.net, self.judge, step.x)
            waited = 0 if error < 0.99 * lowest else waited + 1
            if error < lowest:
                best, lowest = step.x, error
            training_error = float(np.sqrt(step.loss / count))
            self.history.append(
                Iteration("closed loop", self.horizon, training_error, error, damping=step.damping)
            )
            return stop_requested() or ("no gain" if waited > _PATIENCE else None)

        problem = Objective(self.net, self.batch)
        method = LevenbergMarquardt(problem, Penalty(penalty), count, max(penalty / count, 1e-20))
        with inline():
            minimize(method, x, max_iterations=iterations, watch=watch)
        return best if lowest < _WORTHWHILE * _error(self.net, self.judge, x) else x


def _reach(net: Network, branches: Branches, x: np.ndarray) -> int:
    def error_at(horizon: int) -> float:
        return _error(net, branches.ahead(horizon), x)

    return useful_horizon(error_at, _spread(branches.ahead(1)), shortest=2)


def _count(batch: Batch) -> int:
    """How many errors a batch scores. Where its spans overlap, a target counts in each."""
    before = np.cumsum(np.r_[0, np.count_nonzero(~np.isnan(np.asarray(batch.targets)), axis=1)])
    return max(int(np.diff(before[batch.spans]).sum()), 1)


def _error(net: Network, batch: Batch, x: np.ndarray) -> float:
    return float(np.sqrt(net.engine.with_parameters(x).loss(batch) / _count(batch)))


def _spread(batch: Batch) -> float:
    """The error of predicting each output's mean."""
    targets = np.ma.masked_invalid(np.asarray(batch.targets))
    weights = 1 if batch.weights is None else batch.weights
    return float(np.sqrt((weights * (targets - targets.mean(axis=0)) ** 2).mean()))
