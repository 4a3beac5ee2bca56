"""The plan: a network as a list of three kinds of node, with no special cases left.

Leaks, products, softmax, teacher forcing and the objective all become Sum, Map and Peak nodes,
so the sweeps and the exporters know nothing of them. A plan holds shapes and no values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from dynnet.model.expression import Expression, derivative, substitute, variable

Key = TypeVar("Key")
Pattern = Literal["dense", "diagonal", "sparse", "bias"]


class Signal(NamedTuple):
    """An input or layer of the model, or with a `role`, a step on the way to one."""

    name: str
    size: int
    role: str = ""


Signals = tuple[Signal, ...]


@dataclass(frozen=True)
class Weights:
    """Where a connection's or a bias's numbers lie in the network's vector of values.

    The shape is (delays, to, from) when dense, (delays, size) when diagonal, (entries,) when
    sparse, and (size,) for a bias.
    """

    pattern: Pattern
    shape: tuple[int, ...]
    offset: int
    coordinates: bytes = field(default=b"", repr=False)  # As bytes, they hash and compare.

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def entries(self) -> np.ndarray:
        """A sparse connection's delay position, row and column, for each of its values."""
        return np.frombuffer(self.coordinates, np.int64).reshape(-1, 3)

    def of(self, values: np.ndarray) -> np.ndarray:
        return values[self.offset : self.offset + self.size].reshape(self.shape)


class Tap(NamedTuple):
    """A signal read at some ascending delays: by a Sum with weights, or by a Map without."""

    source: Signal
    delays: tuple[int, ...] = (0,)
    weights: Weights | None = None
    first: int = 0  # Where its delays start among the weights'. Only teacher forcing splits taps.


@dataclass(frozen=True)
class Sum:
    """output(t) = bias + Σ over taps and their delays d of W(d) · source(t - d)."""

    output: Signal
    taps: tuple[Tap, ...]
    bias: Weights | None = None


@dataclass(frozen=True)
class Map:
    """output(t) = the expression, unit by unit. Variable i is tap i, which has one delay."""

    output: Signal
    taps: tuple[Tap, ...]
    expression: Expression

    @cached_property
    def slopes(self) -> tuple[Expression, ...]:
        """The derivative by each tap, in the variables of `slope_taps`."""
        output = variable(len(self.taps))
        return tuple(
            substitute(derivative(self.expression, variable(i)), {self.expression: output})
            for i in range(len(self.taps))
        )

    @property
    def slope_taps(self) -> tuple[Tap, ...]:
        """The taps and then the output: tanh's slope is 1 - a², with no second tanh."""
        return (*self.taps, Tap(self.output))


@dataclass(frozen=True)
class Peak:
    """Every unit of output(t) is the largest unit of the one tap. Derivatives pass it by."""

    output: Signal
    taps: tuple[Tap, ...]


Node = Sum | Map | Peak


@dataclass(frozen=True)
class Plan:
    tables: tuple[tuple[str, Signals], ...]  # The columns of each array that feeds it.
    nodes: tuple[Node, ...]  # In simulation order.
    outputs: Signals
    delay_lines: tuple[tuple[Signal, int], ...]  # The state: signals and their depths, in order.
    parameters: tuple[Weights, ...]  # What derivatives are taken by, in order.

    @property
    def inputs(self) -> Signals:
        return dict(self.tables)["inputs"]

    @property
    def fed(self) -> Signals:
        return tuple(signal for _, columns in self.tables for signal in columns)

    @cached_property
    def signals(self) -> Signals:
        return (*self.fed, *(node.output for node in self.nodes))

    @cached_property
    def named(self) -> dict[str, Signal]:
        """The model's own inputs and layers."""
        return {signal.name: signal for signal in self.signals if not signal.role}

    @cached_property
    def depths(self) -> dict[Signal, int]:
        return dict.fromkeys(self.signals, 0) | dict(self.delay_lines)

    @cached_property
    def state_slices(self) -> dict[Signal, slice]:
        """Each delay line's place in a state vector: (depth, size) ravelled, oldest row first."""
        return end_to_end({signal: depth * signal.size for signal, depth in self.delay_lines})

    @cached_property
    def state_units(self) -> np.ndarray:
        """For each entry of a state, its unit's number among all the units with a delay line."""
        units = end_to_end({signal: signal.size for signal in self.state_slices})
        lines = (np.tile(np.r_[units[signal]], depth) for signal, depth in self.delay_lines)
        return np.concatenate([np.empty(0, int), *lines])

    @cached_property
    def longest_feedback(self) -> int:
        """The depth of the deepest delay line that the network itself fills."""
        return max((self.depths[node.output] for node in self.nodes), default=0)

    @cached_property
    def parameter_slices(self) -> dict[Weights, slice]:
        return end_to_end({weights: weights.size for weights in self.parameters})

    @cached_property
    def state_size(self) -> int:
        return sum(depth * signal.size for signal, depth in self.delay_lines)

    @cached_property
    def parameter_count(self) -> int:
        return sum(weights.size for weights in self.parameters)

    @cached_property
    def row_size(self) -> int:
        return sum(signal.size for signal in self.signals)

    @cached_property
    def work(self) -> int:
        """The rough cost of one row, in multiply-adds."""
        products = sum(tap.weights.size for node in self.nodes for tap in node.taps if tap.weights)
        return products + sum(12 * node.output.size for node in self.nodes)

    def signals_named(self, names: Iterable[str]) -> Signals:
        return tuple([self.named[name] for name in names])

    def state_entries(self, signals: Iterable[Signal]) -> np.ndarray:
        """Where the delay lines of these signals are in a state, one after another."""
        return np.concatenate([np.empty(0, int), *(np.r_[self.state_slices[s]] for s in signals)])

    def is_trainable(self, node: Node) -> bool:
        return isinstance(node, Sum) and any(
            weights in self.parameter_slices
            for weights in (node.bias, *(tap.weights for tap in node.taps))
        )

    def needed_for(self, wanted: Iterable[Signal]) -> Plan:
        """The plan without the nodes that neither `wanted` nor the state depends on."""
        sources = {node.output: [tap.source for tap in node.taps] for node in self.nodes}
        needed = _reach([*wanted, *self.state_slices], lambda signal: sources.get(signal, []))
        return replace(self, nodes=tuple(node for node in self.nodes if node.output in needed))

    def sensitive(self, results: Iterable[Signal], state_of: Iterable[Signal]) -> set[Signal]:
        """The signals on a path from a parameter, or the start of `state_of`, to the results."""
        sources: dict[Signal, list[Signal]] = {signal: [] for signal in self.signals}
        readers: dict[Signal, list[Signal]] = {signal: [] for signal in self.signals}
        for node in self.nodes:
            for tap in () if isinstance(node, Peak) else node.taps:
                sources[node.output].append(tap.source)
                readers[tap.source].append(node.output)
        causes = [*state_of, *(node.output for node in self.nodes if self.is_trainable(node))]
        return _reach(causes, readers.__getitem__) & _reach(results, sources.__getitem__)


def end_to_end(sizes: dict[Key, int]) -> dict[Key, slice]:
    stops = accumulate(sizes.values())
    return {key: slice(stop - sizes[key], stop) for key, stop in zip(sizes, stops, strict=True)}


def _reach(starts: Iterable[Signal], neighbours: Callable[[Signal], list[Signal]]) -> set[Signal]:
    reached = set(starts)
    frontier = list(reached)
    while frontier:
        found = set(neighbours(frontier.pop())) - reached
        reached |= found
        frontier += found
    return reached
