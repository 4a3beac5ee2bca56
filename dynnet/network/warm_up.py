"""Estimating the hidden state at the start of a measured history."""

from dataclasses import dataclass, replace

import numpy as np

from dynnet.engine.batch import Batch, NormalEquations
from dynnet.engine.engine import Engine
from dynnet.solvers.levenberg_marquardt import LevenbergMarquardt
from dynnet.solvers.loop import minimize
from dynnet.solvers.penalties import Penalty

MOST_UNKNOWNS = 512  # A larger hidden state, such as a big reservoir's, is left to settle.
SETTLED = 1e-6  # The share of a change to the start that may remain at the end.
PUSH = 1e3  # How many nudges take the state far enough to show whether its sign is hidden.


def estimate_starts(engine: Engine, hidden: tuple[str, ...], batch: Batch, lead: int) -> np.ndarray:
    """The records' start states, with `hidden` fitted wherever the history doesn't outlast it.

    The first `lead` rows only fill the measured delay lines, so their errors say nothing.
    """
    assert batch.measured is not None
    starts = batch.copy_states()
    entries = engine.plan.state_entries(engine.plan.signals_named(hidden))
    if len(entries) > MOST_UNKNOWNS:
        return starts
    nudge = np.zeros(starts.shape[1])
    nudge[entries] = np.random.default_rng(0).uniform(-0.5, 0.5, len(entries))
    predictions, ends = engine.run(batch)
    _, nudged_ends = engine.run(replace(batch, states=starts + nudge))
    with np.errstate(invalid="ignore"):
        (unsettled,) = np.nonzero(np.abs(nudged_ends - ends).max(axis=1) > SETTLED)

    for record in unsettled:
        rows = slice(*batch.spans[record])
        measured = batch.measured[rows]
        targets = measured.copy()
        targets[:lead] = np.nan
        weights = _output_weights(predictions[rows], targets)
        if weights is None:
            continue
        span = np.array([[0, len(targets)]])
        history = Batch(batch.inputs[rows], span, starts[record][None], measured, targets, weights)
        problem = _Start(engine, hidden, entries, history, int(np.sum(~np.isnan(targets))))
        ambiguous = problem.hides_sign(PUSH * nudge[entries], predictions[rows])
        starts[record, entries] = problem.search() if ambiguous else problem.descend()
    return starts


def _output_weights(predictions: np.ndarray, targets: np.ndarray) -> np.ndarray | None:
    """Weights that make the outputs count alike. None if there is no finite error to lessen."""
    counts = np.count_nonzero(~np.isnan(targets), axis=0)
    with np.errstate(over="ignore"):
        squares = np.nansum((predictions - targets) ** 2, axis=0)
    if not 0 < squares.sum() < np.inf:
        return None
    weights = np.divide(counts, squares, out=np.zeros(len(counts)), where=squares > 0)
    return np.broadcast_to(weights, targets.shape)


@dataclass
class _Start:
    """Least squares over one record's hidden start, with a penalty toward `initial`."""

    engine: Engine
    hidden: tuple[str, ...]
    entries: np.ndarray
    history: Batch
    count: int  # of the measured targets

    def __post_init__(self) -> None:
        self.initial = self.history.states[0, self.entries]
        self.penalty = Penalty(0.0, self.initial)

    def hides_sign(self, push: np.ndarray, unpushed: np.ndarray) -> bool:
        """Whether opposite pushes to the start move an output alike, as they do through abs."""
        up, down = (self.engine.run(self._from(self.initial + p))[0] for p in (push, -push))
        with np.errstate(over="ignore", invalid="ignore"):
            odd, even = np.abs([up - down, up + down - 2 * unpushed]).sum(axis=1)
            return bool((odd < even / 10).any())

    def descend(self, x: np.ndarray | None = None) -> np.ndarray:
        method = LevenbergMarquardt(self, self.penalty, damping=1e-8)
        start = self.initial if x is None else x
        return minimize(method, start, max_iterations=30, tolerance=1e-8).x

    def search(self) -> np.ndarray:
        """Descend again from two states that the run passes through, and from their mirror images.

        Random states do worse, since the plant can't reach most of them. A rival must halve the
        loss, or noise would decide between minima that fit about as well.
        """
        first = self.descend()
        run, rows = self._from(first), len(self.history.inputs)
        spans = np.array([[0, rows // 2], [0, rows]])
        _, ends = self.engine.run(replace(run, spans=spans, states=run.states[[0, 0]]))
        passed = ends[:, self.entries]
        rival = min(map(self.descend, [*passed, *(2 * self.initial - passed)]), key=self.loss)
        return rival if 2 * self.loss(rival) < self.loss(first) else first

    def _from(self, x: np.ndarray) -> Batch:
        states = self.history.copy_states()
        states[0, self.entries] = x
        return replace(self.history, states=states)

    def loss(self, x: np.ndarray) -> float:
        return self.engine.loss(self._from(x))

    def normal_equations(self, x: np.ndarray) -> NormalEquations:
        local = self.engine.normal_equations(self._from(x), self.hidden, parameters=False)
        if np.isfinite(local.loss + local.matrix.trace()) and local.matrix.trace() > 0:
            self.penalty.strength = self._likeliest_penalty(local, x - self.initial)
        return local

    def _likeliest_penalty(self, local: NormalEquations, moved: np.ndarray) -> float:
        """The α of greatest marginal likelihood, in the problem linearised here.

        So a clean history pins the state down, and a noisy or short one barely moves it.
        """
        loss, matrix, vector = local
        loss += moved @ (matrix @ moved - 2 * vector)
        curvatures, directions = np.linalg.eigh(matrix)
        slopes = directions.T @ (vector - matrix @ moved)
        alphas = curvatures[-1] * np.logspace(-12, 3, 61)[:, None]
        damped = np.maximum(curvatures, 0) + alphas
        misfit = np.maximum(loss - (slopes**2 / damped).sum(axis=1), 1e-14 * abs(loss) + 1e-300)
        cost = self.count * np.log(misfit) + np.log(damped / alphas).sum(axis=1)
        return float(alphas[cost.argmin(), 0])
