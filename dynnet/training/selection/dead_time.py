"""How long each input takes to show in the outputs, from sliding a window through linear fits."""

import numpy as np

from dynnet.data.records import Records
from dynnet.evaluation.baselines import lag_table, rows_with_history

LONGEST = 200  # Dead time, in rows.
WINDOW = 4  # Delays.
MOST_ROWS = 5000
MOST_INPUTS = 20


def dead_times(inputs: Records, targets: Records) -> tuple[int, ...]:
    """For each input column: the first delay that helps beyond chance. An idle input gets 0."""
    width = inputs.values.shape[1]
    longest = min(LONGEST, int(np.median(np.diff(targets.spans))) // 5)
    # Each lag of the outputs loses the rows that follow a gap.
    own_lags = WINDOW if np.isnan(targets.values).any() else 2 * WINDOW
    rows = rows_with_history(targets, own_lags, np.ones(len(targets.values), dtype=bool))
    starts = targets.spans[np.searchsorted(targets.spans[:, 1], rows, side="right"), 0]
    rows = rows[rows - starts >= longest + 2 * WINDOW]
    rows = rows[:: len(rows) // MOST_ROWS + 1]
    delays = [0] * width
    if width > MOST_INPUTS or len(rows) < 5 * WINDOW * (width + targets.values.shape[1]):
        return tuple(delays)

    u, y = _standardised(inputs.values, rows), _standardised(targets.values, rows)
    own_past = lag_table(y, rows, range(1, own_lags + 1)).reshape(len(rows), -1)
    # In a second round, each input is fitted beside the delays found for all the others.
    rounds = 2 if width > 1 else 1
    for column in [*range(width)] * rounds:
        others = [
            lag_table(u[:, other], rows, range(delay, delay + WINDOW))
            for other, delay in enumerate(delays)
            if other != column
        ]
        known = np.hstack([np.ones((len(rows), 1)), own_past, *others])
        lags = lag_table(u[:, column], rows, range(longest + 2 * WINDOW))
        both = np.hstack([lags, y[rows]])
        both -= known @ np.linalg.lstsq(known, both, rcond=1e-10)[0]
        delays[column] = _best_window(both.T @ both, longest, len(rows))
    return tuple(delays)


def _best_window(gram: np.ndarray, longest: int, rows: int) -> int:
    """`gram` holds the products of the input at each lag, and then of the outputs."""
    outputs = slice(longest + 2 * WINDOW, None)

    def cost(start: int, stop: int) -> float:
        """Twice the negative log-likelihood of the fit on these lags."""
        across = gram[start:stop, outputs]
        explained = across * np.linalg.lstsq(gram[start:stop, start:stop], across, rcond=1e-10)[0]
        left = np.diag(gram)[outputs] - explained.sum(axis=0)
        return rows * np.log(np.maximum(left, 1e-10 * np.diag(gram)[outputs] + 1e-18 * rows)).sum()

    chance = (len(gram) - longest - WINDOW) * np.log(rows)
    costs = np.array([cost(start, start + WINDOW) for start in range(longest + 1)])
    # Of windows that fit alike the earliest is taken, as a periodic input has later echoes.
    best = int(np.argmax(costs <= costs.min() + WINDOW * chance))
    if costs[best] + WINDOW * chance >= cost(0, 0):
        return 0
    # A response may begin weakly before that window, or only within it.
    stop = best + 2 * WINDOW
    starts = range(max(0, best - WINDOW), best + WINDOW)
    return min(starts, key=lambda start: cost(start, stop) - start * chance)


def _standardised(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    deviation = values[rows].std(axis=0)
    varies = (np.ptp(values[rows], axis=0) > 0) & (deviation > 0)
    return (values - values[rows].mean(axis=0)) / np.where(varies, deviation, np.inf)
