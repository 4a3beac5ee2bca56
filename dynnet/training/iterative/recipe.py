"""The stages that one start goes through, and those that finish the best of them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from dynnet.network.initial_values import redraw
from dynnet.network.network import Network
from dynnet.solvers.loop import CONVERGED
from dynnet.solvers.penalties import DECAY, DecayingPenalty
from dynnet.training.horizons import NO_SKILL
from dynnet.training.iterative.descent import Descent, Stage
from dynnet.training.iterative.job import Job, Outcome, Point
from dynnet.training.iterative.priors import correlation_time
from dynnet.training.runner import stop_requested
from dynnet.training.sample import Sample
from dynnet.training.settings import REMEDIES
from dynnet.training.traits import is_drawn

EXACT = 1e-12  # A relative error that only rounding leaves.
REFIT_STEPS = 2  # More would undo the early stop.
MOST_OPTIMISM = 0.25  # A point that has more is too near overfitting for steps that aren't judged.
LONGEST_STAGE = 300  # The horizon after this is the whole record.
GOOD_FIT = 0.1  # A relative error that calls for no second try.
REMEDY_ROUNDS, REMEDY_STEPS = 10, 5
SHAKE = 0.1  # The deviation of the noise on a start state.


@dataclass
class Start:
    """One start, as a task for the runner."""

    job: Job
    index: int
    on_step: Callable[[], None] | None = None
    outcome: Outcome | None = field(default=None, init=False)  # As it stands, to show progress.

    def __call__(self) -> Outcome:
        job, task, seed = self.job, self.job.task, self.job.settings.seed
        rng = np.random.default_rng([seed, self.index])
        parameters = task.twin.parameters
        if self.index or seed:  # With the default seed, the first start is the network as it came.
            parameters = Network(redraw(task.twin.spec, rng)).parameters
        if job.linear:
            parameters[job.linear.branches] = 0
        is_linear = job.linear is not None
        is_anchored = is_linear and self.index % 2 == 0
        point = Point(parameters, task.training.states, job.horizon, is_linear, is_anchored)
        self.outcome = Outcome(point, stop_reason=CONVERGED)
        descent = Descent(job, self.outcome, _share(job), rng, self.on_step)
        _follow(descent, self._stages(descent))
        return self.outcome

    def _stages(self, descent: Descent) -> Iterator[Stage]:
        job, settings = self.job, self.job.settings
        last = _last_stage(job, descent.sample, job.effort.iterations)
        grow = settings.grow_horizon
        if not is_drawn(job.task.twin).any():
            if job.training_error(descent.point) < EXACT:
                return
            grow = grow and (self.index % 2 == 1 or _is_poor(descent))

        if job.linear:
            # Anchored starts add the branches to the free-running linear model, and keep its
            # feedback so as to stay stable. The others go on from the one-step model.
            iterations = min(50, last.iterations)
            linear = Stage(
                "linear", last.sample, last.horizon, "lm", iterations, 1e-3, is_linear=True
            )
            stages = [*list(_growing(job, linear))[::2], linear]
            yield from stages if descent.point.is_anchored else stages[:1]
        if grow:
            yield from _growing(job, last)
        yield last
        if remedies := _chosen_remedies(descent):
            yield from _remedies(descent, last, remedies)
            yield last
        if job.effort.method == "adam" and settings.method == "auto":
            descent.point = descent.outcome.point
            yield replace(last, name="lbfgs", method="lbfgs", patience=20)


def finish(job: Job, best: Outcome, on_step: Callable[[], None]) -> None:
    """Give the best start the training rows that it hasn't seen, and then the held-out ones."""
    task = job.task
    descent = Descent(job, best, task.training, np.random.default_rng(job.settings.seed), on_step)
    if job.effort.rows < task.training.rows and not stop_requested():
        best.score = np.inf
        last = _last_stage(job, task.training, job.effort.refinements)
        _follow(descent, [replace(last, name="all training rows")])
    if task.whole and job.settings.refit and job.effort.method == "lm" and best.history:
        _take_in_held_out_rows(descent, task.whole)


def _take_in_held_out_rows(descent: Descent, whole: Sample) -> None:
    """Go on briefly as the best point was being trained, since that is what validation chose.

    The result is dropped if it suits the new rows at the cost of the old ones.
    """
    job, best = descent.job, descent.outcome
    before = descent.point = best.point
    if stop_requested() or before.damping is None or before.optimism > MOST_OPTIMISM:
        return
    iterations = min(REFIT_STEPS, job.effort.refinements)
    stage = Stage("held-out rows too", whole, before.horizon, "lm", iterations, 1e-4)
    descent.run(replace(stage, is_linear=before.is_linear, damping=before.damping, is_judged=False))
    after, everything = descent.point, job.objective(whole, job.horizon)
    if (
        job.error(everything, after) <= 1.02 * job.error(everything, before)
        and job.training_error(after) <= 1.5 * job.training_error(before)
        and descent.judge.escapes(after) <= descent.judge.escapes(before)
        and descent.judge.creep(after, best.error) <= descent.judge.creep(before, best.error)
    ):
        best.point = after


def _follow(descent: Descent, stages: Iterable[Stage]) -> None:
    descent.offer()
    for stage in stages:
        if stop_requested():
            return
        descent.outcome.stop_reason = descent.run(stage)


def _is_poor(descent: Descent) -> bool:
    """Whether the training error is large, and not for noise that no model could explain."""
    job, point = descent.job, descent.point
    objective = job.objective(replace(job.task.training, states=point.states), job.horizon)
    error = objective.error_at(point.parameters)
    if GOOD_FIT < error < NO_SKILL:
        return correlation_time(objective.residuals(point.parameters)) > 3
    return error > GOOD_FIT


def _share(job: Job) -> Sample:
    """The training rows that a start works on."""
    task, rows, structure = job.task, job.effort.rows, job.task.twin.structure
    if rows >= task.training.rows:
        return task.training
    if task.estimated or (structure.hidden_state and len(task.training.spans) < 8):
        return task.training.heads(rows)
    rng = np.random.default_rng(job.settings.seed)
    return task.training.stretches(rows, sum(structure.depths.values()), rng)


def _last_stage(job: Job, sample: Sample, iterations: int) -> Stage:
    method = job.effort.method
    patience = {"lm": 30, "lbfgs": 200, "adam": np.inf}[method]
    tolerance = 1e-4 if method == "lm" else 1e-6
    return Stage(method, sample, job.horizon, method, iterations, tolerance, patience)


def _growing(job: Job, last: Stage) -> Iterator[Stage]:
    """Brief stages at the horizons below the last one's."""
    if not job.task.twin.structure.fed_back_outputs:
        return
    horizon, iterations = 1, min(10, math.ceil(last.iterations / 8))
    while horizon < min(last.horizon or last.sample.longest_scored / 2, LONGEST_STAGE):
        count = 2 * iterations if horizon == 1 else iterations
        yield replace(last, horizon=horizon, iterations=count, tolerance=3e-3, patience=np.inf)
        horizon *= 4


def _chosen_remedies(descent: Descent) -> tuple[str, ...]:
    job, settings = descent.job, descent.job.settings
    if settings.remedies is not None:
        return settings.remedies
    # A network that grew from a linear model didn't begin among the spurious valleys.
    at_risk = job.task.twin.structure.loops and not job.linear
    affordable = job.effort.method == "lm" and settings.max_iterations is None
    return REMEDIES if at_risk and affordable and _is_poor(descent) else ()


def _remedies(descent: Descent, last: Stage, remedies: tuple[str, ...]) -> Iterator[Stage]:
    """Shake a stalled descent: a spurious valley moves with the data, and a true one stays."""
    rng, warm_up = descent.rng, descent.job.task.twin.structure.longest_delay
    for turn in range(REMEDY_ROUNDS):
        sample, penalty = last.sample, None
        if "switch_sequences" in remedies:
            sample = sample.stretches(sample.rows // 2, warm_up, rng)
        if "random_states" in remedies:
            # Warm-up rows would overwrite the outputs' part of the state, so they are shaken too.
            states = sample.states + SHAKE * rng.standard_normal(sample.states.shape)
            shake = SHAKE * rng.standard_normal(sample.outputs.shape) * ~sample.scored[:, None]
            sample = replace(sample, states=states, outputs=sample.outputs + shake)
        if "decaying_penalty" in remedies:
            penalty = DecayingPenalty(0.1 * sample.count * DECAY ** (REMEDY_STEPS * turn))
        yield replace(
            last,
            name="remedies",
            sample=sample,
            iterations=REMEDY_STEPS,
            penalty=penalty,
            has_records=False,
        )
