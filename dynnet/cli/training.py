"""Commands that make and judge models: fit, identify and evaluate."""

import json
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import click

import dynnet as dn
from dynnet.cli import console, options
from dynnet.cli.destinations import check_outputs
from dynnet.cli.models import load_trained
from dynnet.cli.reader import Reader, data_options, gather

_SECONDS = click.FloatRange(min=0, min_open=True)
_COUNT = click.IntRange(min=1)
_TRAINED = "The trained model: .json, .yaml or .npz."
_SECONDS_TO_START_AND_SAVE = 0.7

_data_files = click.argument("data", type=options.EXISTING, nargs=-1, required=True)
_quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress bar.")
_scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Train on the Dask cluster with this scheduler."
)


def _penalty(text: str) -> str | float:
    return text if text.isalpha() else float(text)


@click.command()
@click.argument("model", type=options.EXISTING)
@_data_files
@options.output("TRAINED", _TRAINED)
@options.report
@options.seed
@click.option("--time-limit", type=_SECONDS, metavar="SECONDS", help="Stop by then.")
@click.option("--starts", type=_COUNT, metavar="N", help="Train from N random starts.")
@click.option("--horizon", type=_COUNT, metavar="K", help="Train for K steps ahead, not free run.")
@click.option(
    "--validation",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.2,
    metavar="SHARE",
    help="The share of the rows to hold out.",
    show_default=True,
)
@options.warm_up("Leave each record's first N rows unscored.")
@click.option(
    "--method",
    type=click.Choice(["auto", "lm", "lbfgs", "adam", "ridge"]),
    default="auto",
    help="How to train.",
)
@click.option(
    "--penalty",
    type=_penalty,
    default="auto",
    metavar="[auto|bayesian|decaying|NUMBER]",
    help="The penalty on weights.",
)
@click.option("--max-iterations", type=_COUNT, metavar="N", help="Bound each start's work.")
@_scheduler
@_quiet
@options.transfers
@data_options
def fit(
    reader: Reader,
    model: Path,
    data: Sequence[Path],
    output: Path,
    report: Path | None,
    seed: int,
    time_limit: float | None,
    starts: int | None,
    horizon: int | None,
    validation: float,
    warm_up: int | None,
    method: str,
    penalty: str | float,
    max_iterations: int | None,
    scheduler: str | None,
    quiet: bool,
) -> None:
    """Train a model so that it free-runs well.

    Each DATA file is one record, unless a column of ids splits it. Ctrl-C stops the training and
    saves the best model so far.
    """
    _check_destinations(output, report, [model, *data])
    net = dn.load(model, seed=seed)
    u, y, dt = gather(data, [reader.read(path, net) for path in data])
    with _executor(scheduler) as executor, console.progress_bar("Fitting", quiet=quiet) as progress:
        result = dn.fit(
            net,
            u,
            y,
            seed=seed,
            method=method,
            penalty=penalty,
            horizon=horizon,
            validation=validation,
            warm_up=warm_up,
            starts=starts,
            max_iterations=max_iterations,
            time_limit=time_limit,
            executor=executor,
            progress=progress,
        )
    trained = dn.Network(result.network.spec.model_copy(update={"dt": net.spec.dt or dt}))
    trained.save(output)
    console.say(result)
    console.note(f"Wrote {output}.")
    if report:
        _report(report, dn.evaluate(trained, u, y, warm_up=warm_up), result)


@click.command()
@_data_files
@options.output("TRAINED", _TRAINED)
@options.report
@click.option(
    "--budget", type=_SECONDS, default=30.0, metavar="SECONDS", help="Wall time.", show_default=True
)
@options.seed
@_scheduler
@_quiet
@data_options
def identify(
    reader: Reader,
    data: Sequence[Path],
    output: Path,
    report: Path | None,
    budget: float,
    seed: int,
    scheduler: str | None,
    quiet: bool,
) -> None:
    """Choose a model's family, delays and size, and train it.

    Name the columns with --outputs and --inputs; a series to forecast needs no inputs. Ctrl-C
    stops the search and saves the best model so far.
    """
    deadline = time.monotonic() + budget - _SECONDS_TO_START_AND_SAVE
    if not reader.outputs:
        raise click.UsageError("Name the column(s) to model with --outputs, and any --inputs.")
    _check_destinations(output, report, data)
    datasets = [reader.read_named(path) for path in data]
    u, y, dt = gather(data, datasets)
    search = dn.identify  # Loading it takes from the budget too.
    with _executor(scheduler) as executor, console.progress_bar("Searching", quiet=quiet) as bar:
        result = search(
            u,
            y,
            budget=max(deadline - time.monotonic(), budget / 10),
            seed=seed,
            input_columns=datasets[0].input_columns or None,
            output_columns=datasets[0].output_columns,
            dt=dt,
            executor=executor,
            progress=bar,
        )
    result.network.save(output)
    console.say(result)
    console.note(f"Wrote {output}.")
    if report:
        _report(report, dn.evaluate(result.network, u, y), result)


@click.command()
@click.argument("model", type=options.EXISTING)
@_data_files
@options.warm_up("Rows that set the state, and aren't scored.  [default: the longest delay]")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for programs.")
@options.report
@click.option(
    "--train",
    type=options.EXISTING,
    multiple=True,
    help="Fit the linear baseline on this data.  [default: cross-fit it on DATA]",
)
@options.seed
@options.transfers
@data_options
def evaluate(
    reader: Reader,
    model: Path,
    data: Sequence[Path],
    warm_up: int | None,
    as_json: bool,
    report: Path | None,
    train: Sequence[Path],
    seed: int,
) -> None:
    """Score a model on DATA, beside simple baselines."""
    _check_destinations(None, report, [model, *data, *train])
    net = load_trained(model, seed)
    u, y, _ = gather(data, [reader.read(path, net) for path in data])
    baseline = gather(train, [reader.read(path, net) for path in train])[:2] if train else None
    score = dn.evaluate(net, u, y, warm_up=warm_up, train=baseline)
    console.say(json.dumps(score.to_dict(), indent=2) if as_json else score)
    if report:
        _report(report, score)


def _check_destinations(model: Path | None, report: Path | None, inputs: Sequence[Path]) -> None:
    from dynnet.model.files import model_suffix

    check_outputs([model, report], inputs)
    if model:
        model_suffix(model)
    if report:
        from dynnet.report.figures import require_matplotlib

        if report.suffix.casefold() not in (".html", ".htm", ""):
            raise dn.DynnetError(f"{report}: the report is a web page. End the name in .html.")
        require_matplotlib()


def _executor(scheduler: str | None) -> AbstractContextManager[Executor | None]:
    if scheduler is None:
        return nullcontext()
    from dynnet.training.cluster import dask_executor

    return dask_executor(scheduler)


def _report(path: Path, score: "dn.Score", result: Any = None) -> None:
    from dynnet.report.page import write_report

    write_report(path, score, result=result)
    console.note(f"Wrote {path}.")
