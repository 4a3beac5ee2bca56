"""A readout's weights and its penalty.

Under teacher forcing, what the readout sees doesn't depend on its weights. So fitting it is a
ridge regression of g⁻¹(target) on those features, where g is the readout's transfer function.
"""

from typing import NamedTuple

import numpy as np

from dynnet.engine.batch import Batch
from dynnet.network.network import Network
from dynnet.solvers.ridge import GramSums, Path, Sums, TriangularSums
from dynnet.training.readout.branches import Branches
from dynnet.training.readout.regressions import Pass, Regressions
from dynnet.training.runner import Progress, stop_requested

_TIE = 1.01  # Losses within this factor count as equal, and the larger penalty is then the safer.
_BRANCHES = 12
_SHORT_RUN, _LONG_RUN = 16, 256


class Readout(NamedTuple):
    """The losses are one step ahead, and come from before the held-out rows were taken in."""

    parameters: np.ndarray
    penalty: float
    loss: float
    held_out_loss: float


def solve_readout(
    net: Network,
    batch: Batch,
    held_out: Batch | None,
    *,
    penalty: float | None,
    state_noise: float,
    rng: np.random.Generator,
    refit: bool,
    progress: Progress | None,
) -> Readout:
    """Minimise SSE + penalty · SSW on `batch`. With `penalty=None`, choose it on `held_out`.

    With `refit`, held-out rows that were cut from the training data join it for the final solution,
    unless the readout is fed back: then they are still needed, to judge the closed loop.
    """
    problem = Regressions(net, batch, held_out, state_noise, int(rng.integers(2**63)), progress)
    fed_back = bool(net.structure.fed_back_outputs)
    found = _Solutions(problem, problem.gather(GramSums, np.zeros_like(net.parameters)), penalty)
    # Where a measurement is missing the prediction is fed back, so the features depend on it.
    has_gaps = fed_back and (batch.measured is None or np.isnan(batch.measured).any())
    if has_gaps:
        found = found.again(GramSums).again(GramSums)
    if found.is_near_floor:
        found = found.again(TriangularSums)

    rows, chosen = found.rows, found.penalties[0]
    if fed_back and rows.is_whole and rows.tail is not None and len(found.penalties) > 1:
        vectors = [problem.parameters(found.at(candidate)) for candidate in found.penalties]
        chosen = found.penalties[_best_in_closed_loop(net, batch, rows.tail, vectors)]
    coefficients = found.at(chosen)
    losses = problem.losses(rows, coefficients)
    if refit and held_out is not None and held_out.inputs is batch.inputs and not fed_back:
        for sums, held in zip(rows.sums, rows.held_out_sums, strict=True):
            sums.merge(held)
        coefficients = [sums.solve(chosen) for sums in rows.sums]
    return Readout(problem.parameters(coefficients), chosen, *losses)


class _Solutions:
    """What one pass over the rows gives. `penalties` are those worth trying, the best first."""

    def __init__(self, problem: Regressions, rows: Pass, given: float | None) -> None:
        self._problem, self.rows, self._given = problem, rows, given
        floor = max(sums.floor for sums in rows.sums)
        self._paths = [] if given is not None else [Path(sums) for sums in rows.sums]
        if given is not None:
            self.penalties, self.is_near_floor = [max(given, floor)], given < floor
            return
        ceiling = max(floor, *(sums.energy for sums in rows.sums))
        # Half decades. Whole decades from two below the best upward are kept for the closed loop.
        grid = 10 ** np.arange(np.ceil(np.log10(floor)), np.log10(ceiling) + 1.5, 0.5)
        losses = np.array([self._loss_on_new_rows(penalty) for penalty in grid])
        best = int(np.flatnonzero(losses <= _TIE * losses.min())[-1])
        others = [*grid[max(best - 4, 0) : best : 2], *grid[best + 2 :: 2]]
        self.penalties, self.is_near_floor = [float(p) for p in (grid[best], *others)], best <= 2

    def at(self, penalty: float) -> list[np.ndarray]:
        """Each regression's coefficients."""
        return [one.solve(penalty) for one in self._paths or self.rows.sums]

    def again(self, kind: type[Sums]) -> "_Solutions":
        """The solutions from another pass, or these if there is no time to finish it."""
        if stop_requested():
            return self
        rows = self._problem.gather(kind, self._problem.parameters(self.at(self.penalties[0])))
        return _Solutions(self._problem, rows, self._given) if rows.is_whole else self

    def _loss_on_new_rows(self, penalty: float) -> float:
        if any(held.rows for held in self.rows.held_out_sums):
            pairs = zip(self.rows.held_out_sums, self.at(penalty), strict=True)
            return self._problem.total([held.losses(solution) for held, solution in pairs])
        return self._problem.total([path.cross_validated_losses(penalty) for path in self._paths])


def _best_in_closed_loop(
    net: Network, batch: Batch, held_out: Batch, candidates: list[np.ndarray]
) -> int:
    """Free-run each candidate from a few measured states.

    One step ahead, a penalty that is too small looks best, though the loop that it closes may be
    unstable. The training rows are tried too, since a short tail may miss the events that show it.
    """
    engines = [net.engine.with_parameters(candidate) for candidate in candidates]
    unseen = Branches(engines[0], held_out, _BRANCHES)
    seen = Branches(engines[0], batch, 2 * _BRANCHES)
    runs = unseen.ahead(_SHORT_RUN), unseen.ahead(_LONG_RUN), seen.ahead(_LONG_RUN)
    losses = np.array([[engine.loss(run) for run in runs] for engine in engines])
    return int(np.argmin(np.log(losses + 1e-300).sum(axis=1)))
