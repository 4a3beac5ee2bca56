"""`dynnet new`: a subcommand for each preset, with the preset's own arguments as its options."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import click

from dynnet.cli import console, options
from dynnet.cli.destinations import check_outputs
from dynnet.cli.reader import split_names
from dynnet.errors import suggestion

_PYTHON_ONLY = ("seed", "w_in", "w", "w_fb")
_SIGNALS = {"inputs": "u", "outputs": "y"}


class _Presets(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        output_first = args[:1] in (["-o"], ["--output"]) and len(args) > 2
        return super().parse_args(ctx, args[2:] + args[:2] if output_first else args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        from dynnet.network.presets import PRESETS

        return list(PRESETS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        from dynnet.network.presets import PRESETS

        name = cmd_name.casefold().replace("-", "_")
        if name not in PRESETS:
            ctx.fail(f"There is no preset {cmd_name!r}. {suggestion(name, PRESETS)}")
        return _Preset(PRESETS[name])


class _Preset(click.Command):
    def __init__(self, preset: Callable[..., Any]) -> None:
        about = str(inspect.getdoc(preset)).partition("Args:")[0]
        super().__init__(preset.__name__, help=about, short_help=about.partition("\n")[0])
        self.preset = preset
        options.output("MODEL", "The file to write: .yaml or .json.")(self)
        arguments = inspect.signature(preset).parameters.values()
        self.params += [_option(one) for one in arguments if one.name not in _PYTHON_ONLY]

    def invoke(self, ctx: click.Context) -> None:
        from dynnet.model.files import parse_spec, to_document, write_spec
        from dynnet.network.initial_values import without_drawn_values

        arguments = dict(ctx.params)
        output = arguments.pop("output")
        check_outputs([output], [])
        columns = {key: arguments[key] for key in _SIGNALS if isinstance(arguments.get(key), list)}
        arguments |= {key: len(names) for key, names in columns.items()}

        document = to_document(without_drawn_values(self.preset(**arguments).spec))
        for key, names in columns.items():
            document["inputs" if key == "inputs" else "layers"][_SIGNALS[key]]["columns"] = names
        write_spec(parse_spec(document), output)
        console.note(f"Wrote {output}. Edit it as you like, then train it with dynnet fit.")


def _option(argument: inspect.Parameter) -> click.Option:
    name, default = argument.name, argument.default
    flag = "--" + name.replace("_", "-")
    kind: Any = float if default is None else type(default)
    metavar = help = None
    if name in _SIGNALS:
        kind, metavar, help = _count_or_names, "N|A,B", "How many, or their column names."
    elif name.endswith("delays"):
        kind, metavar, help = _delays, "DELAYS", "Such as 0..4 or 1,2,24."
        default = f"{default[0]}..{default[-1]}" if isinstance(default, range) else default
    elif "list" in str(argument.annotation):
        kind, metavar, help = _sizes, "N[,N...]", "The size of each hidden layer."
    elif kind is bool:
        return click.Option([f"{flag}/--no-{flag[2:]}"], default=default, show_default=True)
    return click.Option(
        [flag], type=kind, default=default, metavar=metavar, help=help, show_default=True
    )


def _count_or_names(text: object) -> int | list[str]:
    return int(str(text)) if re.fullmatch(r"-?\d+", str(text)) else split_names(str(text)) or 0


def _delays(text: object) -> list[int]:
    from dynnet.model.limits import DELAY

    delays: list[int] = []
    for part in str(text).split(","):
        if not (ends := re.fullmatch(r"\s*(\d+)(?:\.\.(\d+))?\s*", part)):
            raise click.BadParameter(
                f"{text!r} isn't a set of delays. Write it like 0..4 or 1,2,24."
            )
        first, last = int(ends[1]), int(ends[2] or ends[1])
        if not first <= last <= DELAY:
            raise click.BadParameter(f"{part} must ascend, and end at {DELAY:,} or less.")
        delays += range(first, last + 1)
    return delays


def _sizes(text: object) -> int | list[int]:
    if not re.fullmatch(r"\d+(, ?\d+)*", str(text)):
        raise click.BadParameter(
            f"{text!r} isn't a size. Write it like 10, or 10,5 for two layers."
        )
    sizes = [int(size) for size in str(text).split(",")]
    return sizes[0] if len(sizes) == 1 else sizes


@click.group(cls=_Presets, subcommand_metavar="PRESET -o MODEL [ITS OPTIONS]")
def new() -> None:
    """Write an editable model file from a preset.

    It holds an architecture and no values. `dynnet new PRESET --help` lists a preset's options.
    """
