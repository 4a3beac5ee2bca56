"""The options that say how to read a data file, and reading one for a model."""

import csv
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from dynnet.cli import console
from dynnet.cli.options import Command
from dynnet.errors import DataError

if TYPE_CHECKING:
    from dynnet.data.dataset import Dataset
    from dynnet.data.table import Table
    from dynnet.network.network import Network


@dataclass
class Reader:
    """Reads data files as the command line asks."""

    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    time: str | Literal[False] | None = None
    record: str | Literal[False] | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None

    def read(self, path: Path, net: "Network", *, with_outputs: bool = True) -> "Dataset":
        """The columns that a network needs: those the options name, or else those of its names."""
        from dynnet.data.dataset import by_model, open_table, select

        inputs, outputs = net.input_channels.columns, net.output_channels.columns
        wanted = list(self.inputs or inputs)
        if with_outputs:
            wanted += self.outputs or outputs
        table = open_table(path, wanted, self.sheet, self.decimal)
        by_name = (inputs and not self.inputs) or (with_outputs and not self.outputs)
        found = by_model(table, inputs, outputs) if by_name else {}
        if table.positional and found and not table.match([*found]):
            if self.inputs or self.outputs:
                raise DataError(f"{path} names no columns. Give both --inputs and --outputs.")
            order = ", ".join(f"{name} is column {column + 1}" for name, column in found.items())
            console.note(f"{path} names no columns, so {order}.")

        u = _positions(table, found, inputs, self.inputs, "--inputs")
        y = _positions(table, found, outputs, self.outputs, "--outputs") if with_outputs else []
        unread = table.match(self.outputs or outputs).values()
        data = select(table, u, y, self.time, self.record, reserved=list(unread))
        if net.spec.dt and data.dt and not _alike(net.spec.dt, data.dt):
            warnings.warn(
                f"{path} is sampled every {data.dt:g}, and the model's dt is {net.spec.dt:g}. "
                "Unless their units differ, resample the data: a model holds for one sample time.",
                stacklevel=1,
            )
        return data

    def read_named(self, path: Path) -> "Dataset":
        """The columns that the options name."""
        from dynnet.data.dataset import read_data

        return read_data(
            path,
            self.inputs,
            self.outputs,
            time=self.time,
            record=self.record,
            sheet=self.sheet,
            decimal=self.decimal,
        )


def gather(paths: Sequence[Path], datasets: Sequence["Dataset"]) -> tuple[Any, Any, float | None]:
    """The inputs, outputs and sample time of all the files' records together."""
    timed = [(path, data.dt) for path, data in zip(paths, datasets, strict=True) if data.dt]
    for path, dt in timed:
        if not _alike(dt, timed[0][1]):
            raise DataError(
                f"{timed[0][0]} is sampled every {timed[0][1]:g} and {path} every {dt:g}. "
                "Resample one of them, or use --time none if only their units differ."
            )
    u = [record for data in datasets for record in data.inputs]
    y = [record for data in datasets for record in data.outputs]
    if len(y) == 1:
        return datasets[0].u, datasets[0].y, datasets[0].dt
    return u if datasets[0].input_columns else None, y, timed[0][1] if timed else None


def data_options(command: Command) -> Command:
    """Add the options for data files, and pass the command a `Reader` as its first argument."""
    for name, metavar, help in reversed(_OPTIONS):
        command = click.option(
            f"--{name}",
            type=click.Choice([".", ","]) if name == "decimal" else str,
            multiple=name in ("inputs", "outputs"),
            metavar=metavar,
            help=help,
            expose_value=False,
            callback=_remember,
        )(command)
    return click.make_pass_decorator(Reader, ensure=True)(command)  # type: ignore[return-value]


def split_names(text: str) -> list[str]:
    """Names between commas. One that holds a comma goes in double quotes."""
    return [name.strip() for row in csv.reader(text.splitlines()) for name in row if name.strip()]


_OPTIONS = [
    ("inputs", "A,B", "The data's input columns, by name or by number from 1."),
    ("outputs", "C,D", "The data's output columns, likewise."),
    ("time", "COLUMN", "The time column, or 'none'.  [default: found by its name]"),
    ("record", "COLUMN", "The column of record ids, or 'none'.  [default: likewise]"),
    ("sheet", "NAME", "The sheet of a workbook."),
    ("decimal", "[.|,]", "The decimal mark, where numbers such as 1,234 leave it open."),
]


def _remember(ctx: click.Context, option: click.Parameter, value: Any) -> None:
    if option.multiple:
        value = [name for text in value for name in split_names(text)]
    elif option.name in ("time", "record") and value and value.casefold() == "none":
        value = False
    setattr(ctx.ensure_object(Reader), str(option.name), value)


def _positions(
    table: "Table", found: dict[str, int], names: Sequence[str], given: Sequence[str], option: str
) -> list[int]:
    """The columns that an option gives, or else those that were found by the model's names."""
    if given and len(given) != len(names):
        raise DataError(
            f"{option} names {len(given)} column(s), but the model has {len(names)}: "
            f"{', '.join(names) or 'none'}. Name one for each, in that order."
        )
    if given:
        return table.find(given)
    if absent := [name for name in names if name not in found]:
        remedy = f"Say which column(s) hold {', '.join(names)} with {option}, by name or number."
        raise table.absent(absent[0], remedy)
    return [found[name] for name in names]


def _alike(dt: float, other: float) -> bool:
    return math.isclose(dt, other, rel_tol=0.02)
