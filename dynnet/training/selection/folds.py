"""Cutting records into folds, and trying a candidate on one: train on the rest, and score there."""

from dataclasses import dataclass, field

import numpy as np

from dynnet.data.records import Records
from dynnet.errors import DivergenceError
from dynnet.evaluation.scores import evaluate
from dynnet.network.network import Network
from dynnet.training.fit import fit
from dynnet.training.runner import INTERRUPTED, TIME_LIMIT
from dynnet.training.sample import pieces
from dynnet.training.selection.candidates import Candidate, Plant

FOLDS = 4
MOST_ROWS = 12_000  # Candidates are told apart on this many. The winner is trained on all.
MOST_PARAMETERS = 700
MOST_RECORDS = 40  # Held out. More are too short to show a hidden state, and each costs a fit.
PLENTY = 8000  # With this many measured values, one fold tells candidates apart.

Rows = tuple[list[np.ndarray] | None, list[np.ndarray]]


@dataclass(frozen=True)
class Fold:
    """Each held-out record begins with `warm_up` rows from before it, which aren't scored."""

    training: Rows
    held_out: Rows
    warm_up: int
    rows: int  # How many are scored.
    deviation: np.ndarray

    def error(self, network: Network, horizon: float) -> float:
        """The held-out RMSE over each output's deviation, averaged over the outputs.

        With a finite horizon it is also averaged over 1, 2, 4, ... steps ahead, up to that.
        """
        trial = evaluate(network, *self.held_out, warm_up=self.warm_up).trial
        runs = [trial.free_run]
        if horizon < np.inf:
            runs = [trial.ahead(2**power) for power in range(int(horizon).bit_length())]
        return float(np.nanmean([trial.rmse(run) / self.deviation for run in runs]))

    def runs_away(self, network: Network) -> bool:
        """Repeating the inputs shows an instability that is too slow for the fold itself."""
        if self.training[0] is None:
            return False
        try:
            outputs = network.simulate(np.concatenate(self.training[0] * 8))
        except DivergenceError:
            return True
        return bool((np.ptp(outputs, axis=0) > 100 * self.deviation).any())


@dataclass(frozen=True)
class Attempt:
    """One candidate, trained for one fold."""

    candidate: Candidate
    network: Network = field(repr=False)
    error: float
    horizon: float
    cut_short: bool
    runs_away: bool


def attempt(
    candidate: Candidate, plant: Plant, fold: Fold, horizon: float | None, seed: int, seconds: float
) -> Attempt | None:
    """None if the candidate is too large for the data, or can't be made stable.

    With `horizon=None`, `fit` chooses one.
    """
    seed = 10 * seed + candidate.draw
    network = candidate.build(plant, seed)
    targets = sum(np.count_nonzero(~np.isnan(record)) for record in fold.training[1])
    smallest = candidate.family == "linear" and candidate.order <= 2
    limit = targets if candidate.family == "ESN" else min(targets / 3, MOST_PARAMETERS)
    if network.parameters.size > limit and not smallest:
        return None
    if network.structure.hidden_state and len(fold.held_out[1]) > MOST_RECORDS:
        return None
    try:
        result = fit(
            network,
            *fold.training,
            seed=seed,
            horizon=horizon,
            validation=fold.held_out,
            refit=False,
            starts=2 if targets < PLENTY / 2 else 1,
            time_limit=seconds,
        )
    except DivergenceError:
        return None
    horizon = horizon or result.horizon or np.inf
    error = fold.error(result.network, horizon)
    cut_short = result.stop_reason in (TIME_LIMIT, INTERRUPTED)
    runs_away = horizon == np.inf and fold.runs_away(result.network)
    return Attempt(candidate, result.network, error, horizon, cut_short, runs_away)


def cut_folds(inputs: Records, targets: Records, warm_up: int) -> list[Fold]:
    """Folds of consecutive rows, the last rows first. No row is ever moved in time."""
    starts, stops = _sampled(targets.spans, warm_up).T
    lengths = np.maximum(stops - starts - warm_up, 0)
    ends = np.cumsum(lengths)
    deviation = np.nanstd(targets.values, axis=0)
    varies = deviation > 1e-12 * np.nanmax(np.abs(targets.values), axis=0)
    deviation = np.where(varies, deviation, np.inf)  # A constant output adds no error.

    def between(low: int, high: int) -> list[slice]:
        """The stretches whose scored rows are these of all the scored rows."""
        first, last = (np.clip(edge - ends + lengths, 0, lengths) for edge in (low, high))
        return [
            slice(start + begin, start + warm_up + end)
            for start, begin, end in zip(starts, first, last, strict=True)
            if not np.isnan(targets.values[start + warm_up + begin : start + warm_up + end]).all()
        ]

    def rows(stretches: list[slice]) -> Rows:
        u, y = ([whole.values[part] for part in stretches] for whole in (inputs, targets))
        return (u if inputs.values.shape[1] else None), y

    folds = []
    for index in reversed(range(FOLDS)):
        low, high = ends[-1] * index // FOLDS, ends[-1] * (index + 1) // FOLDS
        training, held_out = between(0, low) + between(high, ends[-1]), between(low, high)
        if training and held_out:
            folds.append(Fold(rows(training), rows(held_out), warm_up, int(high - low), deviation))
    return folds


def _sampled(spans: np.ndarray, warm_up: int) -> np.ndarray:
    """The records; or, if they are long, stretches from all over them."""
    if np.diff(spans).sum() <= 1.25 * MOST_ROWS:
        return spans
    length = max(MOST_ROWS // 8, 10 * warm_up)
    record, index = pieces(spans[:, 1] - spans[:, 0], length)
    starts = spans[record, 0] + index * length
    stretches = np.column_stack([starts, np.minimum(starts + length, spans[record, 1])])
    count = round(len(stretches) * MOST_ROWS / np.diff(spans).sum())
    return stretches[np.linspace(0, len(stretches) - 1, max(count, 1)).round().astype(int)]
