"""The search as a whole: the horizon, several starts, and the winner."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from dynnet.training.horizons import NO_SKILL, useful_horizon
from dynnet.training.iterative.effort import choose_effort
from dynnet.training.iterative.job import Job, Outcome
from dynnet.training.iterative.linear_part import find_linear_part
from dynnet.training.iterative.recipe import Start, finish
from dynnet.training.preparation import Task
from dynnet.training.result import FitResult
from dynnet.training.runner import Progress, inline, run_tasks, stop_requested
from dynnet.training.settings import Settings

PILOT_ITERATIONS = 60


def search(
    task: Task, settings: Settings, executor: Executor | None, progress: Progress | None
) -> FitResult:
    """The result for the task's twin."""
    twin = task.twin
    effort = choose_effort(task, settings)
    settings.check_used_by(effort.method)
    linear = find_linear_part(twin) if effort.method == "lm" and settings.grow_horizon else None
    job = Job(task, settings, effort, settings.horizon, linear)
    if settings.horizon is not None or settings.free_run or not twin.structure.fed_back_outputs:
        return _run_starts(job, executor, progress)

    free_run = _run_starts(job, executor, progress) if twin.spec.inputs else None
    if free_run and (free_run.training_error < NO_SKILL or stop_requested()):
        return free_run
    # Without inputs, or where they don't decide the output, errors grow until any model is as bad
    # as the mean. An open-loop pilot shows how far ahead there is anything to learn.
    iterations = min(effort.iterations, PILOT_ITERATIONS)
    brief = replace(effort, starts=1, iterations=iterations, refinements=0)
    pilot = _run_starts(replace(job, horizon=1, effort=brief), None, None)
    if free_run and pilot.training_error > min(free_run.training_error, 1) / 2:
        return free_run
    horizon = _pilots_horizon(job, pilot.network.parameters)
    if reason := stop_requested():
        return replace(pilot, stop_reason=reason)
    return _run_starts(replace(job, horizon=horizon), executor, progress)


def _pilots_horizon(job: Job, parameters: np.ndarray) -> int:
    sample = job.task.validation or job.task.training

    def error_at(horizon: int) -> float:
        return replace(job, horizon=horizon).objective(sample, horizon).error_at(parameters)

    return useful_horizon(error_at, error_of_mean=1, longest=sample.longest_scored / 2)


def _run_starts(job: Job, executor: Executor | None, progress: Progress | None) -> FitResult:
    effort = job.effort
    # The starts' share of the progress bar. The rest is for finishing the winner.
    share = 0.5 if effort.rows < job.task.training.rows else 0.98
    starts = [Start(job, index) for index in range(effort.starts)]

    def show(fraction: float, what: str, outcomes: list[Outcome | None]) -> None:
        error = min((outcome.error for outcome in outcomes if outcome), default=np.inf)
        if progress is not None:
            progress(fraction, f"{what}, error {error:.4g}" if error < np.inf else what)

    def waiting(done: int) -> None:
        outcomes = [start.outcome for start in starts]
        steps = sum(min(len(one.history), effort.iterations) for one in outcomes if one)
        fraction = max(done, steps / (effort.iterations + 1)) / len(starts)
        show(share * fraction, f"{done} of {len(starts)} starts done", outcomes)

    outcomes: list[Outcome | None] = []
    if len(starts) > 1 or executor is not None:
        outcomes = run_tasks(starts, executor, waiting)
    finished = [outcome for outcome in outcomes if outcome is not None]
    if not finished:  # There is one start, or Ctrl-C came before any worker answered.
        starts[0].on_step = lambda: waiting(0)
        with inline():
            starts[0]()
        if starts[0].outcome is None:
            raise KeyboardInterrupt
        finished = [starts[0].outcome]
    errors = tuple(outcome.error for outcome in finished)
    best = min(finished, key=lambda outcome: outcome.score)
    before = len(best.history)

    def finishing() -> None:
        steps = min(1, (len(best.history) - before) / (effort.refinements + 1))
        show(share + (1 - share) * steps, "refining on all rows", [best])

    if effort.refinements:
        with inline():
            finish(job, best, finishing)
    best.stop_reason = stop_requested() or best.stop_reason
    show(1.0, best.stop_reason, [best])
    return _result(job, best, errors)


def _result(job: Job, best: Outcome, start_errors: tuple[float, ...]) -> FitResult:
    task, point = job.task, best.point
    network = task.twin.with_parameters(point.parameters)
    return FitResult(
        network=network,
        stop_reason=best.stop_reason,
        method=job.effort.method,
        horizon=job.horizon,
        training_error=job.training_error(point),
        validation_error=best.error if task.validation else np.nan,
        start_errors=start_errors,
        history=tuple(best.history),
        states=[network.state_from(one) for one in point.states] if task.estimated else None,
        penalty=None,
    )
