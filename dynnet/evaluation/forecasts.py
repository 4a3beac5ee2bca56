"""Forecasts from a measured history, with intervals from the errors that the model made on it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from dynnet.data.records import Records, as_pair, as_records
from dynnet.engine.batch import Batch
from dynnet.errors import DataError, checked_keywords
from dynnet.evaluation.trials import Trial
from dynnet.network.network import Network
from dynnet.network.state import State

PATHS = 2000


@dataclass(frozen=True)
class Forecast:
    """`values` is the free run. Each row lies between `lower` and `upper` with chance `level`."""

    values: Any
    lower: Any
    upper: Any
    level: float | None
    columns: tuple[str, ...]
    history: np.ndarray = field(repr=False)


@checked_keywords
def forecast(
    network: Network,
    u_past: Any,
    y_past: Any,
    u_future: Any = None,
    *,
    steps: int | None = None,
    level: float | None = 0.95,
    seed: int = 0,
) -> Forecast:
    """Continue one measured record for `steps` rows; by default, as far as `u_future` goes.

    The intervals come from many simulated futures, each disturbed by one-step errors from the
    history. They allow for noise like the history's, and take the model and the inputs as right.
    `level=None` skips them.
    """
    if level is not None and not 0 < level < 1:
        raise DataError(f"level is {level!r}. Give a probability between 0 and 1, such as 0.95.")
    if steps is not None and (not isinstance(steps, Integral) or steps < 1):
        raise DataError(f"steps is {steps!r}. Give a whole number of rows, 1 or more.")
    inputs, targets = as_pair(u_past, y_past, network.input_channels, network.output_channels)
    if len(targets.spans) > 1:
        raise DataError(f"The history has {len(targets.spans)} records. Forecast one at a time.")
    future = _future_inputs(network, u_future, steps)
    driven = bool(network.spec.inputs)
    state = network.warm_up(inputs.values if driven else None, targets.values)
    if driven:
        values = network.simulate(future, state=state)
    else:
        values = network.simulate(None, steps=len(future), state=state)
    lower = upper = None
    if level is not None:
        errors = _one_step_errors(network, inputs, targets, level)
        paths = _simulated_paths(network, state, future, errors, np.random.default_rng(seed))
        lower, upper = np.stack([_interval(step, level, len(errors)) for step in paths], axis=1)
    columns = network.output_channels.columns
    if hasattr(u_future, "iloc"):
        rows = as_records(u_future.iloc[: len(future)], network.input_channels, "u_future")
        values = rows.like(values, columns)
        if lower is not None and upper is not None:
            lower, upper = rows.like(lower, columns), rows.like(upper, columns)
    return Forecast(values, lower, upper, level, columns, targets.values)


def _future_inputs(network: Network, u_future: Any, steps: int | None) -> np.ndarray:
    if not network.spec.inputs:
        if steps is None or u_future is not None:
            raise DataError("This network has no inputs. Give steps=, and no u_future.")
        return np.empty((steps, 0))
    names = ", ".join(network.input_channels.columns)
    if u_future is None:
        raise DataError(f"A forecast needs the future inputs ({names}): give a row for each step.")
    future = as_records(u_future, network.input_channels, "u_future")
    if len(future.spans) > 1:
        raise DataError(f"u_future has {len(future.spans)} records. Forecast one at a time.")
    if len(future.values) < (steps or 1):
        raise DataError(
            f"A forecast of {steps or 1} steps needs as many rows of future inputs ({names}), and "
            f"there are {len(future.values)}. Give more rows, or ask for fewer steps."
        )
    return future.values[:steps]


def _one_step_errors(
    network: Network, inputs: Records, targets: Records, level: float
) -> np.ndarray:
    rows, warm_up = len(targets.values), network.structure.longest_delay
    if network.structure.hidden_state:
        # Errors made before the hidden state has settled aren't typical of a forecast's.
        warm_up = max(warm_up, min(50, rows // 5))
    # With fewer errors than this, even the largest of them gives too narrow an interval.
    needed = round(2 / (1 - level)) - 1
    known = int(np.sum(~np.isnan(targets.values[warm_up:]), axis=0).max())
    if known < needed:
        raise DataError(
            f"A {100 * level:g}% interval needs {needed} measured rows of history after the first "
            f"{warm_up}, and there are {known}. Give a longer history, a lower level, or no level."
        )
    trial = Trial(network, inputs, targets, warm_up)
    return (trial.measured - trial.one_step)[warm_up:]


def _simulated_paths(
    network: Network, state: State, future: np.ndarray, errors: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Each step's (paths, outputs) of futures in which a prediction plus an error is fed back.

    Errors are replayed in stretches, so they keep their correlation in time and across outputs.
    One that wasn't measured is NaN, and that step runs free, as it did in the history.
    """
    states = np.tile(state.vector, (PATHS, 1))
    spans = np.arange(PATHS)[:, None] + np.arange(2)
    stretch = max(1, len(errors) // 10)
    for step, row in enumerate(future):
        if step % stretch == 0:
            replayed = min(stretch, len(future) - step)
            evenly = np.linspace(0, len(errors) - replayed + 1, PATHS, endpoint=False)
            starts = rng.permutation(evenly).astype(int)
        inputs = np.tile(row, (PATHS, 1))
        predicted, next_states = network.engine.run(Batch(inputs, spans, states))
        predicted = np.where(np.isnan(predicted), np.inf, predicted)
        outputs = predicted + errors[starts + step % stretch]
        if network.structure.fed_back_outputs:
            _, next_states = network.engine.run(Batch(inputs, spans, states, measured=outputs))
        states = next_states
        yield outputs


def _interval(paths: np.ndarray, level: float, errors: int) -> list[np.ndarray]:
    """The lower and the upper bound of each output at one step."""
    # However many paths there are, they rest on n errors, and the k-th smallest of those has a new
    # one below it with chance k / (n + 1), not k / n.
    tail = max(0.0, ((1 - level) / 2 * (errors + 1) - 0.5) / errors)
    ranks = (tail * np.sum(~np.isnan(paths), axis=0)).astype(int)
    outputs = np.arange(paths.shape[1])
    bounds = []
    for sign in (1, -1):
        # A path that blew up counts against both bounds.
        ordered = np.sort(np.where(np.isinf(paths), -np.inf, sign * paths), axis=0)
        bounds.append(sign * ordered[ranks, outputs])
    return bounds
