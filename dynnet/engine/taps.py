"""A Sum's taps as blocks: the products that all three sweeps form with the weights."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dynnet.engine.emitter.blocks import Axis, Block, Integer, row_major
from dynnet.engine.emitter.code import Code
from dynnet.engine.emitter.matrices import Matrix
from dynnet.engine.plan import Plan, Signal, Sum, Weights
from dynnet.engine.tape import Tape

AXES = {"dense": ("delay", "to", "source"), "diagonal": ("delay", "to"), "bias": ("to",)}


class Run(NamedTuple):
    """Evenly spaced delays of a dense or diagonal tap, which one loop covers."""

    source: Signal
    delays: range
    weights: Weights
    first: int  # the position of its first delay among the tap's

    @property
    def source_axis(self) -> str:
        """The weights' axis that meets the source's units."""
        return "source" if self.weights.pattern == "dense" else "to"

    @property
    def matrix(self) -> Matrix:
        """W(d) for the run's delays, oldest first."""
        positions, names = as_matrix(self.weights)
        return Matrix(positions[self.first : self.first + len(self.delays)][::-1], names)


class SparseTap(NamedTuple):
    """Some entries of sparse weights, with the delay, the row and the column of each."""

    source: Signal
    weights: Weights
    entries: np.ndarray
    delays: np.ndarray
    to: np.ndarray
    origin: np.ndarray

    def source_offsets(self, tape: Tape) -> np.ndarray:
        """Where each entry reads, from the source's current row."""
        block = tape.blocks[self.source]
        return self.origin * block.stride("unit") - self.delays * block.stride("time")

    def add_product(self, code: Code, out: Block, tape: Tape, t: Integer) -> None:
        """out += Σ W(d) · source(t - d)"""
        code.add_sparse_product(
            out.at(unit=0),
            tape.at(self.source, t).at(unit=0),
            self.weights.offset + self.entries,
            self.to * out.stride("unit"),
            self.source_offsets(tape),
        )

    def add_transposed_product(self, code: Code, tape: Tape, t: Integer, adjoint: Block) -> None:
        """source(t - d) += W(d)ᵀ · adjoint"""
        code.add_sparse_product(
            tape.at(self.source, t).at(unit=0),
            adjoint.at(unit=0),
            self.weights.offset + self.entries,
            self.source_offsets(tape),
            self.to * adjoint.stride("unit"),
        )


def as_matrix(weights: Weights) -> Matrix:
    """Weights that lie before the start of the network's values are all zero."""
    positions = np.maximum(weights.offset + np.arange(weights.size), -1)
    return Matrix(positions.reshape(weights.shape), AXES[weights.pattern])


def runs(node: Sum) -> Iterator[Run]:
    for source, delays, weights, skipped in node.taps:
        first = 0
        while weights and weights.pattern != "sparse" and first < len(delays):
            step = delays[first + 1] - delays[first] if first + 1 < len(delays) else 1
            stop = first + 1
            while stop < len(delays) and delays[stop] - delays[stop - 1] == step:
                stop += 1
            yield Run(
                source, range(delays[first], delays[stop - 1] + 1, step), weights, skipped + first
            )
            first = stop


def sparse_taps(node: Sum) -> Iterator[SparseTap]:
    for source, delays, weights, skipped in node.taps:
        if weights and weights.pattern == "sparse":
            position = weights.entries[:, 0] - skipped
            (entries,) = np.nonzero((position >= 0) & (position < len(delays)))
            _, to, origin = weights.entries[entries].T
            yield SparseTap(
                source, weights, entries, np.array(delays)[position[entries]], to, origin
            )


def add_explicit_derivatives(
    code: Code,
    plan: Plan,
    node: Sum,
    out: Block,
    sensitivity: Block,
    tape: Tape,
    t: Integer,
    count: Integer = 1,
) -> None:
    """For each of the node's parameters, out += sensitivity · what that parameter multiplies.

    `out` has the parameters along `column`, and the sensitivity has the node's units along `to`.
    The rows from t, and the lanes, are summed over.
    """

    def add(place: Block, *factors: Block) -> None:
        code.sum_products(place, [factors], start=place)

    def over_time(source: Signal, block: Block) -> Block:
        return block.along(time=Axis(count, tape.blocks[source].stride("time")))

    def place_of(weights: Weights) -> Block:
        first = out.at(column=plan.parameter_slices[weights].start)
        if weights.pattern == "sparse":
            return first
        return first.along(
            **row_major(**dict(zip(AXES[weights.pattern], weights.shape, strict=True)))
        )

    if node.bias and node.bias in plan.parameter_slices:
        add(place_of(node.bias), sensitivity)
    for run in runs(node):
        if run.weights in plan.parameter_slices:
            place = place_of(run.weights).part("delay", run.first, len(run.delays))
            source = tape.delayed(run.source, t, run.delays).rename(unit=run.source_axis)
            add(place, sensitivity, over_time(run.source, source.reversed("delay")))
    for tap in sparse_taps(node):
        if tap.weights in plan.parameter_slices:
            source = over_time(tap.source, tape.at(tap.source, t).at(unit=0))
            for entry, to, offset in code.each(tap.entries, tap.to, tap.source_offsets(tape)):
                place = place_of(tap.weights).shifted(entry).at(to=to)
                add(place, sensitivity.at(to=to), source.shifted(offset))
