"""Which method a task gets, and how much of it: chosen from counts, so that a seed reproduces."""

from dataclasses import dataclass

import numpy as np

from dynnet.errors import check_memory
from dynnet.network.network import Network
from dynnet.solvers.gradient_methods import UPDATES
from dynnet.training.preparation import Task
from dynnet.training.settings import Settings
from dynnet.training.traits import is_drawn, reachable, state_size, trained_layers

BUDGET = 3e11  # Floating-point operations for the starts together, and again for the best of them.
DEAREST_STEP = 2e10  # Of an LM iteration on the rows that the starts use.
CHEAP_STEP = 5e7  # Below this, leaving rows out saves nothing worth having.
ROWS_PER_PARAMETER = 60  # Targets, strictly. With this many, more rows only refine a minimum.
FEWEST_ROWS = 4000  # That a start works on, if the records have them.
MOST_ITERATIONS = {"lm": 300, "lbfgs": 2000, "adam": 100}
FEWEST_ITERATIONS = 30
WINDOW, LONGEST_WHOLE = 128, 512  # Adam cuts a record into windows only if it is longer than this.


@dataclass(frozen=True)
class Effort:
    method: str
    starts: int
    rows: int  # How many of the training rows each start works on.
    iterations: int  # For a start's last stage.
    refinements: int  # Iterations for the best start on all rows, if the starts used fewer.
    window: int  # The rows that Adam backpropagates through.


def choose_effort(task: Task, settings: Settings) -> Effort:
    twin, training = task.twin, task.training
    size = twin.parameters.size
    row_cost, solve_cost = rtrl_cost(twin), size**3
    enough = ROWS_PER_PARAMETER * size * training.rows / training.count
    rows = int(max(FEWEST_ROWS, enough, CHEAP_STEP / row_cost))
    if training.rows < 1.5 * rows or settings.max_iterations is not None:
        rows = training.rows
    longest = int(np.diff(training.spans).max())
    window = settings.truncation or (longest if longest <= LONGEST_WHOLE else WINDOW)

    method = settings.method
    if method == "auto":
        least_step = min(rows, max(FEWEST_ROWS, enough)) * row_cost + solve_cost
        method = "lm" if least_step <= DEAREST_STEP else "adam"
    _check_size(task, method, longest)
    if method == "lm":
        step, full_step = (count * row_cost + solve_cost for count in (rows, training.rows))
    elif method == "lbfgs":
        step = full_step = training.rows * _bptt_cost(twin) / 5
    else:
        batch_rows = min(training.rows, settings.batch_size * window)
        step = full_step = UPDATES * batch_rows * _bptt_cost(twin)
    if method != "lm":
        rows = training.rows

    starts = settings.starts or 2 * int(np.clip(BUDGET / (300 * step), 1, 4))
    if settings.starts is None and not is_drawn(twin).any():
        starts = 1
    affordable = [BUDGET / starts / step, BUDGET / full_step]
    iterations, refinements = np.clip(affordable, FEWEST_ITERATIONS, MOST_ITERATIONS[method])
    if settings.max_iterations is not None:
        iterations = refinements = settings.max_iterations
    return Effort(method, starts, rows, int(iterations), int(refinements), window)


def _bptt_cost(net: Network) -> float:
    """Operations for one row of a gradient."""
    return 6.0 * sum(np.asarray(weight.values).size for weight in net.spec.weights) + 200


def rtrl_cost(net: Network) -> float:
    """Operations for one row of JᵀJ: carry each recurrent sensitivity forward, then square."""
    spec, reached = net.spec, _reached(net)
    carried = sum(spec.layers[n].size for n in net.structure.output_layers if n in reached)
    taps = sum(
        spec.layers[weight.source].size * sum(delay > 0 for delay in weight.delays)
        for weight in spec.weights
        if weight.source in reached
    )
    links = sum(
        np.asarray(weight.values).size for weight in spec.weights if weight.source in reached
    )
    size, outputs = net.parameters.size, len(net.output_channels.columns)
    return size * (outputs * size + 4.0 * (min(carried * taps, links) + 4 * carried)) + 2000


def _reached(net: Network) -> set[str]:
    """The layers that a trainable value acts on."""
    return reachable(net.structure.graph, trained_layers(net.spec))


def _check_size(task: Task, method: str, longest: int) -> None:
    net, layers = task.twin, task.twin.spec.layers
    size = net.parameters.size + state_size(net, task.estimated) * len(task.training.spans)
    if method == "lm":
        lines = sum((net.structure.depths[n] + 1) * layers[n].size for n in _reached(net))
        needed, what = 8 * size * (8 * size + lines), f"Levenberg-Marquardt on {size:,} parameters"
    elif method == "lbfgs":
        needed = 16 * longest * sum(layer.size for layer in layers.values()) + 8 * 70 * size
        what = f"L-BFGS through a record of {longest:,} rows"
    else:
        return
    check_memory(needed, f"fit: {what}", 'Use method="adam", or a smaller network.')
