"""A point that moves downhill stage by stage, and the best place that it has been."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from dynnet.solvers.gradient_methods import Adam, LimitedMemoryBFGS
from dynnet.solvers.levenberg_marquardt import LevenbergMarquardt
from dynnet.solvers.loop import Method, Step, minimize
from dynnet.solvers.penalties import DECAY, BayesianPenalty, DecayingPenalty, Penalty
from dynnet.training.iterative.job import Job, Outcome, Point
from dynnet.training.iterative.judge import Judge
from dynnet.training.iterative.priors import Noise, bayesian_penalty
from dynnet.training.iterative.windows import Windows
from dynnet.training.objective import Objective
from dynnet.training.result import Iteration
from dynnet.training.runner import stop_requested
from dynnet.training.sample import Sample
from dynnet.training.traits import is_drawn

NO_IMPROVEMENT = "validation stopped improving"
IMPROVED = 0.999  # The share of the lowest held-out error that a step has to get below.
MOST_RECORDED = 1 << 21  # Layer values that acceleration, which backpropagates, may store.


@dataclass(frozen=True)
class Stage:
    """One run of a solver: on which rows, at which horizon, and for how long."""

    name: str
    sample: Sample
    horizon: int | None
    method: str
    iterations: int
    tolerance: float
    patience: float = np.inf  # Iterations without a better validation error.
    is_linear: bool = False  # Whether only the linear part trains.
    penalty: Penalty | None = None  # In place of the one that the settings ask for.
    damping: float = 1e-3
    has_records: bool = True  # Whether the spans start where the training records do.
    is_judged: bool = True


class Descent:
    """`sample` is the training rows that it works on, and `on_step` is called after each step."""

    def __init__(
        self,
        job: Job,
        outcome: Outcome,
        sample: Sample,
        rng: np.random.Generator,
        on_step: Callable[[], None] | None,
    ) -> None:
        self.job, self.outcome, self.sample, self.rng = job, outcome, sample, rng
        self.point, self._on_step = outcome.point, on_step
        self.judge = Judge(job, sample)
        self._steps = len(outcome.history)
        self._noise: Noise  # Of the running stage, if its penalty is Bayesian.

    def run(self, stage: Stage) -> str:
        """Descend from the present point. A stage that can't start leaves it where it was."""
        job, start = self.job, self.point
        estimated = job.task.estimated if stage.has_records else ()
        sample = replace(stage.sample, states=start.states) if estimated else stage.sample
        objective = job.objective(sample, stage.horizon, estimated)
        free = np.arange(len(start.parameters))
        if stage.is_linear and job.linear:
            objective, free = replace(objective, network=job.linear.network), job.linear.free
        elif start.is_linear:
            self._steps = 0  # The nonlinear branches have yet to be trained.
        x = np.concatenate([start.parameters[free], objective.start_states()])
        penalty = stage.penalty or self._penalty(stage, objective, free)
        lowest, waited = np.inf, 0

        def point_at(step: Step) -> Point:
            parameters = start.parameters.copy()
            parameters[free] = step.x[: len(free)]
            strength, optimism = start.strength + np.zeros_like(parameters), start.optimism
            if isinstance(penalty, BayesianPenalty) and penalty.determined:
                strength[free] = np.broadcast_to(penalty.strength, x.shape)[: len(free)]
                optimism = penalty.determined * self._noise.time / objective.count
            return replace(
                start,
                parameters=parameters,
                states=objective.states(step.x) if estimated else start.states,
                horizon=stage.horizon,
                is_linear=stage.is_linear,
                strength=strength,
                damping=step.damping,
                optimism=optimism,
            )

        def watch(step: Step) -> str | None:
            nonlocal lowest, waited
            self.point = point_at(step)
            error = self.offer() if job.task.validation and stage.is_judged else np.nan
            self._record(stage, objective, step, error)
            lowest, waited = (error, 0) if error < IMPROVED * lowest else (lowest, waited + 1)
            tired = job.task.validation and waited > stage.patience
            return stop_requested() or (NO_IMPROVEMENT if tired else None)

        method = self._method(stage, objective, penalty, x)
        solution = minimize(
            method, x, max_iterations=stage.iterations, tolerance=stage.tolerance, watch=watch
        )
        if stage.is_judged and not job.task.validation:
            self.offer()
        return solution.stop_reason

    def offer(self) -> float:
        """Judge the present point, keep it if it is the best yet, and give its error."""
        return self.judge.offer(self.point, self.outcome)

    def _record(self, stage: Stage, objective: Objective, step: Step, held_out: float) -> None:
        slope = None if step.gradient_norm is None else step.gradient_norm / objective.count
        self.outcome.history.append(
            Iteration(
                stage.name, stage.horizon, objective.error(step.loss), held_out, slope, step.damping
            )
        )
        self._steps += 1
        if self._on_step is not None:
            self._on_step()

    def _method(
        self, stage: Stage, objective: Objective, penalty: Penalty, x: np.ndarray
    ) -> Method:
        settings = self.job.settings
        if stage.method == "lbfgs":
            return LimitedMemoryBFGS(objective.gradient, penalty)
        if stage.method == "adam":
            windows = Windows(objective, x, self.job.effort.window, settings.batch_size, self.rng)
            return Adam(windows, stage.iterations, penalty, settings.learning_rate, stop_requested)
        plain = LevenbergMarquardt(objective, penalty, objective.count, stage.damping)
        units = sum(layer.size for layer in objective.network.spec.layers.values())
        bends = settings.accelerate and stage.sample.rows * units <= MOST_RECORDED
        if not bends or stage.is_linear or objective.batch.cross_entropy:
            return plain
        return replace(plain, factor=3.0, projector=objective.projector)

    def _penalty(self, stage: Stage, objective: Objective, free: np.ndarray) -> Penalty:
        task, rule = self.job.task, self.job.settings.penalty
        rest = objective.starting_from(stage.sample.states).start_states()
        centre = np.concatenate([np.zeros(len(free)), rest])
        if rule == "decaying":
            return DecayingPenalty(0.01 * objective.count * DECAY**self._steps, centre)
        if not isinstance(rule, str):
            return Penalty(rule, centre)
        penalised = rule == "bayesian" or objective.estimated or is_drawn(task.twin).any()
        if stage.method != "lm" or not penalised:
            return Penalty()

        self._noise = Noise(objective, self._steps)
        if stage.is_judged and not stage.is_linear:
            held_out_error = self.judge.held_out_error(stage.horizon)
            self._noise.held_out = lambda: held_out_error(self.point)
        point = replace(self.point, is_linear=stage.is_linear, horizon=stage.horizon)
        given_too = rule == "bayesian"
        return bayesian_penalty(task.twin, point, free, rest, self._noise, given_too)
