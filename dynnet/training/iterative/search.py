"""The search as a whole: the direct solution or several starts, the horizon, and the winner."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace

import numpy as np

from dynnet.errors import ModelError, check_memory
from dynnet.training.iterative.effort import Effort, choose_effort
from dynnet.training.iterative.job import Job, Outcome, Point
from dynnet.training.iterative.linear_part import find_linear_part
from dynnet.training.iterative.recipe import Start, finish
from dynnet.training.preparation import Task
from dynnet.training.readout.closed_loop import refine
from dynnet.training.readout.solution import is_readout, solve_readout
from dynnet.training.result import Iteration
from dynnet.training.runner import inline, run_tasks, stop_requested
from dynnet.training.settings import Settings

Progress = Callable[[float, str], None]

NO_SKILL = 0.7  # A relative free-run error at which the plant may be chaotic or unstable.


@dataclass(frozen=True)
class Found:
    job: Job
    best: Outcome
    training_error: float
    start_errors: tuple[float, ...]
    penalty: float | None = None


def search(
    task: Task, settings: Settings, executor: Executor | None, progress: Progress | None
) -> Found:
    twin = task.twin
    # An ARX model is a readout too, but regression alone would give it the open loop's bias.
    is_arx = twin.structure.fed_back_outputs and not twin.structure.hidden_state
    direct = is_readout(twin.spec) and not is_arx and not task.training.cross_entropy
    if settings.method == "ridge" or (settings.method == "auto" and direct):
        settings.check_used_by("ridge")
        return solve_directly(task, settings, progress)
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
    brief = replace(effort, starts=1, iterations=min(effort.iterations, 60), refinements=0)
    pilot = _run_starts(replace(job, horizon=1, effort=brief), None, None)
    if free_run and pilot.training_error > min(free_run.training_error, 1) / 2:
        return free_run
    horizon = useful_horizon(job, pilot.best.point)
    if stop_requested():
        return replace(pilot, best=replace(pilot.best, stop_reason=stop_requested() or ""))
    return _run_starts(replace(job, horizon=horizon), executor, progress)


def useful_horizon(job: Job, point: Point) -> int:
    """The longest horizon at which the error is still much nearer to one step's than to 1."""
    sample = job.task.validation or job.task.training
    longest = int((sample.spans[:, 1] - sample.first).max())

    def error(horizon: int) -> float:
        objective = replace(job, horizon=horizon).objective(sample, horizon)
        return objective.error(objective.loss(point.parameters))

    horizon, one_step = 1, error(1)
    limit = one_step + (1 - one_step) / 4
    while 2 * horizon <= min(longest / 2, 256) and error(2 * horizon) <= limit:
        horizon *= 2
    return horizon


def solve_directly(task: Task, settings: Settings, progress: Progress | None) -> Found:
    """Ridge regression for a readout, refined through the loop if the readout is fed back."""
    twin, training, validation = task.twin, task.training, task.validation
    if not is_readout(twin.spec):
        raise ModelError(
            'fit: method="ridge" needs a network in which only the readout is trainable. '
            'Freeze the rest, or use method="auto".'
        )
    features = twin.parameters.size // len(twin.output_channels.columns)
    check_memory(
        80 * features**2,
        f"ridge regression on {features:,} features",
        'Use a smaller reservoir, or method="adam".',
    )
    readout = solve_readout(
        twin,
        training.batch(1),
        validation.batch(1) if validation else None,
        penalty=None if isinstance(settings.penalty, str) else settings.penalty,
        state_noise=settings.state_noise,
        rng=np.random.default_rng(settings.seed),
        refit=settings.refit,
        progress=progress,
    )
    parameters, horizon = readout.parameters, settings.horizon
    training_error = error = float(np.sqrt(readout.loss / training.count))
    if validation:
        error = float(np.sqrt(readout.held_out_loss / validation.count))
    history = [Iteration("ridge", 1, training_error, error if validation else np.nan)]
    if twin.structure.fed_back_outputs:
        if horizon == 1 or settings.method == "ridge" or stop_requested():
            horizon = 1
        else:
            parameters, horizon, training_error, error, steps = refine(task, readout, settings)
            history += steps
    job = Job(task, settings, Effort("ridge", 1, training.rows, 0, 0, 0), horizon)
    best = Outcome(Point(parameters, training.states), error, stop_requested() or "solved", history)
    return Found(job, best, training_error, (error,), readout.penalty)


def _run_starts(job: Job, executor: Executor | None, progress: Progress | None) -> Found:
    effort = job.effort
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
    return Found(job, best, job.training_error(best.point), errors)
