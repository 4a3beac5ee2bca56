"""One LLVM function as it is being written: registers, loops, loads and stores.

The text is in SSA form and already vectorised, so it goes straight to the code generator, with
no optimisation passes. That is why compiling takes milliseconds.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from dynnet.engine.emitter.blocks import Block, Index, Integer

Carried = dict[Hashable, "Vector"]


@dataclass(frozen=True, slots=True)
class Vector:
    """A register or a constant of `width` doubles. Arithmetic on it writes instructions."""

    function: Function
    name: str
    width: int
    element: str = "double"

    @property
    def type(self) -> str:
        return f"<{self.width} x {self.element}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def derive(self, instruction: str, element: str | None = None) -> Vector:
        """The result of an instruction, as wide as this vector."""
        name = self.function.assign(instruction)
        return Vector(self.function, name, self.width, element or self.element)

    def lift(self, other: Vector | float) -> Vector:
        return other if isinstance(other, Vector) else self.function.constant(other, self.width)

    def _arithmetic(self, opcode: str, other: Vector | float) -> Vector:
        # `contract` allows fused multiply-adds where the CPU has them, and nothing else.
        return self.derive(f"{opcode} contract {self}, {self.lift(other).name}")

    def __add__(self, other: Vector | float) -> Vector:
        return self._arithmetic("fadd", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._arithmetic("fsub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._arithmetic("fmul", other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._arithmetic("fdiv", other)

    def compare(self, predicate: str, other: Vector | float) -> Vector:
        return self.derive(f"fcmp {predicate} {self}, {self.lift(other).name}", "i1")

    def select(self, then: Vector | float, otherwise: Vector | float) -> Vector:
        return self.derive(f"select {self}, {self.lift(then)}, {self.lift(otherwise)}", "double")

    def intrinsic(self, name: str, *others: Vector) -> Vector:
        callee, operands = f"{self.type} @llvm.{name}.v{self.width}f64", (self, *others)
        self.function.declarations.add(f"declare {callee}({', '.join(v.type for v in operands)})")
        return self.derive(f"call {callee}({', '.join(map(str, operands))})")

    def bitwise(self, *steps: tuple[str, int]) -> Vector:
        """Apply integer instructions with constant operands to the bits of each double."""
        bits = self.derive(f"bitcast {self} to <{self.width} x i64>", "i64")
        for opcode, operand in steps:
            bits = bits.derive(f"{opcode} {bits}, splat (i64 {operand})")
        return bits.derive(f"bitcast {bits} to {self.type}", "double")

    def pick(self, positions: list[int]) -> Vector:
        """These elements. A position just past the end gives zero."""
        mask = ", ".join(f"i32 {position}" for position in positions)
        name = self.function.assign(
            f"shufflevector {self}, {self.type} zeroinitializer, <{len(positions)} x i32> <{mask}>"
        )
        return Vector(self.function, name, len(positions))

    def widened(self, width: int) -> Vector:
        """Padded with zeros."""
        if width == self.width:
            return self
        return self.pick([min(position, self.width) for position in range(width)])

    def total(self) -> Vector:
        """The sum of the elements, of which there must be a power of two."""
        if self.width == 1:
            return self
        positions = list(range(self.width))
        half = self.width // 2
        return (self.pick(positions[:half]) + self.pick(positions[half:])).total()


class Scope(NamedTuple):
    """The body of a loop, a branch or a section."""

    opening: int  # the line that enters it
    known: dict[str, str]  # the registers of its pure instructions


@dataclass
class Section:
    """Some lines that no later line depends on, except for the block in which they end."""

    lines: range
    last_block: str | None = None  # if they begin any


class Function:
    def __init__(self, width: int, declarations: set[str]) -> None:
        self.width = width  # doubles in one of the CPU's vectors
        self.declarations = declarations  # of the whole module
        self.lines: list[str] = []
        self._numbers = count()
        self._label = "entry"
        self._scopes = [Scope(0, {})]
        self._levels: dict[str, int] = {}  # How many scopes deep each register is defined.

    def definition(self, signature: str) -> str:
        attributes = f'nounwind "min-legal-vector-width"="{64 * self.width}"'
        return "\n".join(
            [f"define {signature} {attributes} {{", "entry:", *self.lines, "ret void", "}"]
        )

    def write(self, instruction: str) -> None:
        self.lines.append(instruction)

    def assign(self, instruction: str) -> str:
        name = f"%r{next(self._numbers)}"
        self.lines.append(f"{name} = {instruction}")
        self._levels[name] = len(self._scopes) - 1
        return name

    def call(self, callee: str, *arguments: str, returns: str = "void") -> str:
        types = ", ".join(argument.split()[0] for argument in arguments)
        self.declarations.add(f"declare {returns} @{callee}({types})")
        return f"call {returns} @{callee}({', '.join(arguments)})"

    def _pure(self, instruction: str, *operands: str) -> str:
        """The register of some arithmetic: written once, and outside every loop that it can be."""
        level = max(self._levels.get(operand, 0) for operand in operands)
        known = self._scopes[level].known
        if instruction not in known:
            name = known[instruction] = self.assign(instruction)
            self._levels[name] = level
            if level + 1 < len(self._scopes):
                opening = self._scopes[level + 1].opening
                *earlier, branch = self.lines[opening].split("\n")
                self.lines[opening] = "\n".join([*earlier, self.lines.pop(), branch])
        return known[instruction]

    # Integers

    def index(self, instruction: str) -> Index:
        return Index(((int(self.assign(instruction)[2:]), 1),))

    def integer(self, value: Integer) -> str:
        if isinstance(value, int):
            return str(value)
        text = str(value.constant)
        for term in value.terms:
            multiple = self._multiple(*term)
            text = (
                multiple
                if text == "0"
                else self._pure(f"add i64 {multiple}, {text}", multiple, text)
            )
        return text

    def _multiple(self, register: int, factor: int) -> str:
        name = f"%r{register}"
        return name if factor == 1 else self._pure(f"mul i64 {name}, {factor}", name)

    def minimum(self, first: Integer, second: Integer) -> Index:
        return self._extreme("smin", first, second)

    def maximum(self, first: Integer, second: Integer) -> Index:
        return self._extreme("smax", first, second)

    def _extreme(self, name: str, *operands: Integer) -> Index:
        arguments = (f"i64 {self.integer(operand)}" for operand in operands)
        return self.index(self.call(f"llvm.{name}.i64", *arguments, returns="i64"))

    def quotient(self, dividend: Integer, divisor: int) -> Integer:
        """Division toward zero: a negative extent leaves no passes, and no remainder to run."""
        if isinstance(dividend, int):
            return dividend // divisor
        if divisor == 1:
            return dividend
        return self.index(f"sdiv i64 {self.integer(dividend)}, {divisor}")

    def lookup(self, entry: Block, element: str = "i32") -> Index:
        """The integer in a table."""
        load = f"load {element}, ptr {self.pointer(entry, element)}"
        return self.index(load if element == "i64" else f"sext i32 {self.assign(load)} to i64")

    # Control flow

    def loop(self, passes: Integer, carried: Carried | None = None) -> Iterator[Integer]:
        """Write a loop around the body of a `for`, which runs once, now.

        The body may replace the vectors in `carried`; each pass then starts from the last one's.
        """
        if isinstance(passes, int) and passes <= 1:
            yield from range(passes)
            return
        carried = {} if carried is None else carried
        limit, before, initial = self.integer(passes), self._label, dict(carried)
        body, after = self._new_label(), self._new_label()
        may_skip = isinstance(passes, Index)
        if may_skip:
            self.write(
                f"br i1 {self.assign(f'icmp sgt i64 {limit}, 0')}, label %{body}, label %{after}"
            )
        else:
            self.write(f"br label %{body}")

        with self._scope(body):
            # Each phi is completed below, when the body has made the next pass's value.
            first_phi = len(self.lines)
            position = self.index(f"phi i64 [0, %{before}]")
            for key, value in initial.items():
                carried[key] = value.derive(f"phi {value.type} [{value.name}, %{before}]")
            # LLVM's strength reduction would double the time to compile, for no gain in speed.
            # It can't see the count through this call, which itself compiles to nothing.
            counted = f"i64 {self.integer(position)}"
            yield self.index(self.call("llvm.expect.i64", counted, "i64 0", returns="i64"))
            following = self.integer(position + 1)
        for line, name in enumerate([following, *(v.name for v in carried.values())], first_phi):
            self.lines[line] += f", [{name}, %{self._label}]"
        again, last = self.assign(f"icmp ne i64 {following}, {limit}"), self._label
        self.write(f"br i1 {again}, label %{body}, label %{after}")

        self._begin(after)
        for key, value in initial.items() if may_skip else ():
            carried[key] = value.derive(
                f"phi {value.type} [{value.name}, %{before}], [{carried[key].name}, %{last}]"
            )

    @contextmanager
    def when_within(self, value: Integer, stop: Integer) -> Iterator[None]:
        """The body runs if 0 ≤ value < stop."""
        holds = self.assign(f"icmp ult i64 {self.integer(value)}, {self.integer(stop)}")
        body, after = self._new_label(), self._new_label()
        self.write(f"br i1 {holds}, label %{body}, label %{after}")
        with self._scope(body):
            yield
        self.write(f"br label %{after}")
        self._begin(after)

    @contextmanager
    def section(self) -> Iterator[Section]:
        """The body's lines, for `erase`."""
        self.write("; a section")
        self._scopes.append(Scope(len(self.lines) - 1, {}))
        first, label = len(self.lines), self._label
        section = Section(range(0))
        yield section
        self._scopes.pop()
        section.lines = range(first, len(self.lines))
        section.last_block = None if self._label == label else self._label

    def erase(self, section: Section) -> None:
        for line in section.lines:
            self.lines[line] = ""
        if block := section.last_block:
            self.lines[section.lines[-1]] = f"br label %{block}\n{block}:"

    def _new_label(self) -> str:
        return f"b{next(self._numbers)}"

    def _begin(self, label: str) -> None:
        self._label = label
        self.write(f"{label}:")

    @contextmanager
    def _scope(self, label: str) -> Iterator[None]:
        self._scopes.append(Scope(len(self.lines) - 1, {}))
        self._begin(label)
        yield
        self._scopes.pop()

    # Memory

    def pointer(self, block: Block, element: str = "double") -> str:
        offset = block.offset if isinstance(block.offset, Index) else Index((), block.offset)
        step = f"getelementptr {element}, ptr"
        pointer = block.buffer
        for term in offset.terms:
            distance = self._multiple(*term)
            pointer = self._pure(f"{step} {pointer}, i64 {distance}", pointer, distance)
        if offset.constant:
            pointer = self.assign(f"{step} {pointer}, i64 {offset.constant}")
        return pointer

    def constant(self, value: float, width: int) -> Vector:
        return Vector(self, f"splat (double 0x{struct.pack('>d', value).hex().upper()})", width)

    def load(self, block: Block, stride: int, width: int) -> Vector:
        """`width` doubles, `stride` apart, from the start of the block."""
        if stride == 1 or width == 1:
            name = self.assign(f"load <{width} x double>, ptr {self.pointer(block)}, align 8")
            return Vector(self, name, width)
        if stride == 0:
            return self.load(block, 1, 1).pick([0] * width)
        if stride == -1:
            return self.load(block.shifted(1 - width), 1, width).pick(list(range(width))[::-1])
        vector = self.constant(0, width)
        for position in range(width):
            element = self.assign(
                f"load double, ptr {self.pointer(block.shifted(position * stride))}"
            )
            vector = vector.derive(f"insertelement {vector}, double {element}, i32 {position}")
        return vector

    def store(self, block: Block, vector: Vector) -> None:
        self.write(f"store {vector}, ptr {self.pointer(block)}, align 8")
