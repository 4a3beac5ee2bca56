"""What the scores mean, in plain words. A finding needs an effect both large and beyond chance."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from dynnet.evaluation.residuals import NEGLIGIBLE, ResidualTest, whiteness
from dynnet.evaluation.trials import Trial, root_mean_square

FEWEST_ROWS = 30
NUDGE = 1e-9  # The relative change in the start by which stability is tried.
WORTH_A_LAG = 0.15  # A correlation.

# Ratios of one RMSE to another.
CLEARLY_BETTER = 0.85
NO_BETTER_THAN_LAST_VALUE = 0.95
NO_BETTER_THAN_THE_MEAN = 0.97


@dataclass(frozen=True)
class Finding:
    """Something wrong with one output. A missing lag names its `source` column and `lag`."""

    kind: Literal["unstable", "copies_last_value", "beaten_by_linear", "missing_lag", "no_fit"]
    output: str
    text: str
    source: str | None = None
    lag: int | None = None

    def __str__(self) -> str:
        return f"{self.output}: {self.text}"


def find(trial: Trial, linear_free_run: np.ndarray, tests: list[ResidualTest]) -> list[Finding]:
    findings = [
        *_unstable(trial),
        *_copies_last_value(trial),
        *_beaten_by_linear(trial, linear_free_run),
    ]
    explained = {finding.output for finding in findings}
    findings += [finding for finding in _no_fit(trial) if finding.output not in explained]
    lags = [finding for test in tests for finding in _missing_lag(trial, test)]
    # What an input's missing lag leaves in the errors makes them follow their own past too.
    lacking_an_input = {lag.output for lag in lags if lag.source != lag.output}
    return findings + [lag for lag in lags if lag.source not in lacking_an_input]


def _columns(trial: Trial, chosen: np.ndarray) -> Iterator[tuple[int, str]]:
    """The chosen outputs, of those with enough varying measurements to judge by."""
    judged = (np.sum(~np.isnan(trial.measured), axis=0) >= FEWEST_ROWS) & (trial.deviation > 0)
    for index in np.flatnonzero(chosen & judged).tolist():
        yield index, trial.network.output_channels.columns[index]


def _unstable(trial: Trial) -> Iterator[Finding]:
    nudged = trial.run(nudge=NUDGE)
    for index, name in enumerate(trial.network.output_channels.columns):
        run = trial.free_run[:, index]
        with np.errstate(invalid="ignore"):
            drift = np.abs(nudged[:, index] - run)
        if np.isinf(run).any():
            place = trial.targets.place(int(np.isinf(run).argmax()))
            text = (
                f"the model is unstable: its free run blows up by {place}. "
                "Train it in closed loop, on data that covers these inputs."
            )
        elif _grows_exponentially(trial, drift, np.abs(run)):
            text = (
                "the model is unstable: the slightest change in its start grows exponentially. "
                "Unless the system is unstable or chaotic too, train it again in closed loop."
            )
        else:
            continue
        yield Finding("unstable", name, text)


def _grows_exponentially(trial: Trial, drift: np.ndarray, size: np.ndarray) -> bool:
    """Whether a drift outgrows, for good, the powers of time that integrators would give."""
    scored = trial.age >= trial.warm_up
    envelope = np.zeros(trial.longest_scored_lag + 1)
    np.maximum.at(envelope, trial.age[scored] - trial.warm_up, drift[scored])
    late = envelope[-(len(envelope) // 4 + 1) :].max()
    envelope = np.maximum.accumulate(envelope)
    # Until the nudge has crossed every delay line, growth is only its arrival.
    arrived = 10 + sum(max(weight.delays) for weight in trial.network.spec.weights)
    if len(envelope) <= 2 * arrived:
        return False
    floor = NUDGE * np.max(size[scored & (trial.age < trial.warm_up + arrived)])
    times = np.arange(arrived, (len(envelope) + 1) // 2)
    # In twice the time, t to the power n grows 2ⁿ-fold: under 20-fold for up to four integrators.
    explodes = np.any(envelope[2 * times] > 20 * np.maximum(envelope[times], floor))
    return bool(explodes and late > 100 * max(envelope[arrived], floor))


def _copies_last_value(trial: Trial) -> Iterator[Finding]:
    last_value = trial.last_value()
    model, baseline = trial.rmse(trial.one_step), trial.rmse(last_value)
    # On a slow or noisy plant a good model is no better one step ahead either. What tells it from a
    # copy is that its free run foresees the changes over a longer stretch.
    stretch = max(1, trial.longest_scored_lag // 20)
    with np.errstate(invalid="ignore"):
        errors = trial.measured - trial.free_run
        unforeseen = root_mean_square(errors - trial.earlier(errors, stretch))
    change = root_mean_square(trial.measured - trial.earlier(trial.measured, stretch))
    foresees = unforeseen < CLEARLY_BETTER * change
    copies = root_mean_square(trial.one_step - last_value) < 0.5 * baseline
    if not trial.network.structure.fed_back_outputs:
        foresees &= ~copies  # The last value came in as an input.
    no_better = model > NO_BETTER_THAN_LAST_VALUE * baseline
    for index, name in _columns(trial, no_better & ~foresees):
        text = (
            "one step ahead, the model is no better than repeating the last value "
            f"(RMSE {model[index]:.3g} against {baseline[index]:.3g})."
        )
        if copies[index]:
            text += " It only copies that value, which is why its prediction looks one step late."
        yield Finding("copies_last_value", name, text)


def _beaten_by_linear(trial: Trial, linear_free_run: np.ndarray) -> Iterator[Finding]:
    model, linear = trial.rmse(trial.free_run), trial.rmse(linear_free_run)
    # Two free runs that both miss differ by luck, as those of a series without inputs soon do.
    clearly = (linear < CLEARLY_BETTER * model) & (linear < 0.7 * trial.deviation)
    for index, name in _columns(trial, clearly & (model > NEGLIGIBLE * trial.deviation)):
        with np.errstate(over="ignore"):
            ours, theirs = (
                (run[:, index] - trial.measured[:, index]) ** 2
                for run in (trial.free_run, linear_free_run)
            )
        # One bad stretch may be luck too, so the linear model must win in most of them.
        stretches = np.array_split((ours - theirs)[~np.isnan(ours)], 10)
        if sum(stretch.sum() > 0 for stretch in stretches) >= 7:
            text = (
                f"the model is beaten by a linear one in free run (RMSE {model[index]:.3g} "
                f"against {linear[index]:.3g}). Try other delays, a smaller network, or identify."
            )
            yield Finding("beaten_by_linear", name, text)


def _no_fit(trial: Trial) -> Iterator[Finding]:
    if trial.network.spec.inputs:
        no_better = trial.rmse(trial.free_run) > NO_BETTER_THAN_THE_MEAN * trial.deviation
        for _, name in _columns(trial, no_better):
            text = "in free run, the model is no better than a constant at the output's mean."
            yield Finding("no_fit", name, text)


def _missing_lag(trial: Trial, test: ResidualTest) -> Iterator[Finding]:
    spec = trial.network.spec
    column = test.input or test.output
    signals = spec.inputs if test.input else spec.outputs
    signal = next(name for name in signals if column in spec.columns(name))
    present = [d for weight in spec.weights if weight.source == signal for d in weight.delays]
    strength = np.abs(test.correlation)
    absent = np.where(np.isin(test.lags, present) | (strength < test.bound), 0.0, strength)
    if absent.max() < max(WORTH_A_LAG, 0.6 * strength.max()):
        return
    if not test.input and _measurement_noise_explains(trial, test, signal, present):
        return
    # Feedback echoes a missing lag at the later ones, so the first strong one is the cause.
    first = np.argmax(absent >= 0.75 * absent.max())
    lag, peak = int(test.lags[first]), test.correlation[first]
    text = (
        f"the model seems to lack a lag: its errors follow {test.input or 'their own past'} at lag "
        f"{lag} (correlation {peak:.2f}). Add delay {lag} to a connection from {signal}."
    )
    yield Finding("missing_lag", test.output, text, column, lag)


def _measurement_noise_explains(
    trial: Trial, test: ResidualTest, signal: str, present: list[int]
) -> bool:
    """Noise on the measurements colours the one-step errors of even a perfect model."""
    if signal not in trial.network.structure.fed_back_outputs or test.lag in present:
        return True
    index = trial.network.output_channels.columns.index(test.output)
    errors = trial.measured[:, index] - trial.free_run[:, index]
    if not np.isfinite(root_mean_square(errors)):
        return False
    return whiteness(trial, test.output, errors, len(test.lags)).passed
