"""`identify`: from records to a trained model, with its family, delays and size chosen too."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from dynnet.data.columns import Channels, numbered
from dynnet.data.records import Records, as_pair
from dynnet.errors import DataError, DivergenceError, ModelError, checked_keywords
from dynnet.evaluation.tables import Table, number, text_table
from dynnet.network.network import Network
from dynnet.training.runner import INTERRUPTED, TIME_LIMIT, Progress, limited, stop_requested
from dynnet.training.selection.candidates import ORDERS, Plant
from dynnet.training.selection.contest import Contest, Entry
from dynnet.training.selection.dead_time import WINDOW, dead_times
from dynnet.training.selection.folds import PLENTY, cut_folds

FEWEST_ROWS = 30
SHORT_WARM_UP = 20  # A plant's model should start well from this much history.
SHOWN = 15  # Lines of the ranking, besides each family's best.


@dataclass(frozen=True)
class Identification:
    """The winning network, and every architecture that was tried, best first."""

    network: Network
    ranking: tuple[Entry, ...] = field(repr=False)
    dead_times: dict[str, int]
    horizon: int | None  # At which the errors were measured. None is free run.
    stop_reason: str  # "finished", "time limit" or "interrupted".

    def summary(self) -> str:
        run = {None: "free-run", 1: "one-step"}.get(self.horizon, f"1- to {self.horizon}-step")
        ending = {
            TIME_LIMIT: " The budget cut the search short, so a larger one may find more.",
            INTERRUPTED: " The search was interrupted.",
        }
        return (
            f"Tried {len(self.ranking)} architectures.{ending.get(self.stop_reason, '')}\n"
            f"Errors are {run} RMSE on held-out rows, over the output's deviation. "
            "Near ties go to the smaller model.\n"
            "Each was tried on the last quarter of the rows"
            + (
                ", and the leaders on all four in turn."
                if self.ranking[0].is_cross_validated
                else "."
            )
        )

    def table(self) -> Table:
        table = [["Rank", "Family", "Structure", "Parameters", "Last quarter", "All four"]]
        for rank, entry in enumerate(self.ranking, 1):
            family = entry.candidate.family
            if rank <= SHOWN or family not in (row[1] for row in table):
                errors = (
                    entry.attempts[0].error,
                    entry.error if entry.is_cross_validated else np.nan,
                )
                cells = [str(rank), family, str(entry.candidate), str(entry.parameters)]
                table.append([*cells, *map(number, errors)])
        return table if self.ranking[0].is_cross_validated else [row[:-1] for row in table]

    def __str__(self) -> str:
        return f"{text_table(self.table(), text_columns=3)}\n\n{self.summary()}"


@checked_keywords
def identify(
    u: Any,
    y: Any,
    *,
    budget: float = 30.0,
    seed: int = 0,
    input_columns: Sequence[str] | None = None,
    output_columns: Sequence[str] | None = None,
    dt: float | None = None,
    executor: Executor | None = None,
    progress: Progress | None = None,
) -> Identification:
    """Find a model of `y` from `u`, or with `u=None` of a series, within `budget` seconds.

    The columns are named as given, or else as the frames name them. Where the budget cuts nothing
    short, a seed gives the same model on any number of cores, and on any `executor`.
    """
    started = time.time()
    if not isinstance(budget, Real) or not budget > 0:
        raise ModelError(f"identify: budget is {budget!r}. Give a number of seconds above 0.")
    if not isinstance(seed, Integral) or seed < 0:
        raise ModelError(f"identify: seed is {seed!r}. Give a whole number, 0 or more.")
    channels = _channels(u, "u", input_columns), _channels(y, "y", output_columns)
    inputs, targets = as_pair(u, y, *channels)
    _check(*channels, targets)
    plant, warm_up = _describe(*channels, dt, inputs, targets)
    contest = Contest(
        plant, cut_folds(inputs, targets, warm_up), seed, budget, executor, progress, started
    )
    if not contest.folds:
        raise DataError("y has too few measured values to hold any out. Give longer records.")
    with limited(None):  # So that Ctrl-C in one phase ends them all.
        if np.count_nonzero(~np.isnan(targets.values)) >= PLENTY:
            contest.search(share=0.82)
        else:
            contest.search(share=0.55)
            contest.cross_validate(share=0.92)
        if not contest.entries:
            raise DivergenceError(
                "identify: no candidate could be trained in the time given. Give a larger budget."
            )
        everything = inputs.split() if plant.inputs.columns else None, targets.split()
        network = contest.winner(everything, share=0.96)
        reason = stop_requested() or (TIME_LIMIT if contest.hurried else "finished")
    if progress is not None:
        progress(1.0, reason)
    delays = dict(zip(plant.inputs.columns, plant.dead_times, strict=True))
    horizon = int(contest.horizon) if contest.horizon < np.inf else None
    return Identification(network, tuple(contest.ranking()), delays, horizon, reason)


def _describe(
    input_channels: Channels,
    output_channels: Channels,
    dt: float | None,
    inputs: Records,
    targets: Records,
) -> tuple[Plant, int]:
    """The plant, and the warm-up for held-out rows."""
    rows, usual = len(targets.values), int(np.median(np.diff(targets.spans)))
    delays = dead_times(inputs, targets)
    if input_channels.columns:
        longest = min(SHORT_WARM_UP, max(4, rows // 40))
        warm_up = SHORT_WARM_UP
    else:
        longest = min(ORDERS[-1], rows // 7)
        warm_up = min(100, rows // 10)
    past_dead_time = max(delays) + WINDOW if any(delays) else 1
    longest = max(min(longest, usual // 4), past_dead_time)
    warm_up = max(longest, min(warm_up, usual // 4))
    return Plant(input_channels, output_channels, dt, delays, longest), warm_up


def _channels(data: Any, signal: str, columns: Sequence[str] | None) -> Channels:
    """The signal that the data hold, since there is no network yet to say so."""
    if data is None and signal == "u":
        return Channels({}, ())
    if columns is None:
        columns = _columns(data, signal)
    names = (columns,) if isinstance(columns, str) else tuple(columns)
    return Channels({signal: len(names)} if names else {}, names)


def _columns(data: Any, signal: str) -> Sequence[str]:
    """The names that the data give their columns, or else numbered ones."""
    if isinstance(data, list | tuple) and data and not np.isscalar(data[0]):
        is_row = isinstance(data[0], list | tuple | np.ndarray) and np.ndim(data[0]) == 1
        if is_row and len(data[0]) < len(data) and len(set(map(len, data))) == 1:
            return numbered(signal, len(data[0]))
        data = data[0]
    if isinstance(data, Mapping):
        return [name for key in data for name in numbered(str(key), _width(data[key]))]
    labels = list(getattr(data, "columns", [getattr(data, "name", None)]))
    return labels if all(isinstance(one, str) for one in labels) else numbered(signal, _width(data))


def _width(data: Any) -> int:
    shape = getattr(data, "shape", None) or np.array(data, dtype=object).shape
    if len(shape) == 2 and shape[0] < min(shape[1], FEWEST_ROWS):
        raise DataError(f"identify: data of shape {shape} look transposed. Time is the first axis.")
    return shape[-1] if len(shape) > 1 else 1


def _check(inputs: Channels, outputs: Channels, targets: Records) -> None:
    if shared := set(inputs.columns) & set(outputs.columns):
        raise DataError(
            f"Column {min(shared)!r} is both an input and an output. Name each column on one side "
            "only: the model sees its outputs' past anyway."
        )
    counts = np.count_nonzero(~np.isnan(targets.values), axis=0)
    if counts.min() < FEWEST_ROWS:
        raise DataError(
            f"y, column {outputs.columns[counts.argmin()]!r} has {counts.min()} measured rows. "
            f"Choosing among models takes at least {FEWEST_ROWS}."
        )
    if (np.nanmax(targets.values, axis=0) == np.nanmin(targets.values, axis=0)).all():
        raise DataError("y never changes, so there is nothing to identify. Check its columns.")
