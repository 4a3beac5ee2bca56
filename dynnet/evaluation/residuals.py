"""Residual tests: can the one-step errors be predicted from their own past, or from an input?"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from dynnet.evaluation.trials import Trial, known_mean, root_mean_square

SIGNIFICANCE = 0.001
WHITENING_ORDER = 8
# Errors this small beside the output's deviation are rounding, or what a solver left over.
NEGLIGIBLE = 1e-4


@dataclass(frozen=True)
class ResidualTest:
    """The correlation of one output's errors with an input, or with themselves, lag by lag."""

    output: str
    input: str | None
    lags: np.ndarray
    correlation: np.ndarray
    standard_error: np.ndarray

    @property
    def bound(self) -> np.ndarray:
        """The band that holds every lag at once, with probability 1 - SIGNIFICANCE, by chance."""
        return self.standard_error * NormalDist().inv_cdf(1 - SIGNIFICANCE / 2 / len(self.lags))

    @property
    def p_value(self) -> float:
        """Of the lag that lies furthest out, times the number of lags (Bonferroni)."""
        furthest = np.max(np.abs(self.correlation) / self.standard_error)
        return min(1.0, len(self.lags) * math.erfc(furthest / math.sqrt(2)))

    @property
    def passed(self) -> bool:
        return self.p_value >= SIGNIFICANCE

    @property
    def lag(self) -> int:
        """Where the correlation is strongest."""
        return int(self.lags[np.abs(self.correlation).argmax()])

    @property
    def peak(self) -> float:
        return float(self.correlation[np.abs(self.correlation).argmax()])


def residual_tests(trial: Trial) -> list[ResidualTest]:
    """For each output whose errors can be tested: whiteness, then each input that varies."""
    network, errors = trial.network, trial.measured - trial.one_step
    wanted = min(max(40, 2 * network.structure.longest_delay), 200)
    longest = min(wanted, trial.longest_scored_lag // 4)
    size = root_mean_square(errors)
    testable = np.isfinite(size) & (size > NEGLIGIBLE * trial.deviation) & (longest > 0)
    inputs = [
        (name, column, _whitening_filter(trial, column))
        for name, column in zip(network.input_channels.columns, trial.inputs.values.T, strict=True)
        if np.ptp(column) > 0
    ]
    tests = []
    for index in np.flatnonzero(testable):
        output, error = network.output_channels.columns[index], errors[:, index]
        tests.append(whiteness(trial, output, error, longest))
        for name, column, taps in inputs:
            # With the input whitened, and the errors filtered alike, the correlation is the impulse
            # response that the model lacks, and isn't smeared over the neighbouring lags.
            filtered = _filter(trial, error, taps), _filter(trial, column, taps)
            lags = np.arange(longest + 1)
            tests.append(ResidualTest(output, name, lags, *_correlate(trial, *filtered, lags)))
    return tests


def whiteness(trial: Trial, output: str, error: np.ndarray, longest: int) -> ResidualTest:
    lags = np.arange(1, longest + 1)
    return ResidualTest(output, None, lags, *_correlate(trial, error, error, lags))


def _correlate(
    trial: Trial, late: np.ndarray, early: np.ndarray, lags: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The correlation of late(t) with early(t - lag), and its standard error if there is none."""
    same = late is early
    rows = max(1, int(np.sum(~np.isnan(late))))
    late, early = _standardise(late), _standardise(early)
    correlation = _lagged_sums(trial, late, early, lags) / rows
    # From the products' own squares, so that outliers and bursts of noise raise no alarm.
    variance = np.maximum(_lagged_sums(trial, late**2, early**2, lags), rows) / rows**2
    if not same:
        # Bartlett's formula, for the colour that whitening leaves in a smooth or periodic input.
        colours = (_lagged_sums(trial, x, x, lags) / max(x @ x, 1.0) for x in (late, early))
        variance *= max(1.0, 2 * np.dot(*colours) - 1)
    return correlation, np.sqrt(variance)


def _lagged_sums(trial: Trial, late: np.ndarray, early: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """Σ late(t) · early(t - lag), within each record."""
    return np.array(
        [(late * (trial.age >= lag))[lag:] @ early[: len(early) - lag] for lag in lags.tolist()]
    )


def _standardise(values: np.ndarray) -> np.ndarray:
    centred = np.nan_to_num(values - known_mean(values))
    deviation = np.sqrt(centred @ centred / max(1, np.sum(~np.isnan(values))))
    return centred / (deviation or 1.0)


def _whitening_filter(trial: Trial, column: np.ndarray) -> np.ndarray:
    """The taps of the input's prediction-error filter, by Yule-Walker."""
    lags = np.arange(min(WHITENING_ORDER, int(trial.age.max()) // 10) + 1)
    column = _standardise(column)
    covariance = _lagged_sums(trial, column, column, lags) / len(column)
    # A floor of white noise keeps the filter from amplifying bands that the input doesn't excite.
    matrix = covariance[np.abs(lags[:, None] - lags)] + 1e-3 * np.eye(len(lags))
    return np.linalg.solve(matrix, np.eye(len(lags))[0])


def _filter(trial: Trial, values: np.ndarray, taps: np.ndarray) -> np.ndarray:
    filtered = np.convolve(np.nan_to_num(values - known_mean(values)), taps)[: len(values)]
    return np.where(np.isnan(values) | (trial.age < len(taps) - 1), np.nan, filtered)
