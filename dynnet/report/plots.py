"""Plots of results. Each function returns a matplotlib Figure: save it with `savefig`."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from dynnet.errors import checked_keywords
from dynnet.evaluation.forecasts import Forecast
from dynnet.evaluation.scores import Score
from dynnet.evaluation.surfaces import Weight, error_over_weights
from dynnet.evaluation.tables import number
from dynnet.network.network import Network
from dynnet.report.figures import (
    AS_TEXT,
    BASELINE,
    BENEATH,
    ERROR,
    LARGEST_PLOTTED,
    MEASURED,
    MODEL,
    draw,
    legend,
    logarithmic,
    new_figure,
    panels,
    trace,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from dynnet.training.result import FitResult

__all__ = [
    "draw",
    "error_surface",
    "forecast",
    "history",
    "horizon",
    "residuals",
    "response",
]

MOST_OUTPUTS = 12
MOST_INPUTS = 3
MOST_MARKED_RECORDS = 50


def response(score: Score) -> "Figure":
    """The free run over the measurements, with its error beneath. Records lie end to end."""
    trial, columns = score.trial, score.columns[:MOST_OUTPUTS]
    dt = trial.network.spec.dt
    time = np.arange(len(trial.measured)) * (dt or 1)
    figure, grid = panels(2 * len(columns), height=1.7)
    grid[0, 0].get_gridspec().set_height_ratios([2.5, 1] * len(columns))
    for index, (above, below) in enumerate(grid.reshape(-1, 2)):
        measured, run = trial.targets.values[:, index], trial.free_run[:, index]
        trace(above, time, measured, BENEATH, "measured", width=3)
        low, high = above.get_ylim()
        trace(above, time, run, MODEL, "free run")
        trace(below, time, measured - run, ERROR, "error", width=0.8)
        if not score.rmse[index] < high - low:  # A run that blows up would flatten the rest.
            above.set_ylim(low - (high - low) / 2, high + (high - low) / 2)
            below.set_ylim(low - high, high - low)
        fit = number(score.fit_percent[index], ".1f")
        above.set_title(f"RMSE {number(score.rmse[index])}, fit {fit}%", loc="left", size=10)
        above.set_ylabel(columns[index], **AS_TEXT)
        above.tick_params(labelbottom=False)
        below.set_ylabel("error")
        below.sharex(above)
        if len(trial.spans) <= MOST_MARKED_RECORDS:
            for start in trial.targets.spans[1:, 0]:
                above.axvline(time[start], color=BASELINE, linewidth=0.6)
    grid[-1, 0].set_xlabel("time" if dt else "row")
    figure.align_ylabels()
    legend(figure)
    return figure


def horizon(score: Score, horizons: Sequence[int] | None = None) -> "Figure":
    """The error k steps ahead, beside that of repeating the value measured k steps before."""
    trial, columns = score.trial, score.columns[:MOST_OUTPUTS]
    if horizons is None:
        longest = trial.longest_scored_lag // 4
        horizons = [k for k in (1, 2, 3, 5, 10, 20, 50, 100) if k <= max(1, longest)]
    model = np.array([trial.rmse(trial.ahead(k)) for k in horizons])
    last_value = np.array([trial.rmse(trial.last_value(k)) for k in horizons])
    figure, grid = panels(len(columns), height=2.3)
    for index, axes in enumerate(grid.flat):
        axes.plot(horizons, model[:, index], "o-", color=MODEL, markersize=4, label="model")
        axes.plot(horizons, last_value[:, index], ".-", color=BASELINE, label="last value")
        if np.isfinite(score.rmse[index]):
            axes.axhline(score.rmse[index], color=MODEL, linestyle=":", label="model, free run")
        axes.set_xscale("log")
        if np.any(last_value[:, index] > 0):
            logarithmic(axes)
        axes.set_xticks(horizons, list(map(str, horizons)))
        axes.set_xticks([], minor=True)
        axes.set_ylabel(f"RMSE of {columns[index]}", **AS_TEXT)
    grid[-1, 0].set_xlabel("steps ahead")
    legend(figure)
    return figure


def residuals(score: Score) -> "Figure":
    """For each output: its one-step errors, and their correlations with the band of chance.

    Of many inputs, those that the errors follow most clearly are shown.
    """
    columns = score.columns[:MOST_OUTPUTS]
    inputs = min(len(score.trial.network.input_channels.columns), MOST_INPUTS)
    figure, grid = panels(len(columns), 2 + inputs, height=2.2)
    for index, (histogram, *others) in enumerate(grid):
        errors = score.trial.measured[:, index] - score.trial.one_step[:, index]
        histogram.hist(errors[np.abs(errors) < LARGEST_PLOTTED], bins=31, color=MODEL)
        histogram.set_ylabel(columns[index], **AS_TEXT)
        histogram.set(xlabel="one-step error", yticks=[])
        histogram.locator_params("x", nbins=3)
        tests = [test for test in score.tests if test.output == columns[index]]
        tests.sort(key=lambda test: (test.input is not None, test.p_value))
        for axes, test in zip(others, tests, strict=False):
            axes.fill_between(test.lags, -test.bound, test.bound, color=BASELINE, alpha=0.3, lw=0)
            outside = np.abs(test.correlation) > test.bound
            axes.vlines(test.lags, 0, test.correlation, np.where(outside, ERROR, MODEL))
            title = f"with {test.input}" if test.input else "with itself"
            axes.set_title(title if inputs > 1 else f"correlation {title}", size=10, **AS_TEXT)
            axes.set_xlabel("lag")
        for axes in others[len(tests) :]:
            axes.set_axis_off()
    return figure


def history(result: "FitResult") -> "Figure":
    """The errors at each iteration of the start that won."""
    figure, grid = panels(1, height=2.8)
    axes, steps = grid[0, 0], result.history
    if not steps:
        axes.set_title("Training took no steps.", size=10)
        return figure
    errors = np.array([(step.training_error, step.validation_error) for step in steps])
    stages = [
        [index for index, _ in stage]
        for _, stage in groupby(enumerate(steps), lambda pair: (pair[1].stage, pair[1].horizon))
    ]
    # Each stage measures its training error at its own horizon, so no line joins two of them.
    for stage in stages:
        for column, (colour, label) in enumerate([(MODEL, "training"), (ERROR, "validation")]):
            if np.isfinite(errors[stage, column]).any():
                trace(axes, np.array(stage), errors[stage, column], colour, label, width=1.4)
        axes.axvline(stage[0] - 0.5, color=BASELINE, linewidth=0.6)
    _label_horizons(axes, [step.horizon for step in steps], [stage[0] for stage in stages])
    if (finite := errors[np.isfinite(errors) & (errors > 0)]).size:
        axes.set_ylim(finite.min() / 1.5, 1.5 * min(finite.max(), finite.min() + 3))
        logarithmic(axes)
    axes.set(xlabel="iteration", ylabel="RMSE / deviation")
    legend(figure)
    return figure


def _label_horizons(axes: "Axes", horizons: Sequence[int | None], starts: list[int]) -> None:
    """Write each new horizon above the start of its stage, where there is room."""
    named = starts[:1]
    for start in starts[1:]:
        has_room = start - named[-1] > len(horizons) / 30
        if has_room and horizons[start] != horizons[named[-1]]:
            named.append(start)
    above = axes.secondary_xaxis("top")
    above.set_xticks(named, [str(horizons[start] or "all") for start in named], ha="left")
    above.set_xlabel("horizon")
    above.tick_params(length=0)
    above.spines["top"].set_visible(False)


def forecast(forecast: Forecast) -> "Figure":
    """The end of the history, then the forecast within its interval."""
    columns, values = forecast.columns[:MOST_OUTPUTS], np.asarray(forecast.values)
    past = forecast.history[-max(50, 4 * len(values)) :]
    ahead = np.arange(len(values)) + 1
    figure, grid = panels(len(columns))
    for index, axes in enumerate(grid.flat):
        trace(axes, np.arange(1 - len(past), 1), past[:, index], MEASURED, "history")
        trace(axes, ahead, values[:, index], MODEL, "forecast", width=1.6)
        if forecast.level:
            lower, upper = (np.asarray(edge)[:, index] for edge in (forecast.lower, forecast.upper))
            label = f"{100 * forecast.level:g}% interval"
            axes.fill_between(ahead, lower, upper, color=MODEL, alpha=0.2, lw=0, label=label)
        axes.set_ylabel(columns[index], **AS_TEXT)
    grid[-1, 0].set_xlabel("steps ahead")
    legend(figure)
    return figure


@checked_keywords
def error_surface(
    network: Network,
    u: Any,
    y: Any,
    first: Weight,
    second: Weight,
    *,
    limits: Sequence[tuple[float, float]] | None = None,
    points: int = 121,
) -> "Figure":
    """The free run's mean squared error over two weights, with the others held.

    A weight is `(source, target)`, then its delay and its `to, from` entry where there is a
    choice; or else its position in `network.parameters`. `limits` has a (low, high) for each.
    """
    across, up, errors = error_over_weights(network, u, y, (first, second), limits, points)
    with np.errstate(divide="ignore"):
        heights = np.log10(errors).clip(-30, 30)
    # An unstable loop's error has no bound, and would take up the whole colour scale.
    high = min(heights.max(), np.median(heights) + 4)
    low = max(heights.min(), np.percentile(heights, 1) - 1)
    figure = new_figure(6.5, 5)
    axes = figure.subplots()
    mesh = axes.pcolormesh(across.values, up.values, heights.clip(low, high), rasterized=True)
    figure.colorbar(mesh, label="log₁₀ of the mean squared error", extend="both")
    axes.plot(across.present, up.present, "o", color="white", markeredgecolor=MEASURED)
    axes.set_xlabel(across.name, **AS_TEXT)
    axes.set_ylabel(up.name, **AS_TEXT)
    return figure
