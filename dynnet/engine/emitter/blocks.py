"""Indices and strided views: how the sweeps point at memory that exists only when they run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True, slots=True)
class Index:
    """An integer known at run time: a constant plus multiples of registers, by their numbers."""

    terms: tuple[tuple[int, int], ...]
    constant: int = 0

    def __add__(self, other: Integer) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other)
        terms = dict(self.terms)
        for register, factor in other.terms:
            terms[register] = terms.get(register, 0) + factor
        # Oldest first, so that addresses share the part that the outer loops fix.
        return Index(tuple(sorted(terms.items())), self.constant + other.constant)

    def __mul__(self, factor: int) -> Integer:
        if factor == 0:
            return 0
        return Index(tuple((r, own * factor) for r, own in self.terms), self.constant * factor)

    def __floordiv__(self, divisor: int) -> Index:
        """For a divisor of every factor."""
        assert not any(factor % divisor for _, factor in self.terms)
        return Index(tuple((r, own // divisor) for r, own in self.terms), self.constant // divisor)

    def __sub__(self, other: Integer) -> Index:
        return self + other * -1

    def __rsub__(self, other: int) -> Integer:
        return self * -1 + other

    __radd__ = __add__
    __rmul__ = __mul__


Integer = int | Index


class Axis(NamedTuple):
    extent: Integer
    stride: int


@dataclass(frozen=True, slots=True)
class Block:
    """A view of doubles with named axes. It is constant along any axis that it lacks."""

    buffer: str
    offset: Integer
    axes: Mapping[str, Axis]

    def stride(self, name: str) -> int:
        return self.axes[name].stride if name in self.axes else 0

    def shifted(self, distance: Integer) -> Block:
        return Block(self.buffer, self.offset + distance, self.axes)

    def at(self, **positions: Integer) -> Block:
        """The view at fixed positions of some axes."""
        offset, axes = self.offset, dict(self.axes)
        for name, position in positions.items():
            if name in axes:
                offset += position * axes.pop(name).stride
        return Block(self.buffer, offset, axes)

    def part(self, name: str, start: Integer, extent: Integer) -> Block:
        stride = self.stride(name)
        axes = {**self.axes, name: Axis(extent, stride)}
        return Block(self.buffer, self.offset + start * stride, axes)

    def reversed(self, name: str) -> Block:
        extent, stride = self.axes[name]
        axes = {**self.axes, name: Axis(extent, -stride)}
        return Block(self.buffer, self.offset + (extent - 1) * stride, axes)

    def along(self, **more: Axis) -> Block:
        """The view with more axes. One that it has already makes a diagonal."""
        axes = dict(self.axes)
        for name, (extent, stride) in more.items():
            axes[name] = Axis(extent, stride + self.stride(name))
        return Block(self.buffer, self.offset, axes)

    def rename(self, **names: str) -> Block:
        """The view with some axes renamed. Two axes of one name make a diagonal."""
        block = Block(self.buffer, self.offset, {})
        for name, axis in self.axes.items():
            block = block.along(**{names.get(name, name): axis})
        return block


def row_major(**extents: int) -> dict[str, Axis]:
    """The axes of a C-ordered array."""
    axes, stride = {}, 1
    for name, extent in reversed(extents.items()):
        axes[name] = Axis(extent, stride)
        stride *= extent
    return dict(reversed(axes.items()))


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
