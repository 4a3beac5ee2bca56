"""Commands on a model file itself: check, draw, import and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

import dynnet as dn
from dynnet.cli import console, options
from dynnet.cli.destinations import check_outputs
from dynnet.cli.reader import Reader, data_options

if TYPE_CHECKING:
    from dynnet.model.spec import ModelSpec
    from dynnet.model.structure import Structure


@click.command()
@click.argument("model", type=options.EXISTING)
@click.argument("data", type=options.EXISTING, required=False)
@click.option("--gradients", is_flag=True, help="Compare RTRL, BPTT and finite differences.")
@options.seed
@options.transfers
@data_options
def check(reader: Reader, model: Path, data: Path | None, gradients: bool, seed: int) -> None:
    """Validate a model, and print its orders and equations.

    With DATA, also check that the model can read its inputs there. A reservoir's conditions for
    the echo state property are reported, and its forgetting time on DATA.
    """
    from dynnet.evaluation.spectra import reservoir_weights, reservoirs
    from dynnet.model.equations import equations
    from dynnet.model.files import read_spec
    from dynnet.model.structure import Structure

    spec = read_spec(model)
    console.say(f"{model} is valid.\n\n{_outline(spec, Structure(spec))}\n\n{equations(spec)}")
    has_reservoir = bool(reservoir_weights(spec))
    if not (data or gradients or has_reservoir):
        return

    from dynnet.network.initial_values import draw_values

    spec = draw_values(spec, seed)
    if data:
        _check_on_data(reader, data, dn.Network(spec), has_reservoir)
    elif has_reservoir:  # Nothing is run here, so the engine isn't loaded.
        conditions = "\n".join(map(str, reservoirs(spec)))
        console.say(f"\n{conditions}\nForgetting time: give a data file to measure it.")
    if gradients:
        comparison = dn.check_gradients(dn.Network(spec), seed=seed)
        console.say(f"\n{comparison}")
        if not comparison.ok:
            click.get_current_context().exit(1)


def _check_on_data(reader: Reader, path: Path, net: "dn.Network", has_reservoir: bool) -> None:
    forced = has_reservoir and net.structure.fed_back_outputs
    data = reader.read(path, net, with_outputs=bool(reader.outputs or forced))
    rows = sum(map(len, data.rows))
    step = f", sampled every {data.dt:g}" if data.dt else ""
    console.say(f"\n{path} has {rows:,} rows in {len(data.rows):,} record(s){step}.")
    if has_reservoir:
        console.say(f"\n{dn.echo_state(net, data.u, data.y)}")


def _outline(spec: "ModelSpec", structure: "Structure") -> str:
    facts = {
        "Input columns": spec.columns(*spec.inputs),
        "Output columns": spec.columns(*spec.outputs),
        "Simulation order": structure.simulation_order,
        "Backpropagation order": structure.backpropagation_order,
        "Input layers (X)": structure.input_layers,
        "Output layers (U)": structure.output_layers,
        "Longest delay": [str(structure.longest_delay)],
    }
    return "\n".join(f"{key + ':':23}{', '.join(names) or 'none'}" for key, names in facts.items())


@click.command()
@click.argument("model", type=options.EXISTING)
@options.output("FILE", "The picture: .svg, .png or .pdf.")
@options.transfers
def draw(model: Path, output: Path) -> None:
    """Draw a model as a block diagram."""
    check_outputs([output], [model])
    dn.plots.draw(dn.load(model), output)
    console.note(f"Wrote {output}.")


@click.command("import")
@click.argument("file", type=options.EXISTING)
@options.output("MODEL", "The model file to write: .yaml, .json or .npz.")
@click.option("--variable", metavar="NAME", help="Which network, if the file holds several.")
def import_(file: Path, output: Path, variable: str | None) -> None:
    """Convert a MATLAB network from a .mat file."""
    check_outputs([output], [file])
    net = dn.import_matlab(file, variable)
    net.save(output)
    inputs, outputs = (", ".join(c.columns) for c in (net.input_channels, net.output_channels))
    console.note(f"Wrote {output}. Its input columns: {inputs or 'none'}; outputs: {outputs}.")


@click.command()
@click.argument("model", type=options.EXISTING)
@options.output("FILE", "A .c file, which gets its .h beside it, or an .onnx file.")
@click.option(
    "--precision", type=click.Choice(["double", "float"]), default="double", show_default=True
)
@options.seed
@options.transfers
def export(model: Path, output: Path, precision: Literal["double", "float"], seed: int) -> None:
    """Write a model as C99 or ONNX."""
    header = output.with_suffix(".h") if output.suffix.casefold() == ".c" else None
    check_outputs([output, header], [model])
    written = dn.export(load_trained(model, seed), output, precision=precision)
    console.note(f"Wrote {' and '.join(map(str, written))}.")


def load_trained(model: Path, seed: int) -> "dn.Network":
    """Load a model that is about to be used, and say so if it has never been trained."""
    net = dn.load(model, seed=seed)
    if any(weight.provisional and weight.trainable for weight in net.spec.weights):
        console.note(f"Warning: {model} has random weights. Train it with dynnet fit.")
    return net
