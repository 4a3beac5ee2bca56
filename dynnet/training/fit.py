"""`fit`: train a network so that it free-runs well on new data."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from dynnet.errors import DivergenceError, ModelError, checked_keywords
from dynnet.network import scaling
from dynnet.network.network import Network
from dynnet.network.state import State
from dynnet.training.iterative.search import search
from dynnet.training.preparation import Task, prepare, state_units
from dynnet.training.readout.direct import solve_directly
from dynnet.training.result import FitResult
from dynnet.training.runner import INTERRUPTED, TIME_LIMIT, Progress, limited
from dynnet.training.settings import BATCH_SIZE, LEARNING_RATE, Settings
from dynnet.training.traits import is_readout


@checked_keywords
def fit(
    net: Network,
    u: Any,
    y: Any,
    *,
    seed: int = 0,
    method: str = "auto",
    penalty: str | float = "auto",
    horizon: float | None = None,
    grow_horizon: bool = True,
    validation: float | tuple[Any, Any] = 0.2,
    refit: bool = True,
    warm_up: int | None = None,
    state: State | Sequence[State] | None = None,
    estimate_state: bool | None = None,
    weights: Any = None,
    cross_entropy: bool | None = None,
    starts: int | None = None,
    max_iterations: int | None = None,
    standardize: bool = True,
    accelerate: bool = True,
    remedies: Sequence[str] | None = None,
    learning_rate: float = LEARNING_RATE,
    batch_size: int = BATCH_SIZE,
    truncation: int | None = None,
    state_noise: float = 0.0,
    time_limit: float | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> FitResult:
    """Train `net` so that it free-runs well on new data. docs/training.md says when to change what.

    A time limit or Ctrl-C ends it early, with the best network so far.

    Args:
        u, y: One record or several. NaN in `y` is "not measured". `u` is None without inputs.
        seed: Draws the starts. Without a time limit, the same seed gives the same network.
        method: "lm", "lbfgs", "adam" or "ridge". "auto" picks one from the graph.
        penalty: On the weights: "bayesian", "decaying", or a fixed α. "auto" is Bayesian for
            drawn values, and none for given ones.
        horizon: How many steps the network runs from a measurement. 1 is open loop, and
            `math.inf` the whole record. None is the whole record unless that proves useless.
        grow_horizon: Whether to begin with the linear part and with short horizons.
        validation: The share of rows to hold out, or `(u, y)` to judge by.
        refit: Whether the winner ends with two steps that include the rows held out.
        warm_up: The rows of each record that only set the state. By default the longest delay,
            a reservoir's washout, or none if `state` is given.
        state: Where every record starts, or a list with one for each. It is held constant.
        estimate_state: Whether to fit each record's hidden start state. By default, if it is small.
        weights: Multiply the squared errors: one for each output, each row, or each entry of `y`.
        cross_entropy: Whether softmax outputs are scored by it. By default they are.
        starts: How many. By default 2 to 8, or one if no value is left to draw.
        max_iterations: For the last stage of each start.
        standardize: Whether to train in standardised units, with errors over their deviations.
        accelerate: Whether Levenberg-Marquardt bends its steps. False is MATLAB's `trainlm`.
        remedies: For spurious valleys: any of "switch_sequences", "random_states" and
            "decaying_penalty". By default all three, when a start stalls.
        learning_rate, batch_size, truncation: For Adam: its step, and the number and the length of
            the windows in a mini-batch.
        state_noise: For ridge regression: the noise on the reservoir's state in training.
        time_limit: In seconds.
        executor: Runs the starts, in place of local threads.
        progress: Called with the fraction done and a line of text.
    """
    if remedies is not None:
        remedies = (remedies,) if isinstance(remedies, str) else tuple(remedies)
    settings = Settings(
        seed=seed,
        method=method,
        penalty=penalty,
        horizon=None if horizon == np.inf else horizon,  # type: ignore[arg-type]
        free_run=horizon == np.inf,
        refit=refit,
        accelerate=accelerate,
        grow_horizon=grow_horizon,
        warm_up=warm_up,
        estimate_state=estimate_state,
        cross_entropy=cross_entropy,
        starts=starts,
        max_iterations=max_iterations,
        standardize=standardize,
        remedies=remedies,
        learning_rate=learning_rate,
        batch_size=batch_size,
        truncation=truncation,
        state_noise=state_noise,
        time_limit=time_limit,
    )
    if not isinstance(net, Network):
        raise ModelError(f"fit: net is a {type(net).__name__}. Give a Network, as `load` returns.")
    if not net.parameters.size:
        raise ModelError(
            "fit: the network has nothing to train. Set `trainable: true` on a weight."
        )
    with limited(time_limit):
        task, units = prepare(net, u, y, validation, state, weights, settings)
        if method == "ridge" or (method == "auto" and _suits_regression(task)):
            result = solve_directly(task, settings, progress)
        else:
            result = search(task, settings, executor, progress)
    error = result.validation_error if task.validation else result.training_error
    if not np.isfinite(error) and result.stop_reason not in (INTERRUPTED, TIME_LIMIT):
        raise DivergenceError(
            "fit: the network diverges on these records from every start, and training found no "
            "stable one. Check its frozen and given feedback weights, or give a short `horizon`."
        )
    return _in_user_units(result, net, units)


def _suits_regression(task: Task) -> bool:
    structure = task.twin.structure
    # An ARX model is a readout too, but regression alone would give it the open loop's bias.
    is_arx = structure.fed_back_outputs and not structure.hidden_state
    return is_readout(task.twin.spec) and not is_arx and not task.training.cross_entropy


def _in_user_units(result: FitResult, net: Network, units: dict[str, scaling.Units]) -> FitResult:
    """The result for `net`, from the result for its twin."""
    network = Network(scaling.from_twin(result.network.spec, net.spec, units))
    if result.states is None:
        return replace(result, network=network)
    to_user = state_units(net, units).inverse()
    states = [network.state_from(to_user.convert(state.vector)) for state in result.states]
    return replace(result, network=network, states=states)
