"""From a document to a valid spec, or to an error that reports all of its faults at once."""

from collections import Counter
from collections.abc import Iterator, Mapping
from numbers import Real
from reprlib import repr as brief
from typing import Any

import networkx as nx
import numpy as np
from pydantic import ValidationError

from dynnet.errors import suggestion
from dynnet.model import limits
from dynnet.model.connections import ConnectionFault, Shape, normalised, value_count
from dynnet.model.faults import MOST_REPORTED, Fault, Origin, Place, field_faults
from dynnet.model.salvage import UNKNOWN_NAME, UNKNOWN_SIZE, salvage
from dynnet.model.spec import FORMAT_VERSION, InputSpec, ModelSpec, WeightSpec
from dynnet.model.structure import Structure, cycles, instant_graph

# The search for a near name is slow, and a damaged file can have thousands of unknown ones.
_MOST_COMPARISONS = 20_000


def validate(document: Any, origin: Origin) -> ModelSpec:
    """The spec that a document describes, in its normal form."""
    if unreadable := _envelope_fault(document):
        raise origin.error([unreadable])
    faults = list(origin.faults)
    try:
        spec = ModelSpec.model_validate(document, by_name=False, context=Counter())
    except ValidationError as error:
        faults += field_faults(error)
        if (salvaged := salvage(document)) is None:
            raise origin.error(faults) from None
        spec = salvaged
    faults += [*_name_faults(spec), *_column_faults(spec), *_graph_faults(spec)]
    if too_large := list(_size_faults(spec)):
        raise origin.error(faults + too_large)
    spec = _normalised(spec, faults)
    if faults:
        raise origin.error(faults)
    return spec


def doubts(document: Mapping[str, Any], spec: ModelSpec) -> list[Fault]:
    """What is valid in a document, but probably not what was meant."""
    found = []
    if len(spec.inputs) > 1 and _has_sorted_keys(document):
        text = (
            "the model's keys have been sorted, which may have reordered its inputs. Arrays and "
            f"exports now take them as {brief(list(spec.inputs))}. Put them in the order that you "
            "mean, then move 'outputs' below 'weights' to confirm it."
        )
        found.append(Fault(("inputs",), text))
    useful = Structure(spec).upstream(set(spec.outputs))
    for place, name, _ in _signals(spec):
        if name not in useful:
            text = f"{name!r} reaches no output, so it has no effect. Connect it, or remove it."
            found.append(Fault(place, text))
    return found[:MOST_REPORTED]


def _has_sorted_keys(document: Mapping[str, Any]) -> bool:
    """Never true of a document as it was saved, which has `weights` before `outputs`."""
    parts = [part for part in (document, *document["weights"]) if isinstance(part, Mapping)]
    return all(list(part) == sorted(part) for part in parts)


def _envelope_fault(document: Any) -> Fault | None:
    """A fault that makes it pointless to look further."""
    if not isinstance(document, Mapping):
        found = "it is empty" if document is None else f"it holds {brief(document)}"
        return Fault((), f"this is not a model: {found}. A model begins with 'dynnet: 1'.")
    version = document.get("dynnet")
    if isinstance(version, Real) and not version <= FORMAT_VERSION:
        return Fault(
            ("dynnet",),
            f"this model has format version {brief(version)}, and this dynnet reads up to "
            f"{FORMAT_VERSION}. Upgrade dynnet to read it.",
        )
    most = {"inputs": limits.SIGNALS, "layers": limits.SIGNALS, "weights": limits.CONNECTIONS}
    for key, limit in most.items():
        if isinstance(parts := document.get(key), Mapping | list | tuple) and len(parts) > limit:
            return Fault((key,), f"there are {len(parts):,}, over the limit of {limit:,}.")
        if isinstance(parts, Mapping) and len(set(map(str, parts))) < len(parts):
            return Fault((key,), "one name is given both as a number and as text. Rename one.")
    return None


def _signals(spec: ModelSpec) -> Iterator[tuple[Place, str, InputSpec]]:
    for section, signals in (("inputs", spec.inputs), ("layers", spec.layers)):
        for name, signal in signals.items():
            yield (section, name), name, signal


def _shape(spec: ModelSpec, weight: WeightSpec) -> Shape | None:
    """A connection's shape, unless a fault elsewhere leaves it unknown."""
    source = spec.layers.get(weight.source) or spec.inputs.get(weight.source)
    target = spec.layers.get(weight.target)
    if source is None or target is None or UNKNOWN_SIZE in (source.size, target.size):
        return None
    return len(weight.delays), target.size, source.size


def _name_faults(spec: ModelSpec) -> Iterator[Fault]:
    for name in spec.inputs:
        if name in spec.layers:
            yield Fault(("layers", name), f"{name!r} is an input's name too. Rename one of them.")
    signals = {**spec.inputs, **spec.layers}
    uses: list[tuple[Place, str, Mapping[str, InputSpec]]] = []
    for index, weight in enumerate(spec.weights):
        uses.append((("weights", index, "from"), weight.source, signals))
        uses.append((("weights", index, "to"), weight.target, spec.layers))
    uses += [(("outputs", index), name, spec.layers) for index, name in enumerate(spec.outputs)]
    unknown = [
        (at, name, valid) for at, name, valid in uses if name not in valid and name != UNKNOWN_NAME
    ]
    for count, (place, name, valid) in enumerate(unknown):
        if name in spec.inputs:
            yield Fault(place, f"{name!r} is an input, and only a layer can go here.")
        else:
            remedy = suggestion(name[:100], valid) if count * len(valid) < _MOST_COMPARISONS else ""
            kind = "input or layer" if valid is signals else "layer"
            yield Fault(place, f"there is no {kind} {brief(name)}. {remedy}")


def _column_faults(spec: ModelSpec) -> Iterator[Fault]:
    """Two inputs can't share a named column, and nor can two outputs."""
    owners: dict[tuple[Any, str], str] = {}
    for place, name, signal in _signals(spec):
        if signal.columns and signal.size not in (len(signal.columns), UNKNOWN_SIZE):
            text = f"the size is {signal.size}, but the list has {len(signal.columns)}."
            yield Fault((*place, "columns"), f"{text} Give one name for each channel.")
        if name in spec.inputs or name in spec.outputs:
            for column in signal.columns or ((name,) if signal.size == 1 else ()):
                if (owner := owners.setdefault((place[0], column), name)) != name:
                    text = f"the column {column!r} belongs to {owner!r} too. Rename one."
                    yield Fault((*place, "columns"), text)


def _graph_faults(spec: ModelSpec) -> Iterator[Fault]:
    index_of: dict[tuple[str, str], int] = {}
    for index, weight in enumerate(spec.weights):
        pair = weight.source, weight.target
        if index_of.setdefault(pair, index) != index and UNKNOWN_NAME not in pair:
            yield Fault(
                ("weights", index),
                f"{' -> '.join(pair)} is connected twice. Give one connection all the delays.",
            )
    fed = {weight.target for weight in spec.weights}
    for name in spec.layers:
        if name not in fed and UNKNOWN_NAME not in fed:
            text = f"nothing feeds {name!r}. Add a connection to it, or remove it."
            yield Fault(("layers", name), text)
    yield from _loop_faults(spec, index_of)


def _loop_faults(spec: ModelSpec, index_of: Mapping[tuple[str, str], int]) -> Iterator[Fault]:
    graph = instant_graph(spec)
    position = {name: index for index, name in enumerate(spec.layers)}
    for group in cycles(graph):
        names = sorted(group, key=position.__getitem__)
        inside = nx.DiGraph([edge for edge in graph.edges(names) if edge[1] in group])
        edges = nx.find_cycle(inside, names[0])
        path = " -> ".join([edges[0][0], *(target for _, target in edges)])
        yield Fault(
            ("weights", index_of[edges[-1]]),
            f"algebraic loop {path}: every connection on it has delay 0. "
            "Give one of them a delay of 1 or more.",
        )


def _size_faults(spec: ModelSpec) -> Iterator[Fault]:
    values: dict[Place, int] = {("layers", name): part.size for name, part in spec.layers.items()}
    lines: dict[str, tuple[int, Place]] = {}
    for index, weight in enumerate(spec.weights):
        if shape := _shape(spec, weight):
            values["weights", index] = value_count(weight, shape)
            line = max(weight.delays) * shape[2], ("weights", index, "delays")
            lines[weight.source] = max(line, lines.get(weight.source, line))
    states = {place: count for count, place in lines.values()}
    for counts, what, remedy in (
        (values, "weights and biases", "Use smaller layers, or sparse connections."),
        (states, "delay lines", "Use shorter delays."),
    ):
        if (total := sum(counts.values())) > limits.VALUES:
            yield Fault(
                max(counts, key=counts.__getitem__),
                f"the model's {what} would hold {total:,} values ({8 * total / 1e9:,.1f} GB), "
                f"over the limit of {limits.VALUES:,}. {remedy}",
            )


def _normalised(spec: ModelSpec, faults: list[Fault]) -> ModelSpec:
    """The spec with its values in the shapes that are held. Those that don't fit add faults."""
    for place, _, signal in _signals(spec):
        if isinstance(signal.initial, tuple):
            faults += _length_faults((*place, "initial"), np.shape(signal.initial), signal.size)
    biases = {}
    for name, bias in spec.biases.items():
        if bias.values is None:
            biases[name] = bias.model_copy(update={"provisional": False})
        else:
            values, size = np.atleast_1d(bias.values), spec.layers[name].size
            faults += _length_faults(("layers", name, "bias"), values.shape, size)
            biases[name] = bias.model_copy(update={"values": values})
    weights = list(spec.weights)
    for index, weight in enumerate(weights):
        try:
            if shape := _shape(spec, weight):
                weights[index] = normalised(weight, shape)
        except ConnectionFault as fault:
            faults.append(Fault(("weights", index, fault.key), str(fault)))
    return spec.with_parts(weights, biases).model_copy(update={"json_schema": None})


def _length_faults(place: Place, shape: tuple[int, ...], size: int) -> Iterator[Fault]:
    if size != UNKNOWN_SIZE and shape != (size,):
        text = f"the shape is {shape}, but the size is {size}. Give one number for each channel."
        yield Fault(place, text)
