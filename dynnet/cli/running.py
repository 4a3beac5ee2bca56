"""Commands that run a model and write CSV: simulate, predict and forecast."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import dynnet as dn
from dynnet.cli import console, options
from dynnet.cli.destinations import check_csv_output, write_text
from dynnet.cli.models import load_trained
from dynnet.cli.reader import Reader, data_options
from dynnet.errors import DataError

if TYPE_CHECKING:
    from numpy import ndarray

    from dynnet.data.dataset import Dataset
    from dynnet.data.futures import Future

_STEPS = click.IntRange(1, 10**9)
_warm_up_option = options.warm_up(
    "Start from the state that the first N measured rows leave.  [default: 0]"
)


@click.command()
@click.argument("model", type=options.EXISTING)
@click.argument("data", type=options.EXISTING, required=False)
@options.csv_output
@_warm_up_option
@click.option("--steps", type=_STEPS, metavar="N", help="Rows to run, if there is no DATA.")
@options.seed
@options.transfers
@data_options
def simulate(
    reader: Reader,
    model: Path,
    data: Path | None,
    output: Path | None,
    warm_up: int | None,
    steps: int | None,
    seed: int,
) -> None:
    """Free-run a model on the inputs in DATA.

    The CSV goes row for row with DATA. Its warm-up rows repeat the measured outputs.
    """
    check_csv_output(output, [model, data])
    net = load_trained(model, seed)
    columns = net.output_channels.columns
    if data is None:
        if net.spec.inputs or warm_up or not steps:
            raise click.UsageError("Give DATA; or, for a model with no inputs, --steps alone.")
        _write(output, columns, [net.simulate(None, steps=steps)], None, [])
        return
    if steps:
        raise click.UsageError("DATA sets the number of rows. To go past its end, use forecast.")

    dataset = reader.read(data, net, with_outputs=bool(warm_up))
    state = _warm_up(net, dataset, warm_up, data)
    results = net.simulate([u[warm_up:] for u in dataset.inputs], state=state)
    _write_row_for_row(output, columns, results, dataset, warm_up)


@click.command()
@click.argument("model", type=options.EXISTING)
@click.argument("data", type=options.EXISTING)
@options.csv_output
@click.option(
    "--horizon",
    type=click.IntRange(min=1),
    default=1,
    metavar="K",
    help="Row t uses the measured outputs up to row t - K.",
    show_default=True,
)
@_warm_up_option
@options.seed
@options.transfers
@data_options
def predict(
    reader: Reader,
    model: Path,
    data: Path,
    output: Path | None,
    horizon: int,
    warm_up: int | None,
    seed: int,
) -> None:
    """Predict each row of DATA from the measurements before it.

    The CSV goes row for row with DATA. Its warm-up rows repeat the measured outputs.
    """
    check_csv_output(output, [model, data])
    net = load_trained(model, seed)
    dataset = reader.read(data, net)
    u, y = ([record[warm_up:] for record in signal] for signal in (dataset.inputs, dataset.outputs))
    results = net.predict(u, y, horizon=horizon, state=_warm_up(net, dataset, warm_up, data))
    _write_row_for_row(output, net.output_channels.columns, results, dataset, warm_up)


@click.command()
@click.argument("model", type=options.EXISTING)
@click.argument("data", type=options.EXISTING)
@options.csv_output
@click.option(
    "--steps",
    type=_STEPS,
    metavar="N",
    help="Rows to forecast.  [default: as far as the future inputs go]",
)
@click.option("--future", type=options.EXISTING, help="The inputs that follow DATA.")
@click.option(
    "--level",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.95,
    metavar="P",
    help="The intervals' coverage, or 0 for no intervals.",
    show_default=True,
)
@options.seed
@options.transfers
@data_options
def forecast(
    reader: Reader,
    model: Path,
    data: Path,
    output: Path | None,
    steps: int | None,
    future: Path | None,
    level: float,
    seed: int,
) -> None:
    """Continue the history in DATA, with intervals.

    A model with inputs needs their future values: in a --future file, or in last rows of DATA
    whose outputs are empty.
    """
    from dynnet.data.futures import futures

    check_csv_output(output, [model, data, future])
    net = load_trained(model, seed)
    history = reader.read(data, net)
    planned = reader.read(future, net, with_outputs=False) if future else None
    cases = list(futures(history, planned, steps))
    try:
        results = [_forecast(net, case, level, seed) for case in cases]
    except DataError as error:
        # A history may be long enough for a forecast, and yet too short for its intervals.
        results, level = [_forecast(net, case, 0, seed) for case in cases], 0
        console.note(f"Warning: the forecast has no intervals. {error}")
    parts = ["", "_lower", "_upper"] if level else [""]
    columns = [column + part for part in parts for column in net.output_channels.columns]
    _write(output, columns, results, history, [case.stamps for case in cases])


def _forecast(net: "dn.Network", case: "Future", level: float, seed: int) -> "ndarray":
    import numpy as np

    ahead = dn.forecast(
        net, case.u, case.y, case.u_future, steps=case.steps, level=level or None, seed=seed
    )
    return np.hstack([ahead.values, ahead.lower, ahead.upper]) if level else ahead.values


def _warm_up(net: "dn.Network", dataset: "Dataset", rows: int | None, path: Path) -> Any:
    if not rows:
        return None
    if (shortest := min(map(len, dataset.rows))) <= rows:
        raise DataError(
            f"{path}: a record has {shortest} rows, so a warm-up of {rows} leaves none to run. "
            "Give a shorter --warm-up."
        )
    return net.warm_up([u[:rows] for u in dataset.inputs], [y[:rows] for y in dataset.outputs])


def _write_row_for_row(
    output: Path | None,
    columns: Sequence[str],
    results: list["ndarray"],
    dataset: "Dataset",
    warm_up: int | None,
) -> None:
    import numpy as np

    if warm_up:
        pairs = zip(dataset.outputs, results, strict=True)
        results = [np.vstack([measured[:warm_up], rest]) for measured, rest in pairs]
        console.note(f"The first {warm_up} row(s) of each record are the measured warm-up.")
    _write(output, columns, results, dataset, [dataset.stamps(n) for n in range(len(results))])


def _write(
    output: Path | None,
    columns: Sequence[str],
    results: list["ndarray"],
    dataset: "Dataset | None",
    stamps: list[list[Any]],
) -> None:
    """Write each record's results, after its id and its time stamps if the data has those."""
    from dynnet.data.output import csv_chunks

    labels: list[tuple[str, list[list[Any]]]] = []
    if dataset and dataset.record_column:
        ids = [[id] * len(rows) for id, rows in zip(dataset.record_ids, results, strict=True)]
        labels.append((dataset.record_column, ids))
    if dataset and dataset.timeline:
        labels.append((dataset.timeline.name, stamps))
    blocks = [([cells[n] for _, cells in labels], values) for n, values in enumerate(results)]
    write_text(csv_chunks([*(name for name, _ in labels), *columns], blocks), output)
