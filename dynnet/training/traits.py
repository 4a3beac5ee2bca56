"""What training asks about a network's graph and values."""

from collections.abc import Iterable

import networkx as nx
import numpy as np

from dynnet.model.spec import ModelSpec
from dynnet.model.structure import cycles, instant_graph
from dynnet.model.transfers import Transfer, find_transfer
from dynnet.network.network import Network


def ends(key: str | tuple[str, str]) -> tuple[str, str]:
    """The source and target of a key of `parameter_slices`. A bias has its layer at both ends."""
    return (key, key) if isinstance(key, str) else key


def reachable(graph: nx.DiGraph, names: Iterable[str]) -> set[str]:
    """These signals, and all that one of them leads to."""
    return {name for layer in nx.bfs_layers(graph, list(names)) for name in layer}


def is_drawn(net: Network) -> np.ndarray:
    """For each parameter, whether its value is provisional."""
    drawn = np.zeros(net.parameters.size, bool)
    for key, entries in net.parameter_slices.items():
        part = net.spec.layers[key].bias if isinstance(key, str) else net.spec.weight(*key)
        drawn[entries] = part is not None and part.provisional
    return drawn


def is_linear(spec: ModelSpec, name: str) -> bool:
    """Whether a signal is an input, or a linear layer that sums."""
    layer = spec.layers.get(name)
    return layer is None or (layer.transfer == "linear" and layer.combine == "sum")


def saturates(spec: ModelSpec, layer: str) -> bool:
    """Whether the layer's output is bounded."""
    return bool(np.isfinite(find_transfer(spec.layers[layer].transfer).range).all())


def is_ruled_by_linear_loops(net: Network) -> bool:
    """Whether it has loops of linear layers, and far from the data nothing else matters."""
    linear = {name for name in net.spec.layers if is_linear(net.spec, name)}
    if not all(saturates(net.spec, name) for name in net.spec.layers.keys() - linear):
        return False
    return bool(cycles(net.structure.graph.subgraph(linear)))


def state_size(net: Network, layers: Iterable[str]) -> int:
    """How many values the delay lines of these layers hold."""
    return sum(net.structure.depths[name] * net.spec.layers[name].size for name in layers)


def trained_layers(spec: ModelSpec) -> list[str]:
    """The layers that have a trainable connection or bias."""
    fed = {weight.target for weight in spec.weights if weight.trainable}
    layers = spec.layers.items()
    return [name for name, layer in layers if name in fed or (layer.bias and layer.bias.trainable)]


def is_readout(spec: ModelSpec) -> bool:
    """Whether all that is trainable enters output layers, in a way that regression can solve."""
    names = trained_layers(spec)
    if not names or not set(names) <= set(spec.outputs):
        return False
    trainable = [weight for weight in spec.weights if weight.trainable]
    if {weight.target for weight in trainable} != set(names):
        return False
    instant = instant_graph(spec)
    return all(weight.pattern == "dense" for weight in trainable) and all(
        spec.layers[name].combine == "sum"
        and spec.layers[name].leak == 1
        and _is_invertible(find_transfer(spec.layers[name].transfer))
        and nx.descendants(instant, name).isdisjoint(spec.outputs)
        for name in names
    )


def _is_invertible(transfer: Transfer) -> bool:
    """Whether the function rises all the way, unit by unit."""
    return not transfer.normalised and bool((np.diff(transfer(np.linspace(-8, 8, 65))) > 0).all())
