"""Ridge regression for a readout, refined through the loop if the readout is fed back."""

import numpy as np

from dynnet.errors import ModelError, check_memory
from dynnet.training.preparation import Task
from dynnet.training.readout.closed_loop import refine
from dynnet.training.readout.solution import solve_readout
from dynnet.training.result import FitResult, Iteration
from dynnet.training.runner import Progress, stop_requested
from dynnet.training.settings import Settings
from dynnet.training.traits import is_readout

BYTES_PER_SQUARED_FEATURE = 80  # Some ten matrices of doubles are alive at once.


def solve_directly(task: Task, settings: Settings, progress: Progress | None) -> FitResult:
    """The result for the task's twin."""
    twin, training, validation = task.twin, task.training, task.validation
    _check(task, settings)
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
    return FitResult(
        network=twin.with_parameters(parameters),
        stop_reason=stop_requested() or "solved",
        method="ridge",
        horizon=horizon,
        training_error=training_error,
        validation_error=error if validation else np.nan,
        start_errors=(error,),
        history=tuple(history),
        states=None,
        penalty=readout.penalty,
    )


def _check(task: Task, settings: Settings) -> None:
    twin = task.twin
    settings.check_used_by("ridge")
    if not is_readout(twin.spec):
        raise ModelError(
            'fit: method="ridge" needs a network in which only the readout is trainable. '
            'Freeze the rest, or use method="auto".'
        )
    features = twin.parameters.size // len(twin.output_channels.columns)
    check_memory(
        BYTES_PER_SQUARED_FEATURE * features**2,
        f"ridge regression on {features:,} features",
        'Use a smaller reservoir, or method="adam".',
    )
