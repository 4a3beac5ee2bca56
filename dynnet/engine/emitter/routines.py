"""Writing an operation once, however many layers of the same shape need it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dynnet.engine.emitter.blocks import Axis, Block, Index, Integer
from dynnet.engine.emitter.function import Function, Section

SHORTEST_ROUTINE = 40  # instructions, below which a call would save too little

Write = Callable[[Function, Sequence[Block]], None]


class InPlace(NamedTuple):
    """An operation's first use, and what it takes to make a call of it."""

    section: Section
    spare_line: int
    arguments: str


@dataclass
class Routines:
    """An operation is written in place. If it comes again, all its uses share a function."""

    caller: Function
    definitions: list[str] = field(default_factory=list)
    _first_uses: dict[Hashable, InPlace] = field(default_factory=dict)
    _names: dict[Hashable, str] = field(default_factory=dict)

    def emit(self, operation: Hashable, write: Write, blocks: Sequence[Block]) -> None:
        """`write(function, blocks)` must depend only on `operation` and the blocks' shapes."""
        caller = self.caller
        unknown = {n: None for b in blocks for n, _ in b.axes.values() if isinstance(n, Index)}
        formal = _formal_blocks(blocks, list(unknown))
        key = operation, *(tuple(block.axes.items()) for block in formal)

        def arguments() -> str:
            extents = [f"i64 {caller.integer(extent)}" for extent in unknown]
            return ", ".join(extents + [f"ptr {caller.pointer(block)}" for block in blocks])

        if first := self._first_uses.pop(key, None):
            self._names[key] = self._define(write, formal, len(unknown))
            caller.erase(first.section)
            caller.lines[first.spare_line] = f"call void {self._names[key]}({first.arguments})"
        if key in self._names:
            caller.write(f"call void {self._names[key]}({arguments()})")
            return

        with caller.section() as section:
            write(caller, blocks)
        if len(section.lines) >= SHORTEST_ROUTINE:
            own_arguments = arguments()
            self._first_uses[key] = InPlace(section, len(caller.lines), own_arguments)
            caller.write("")

    def _define(self, write: Write, formal: Sequence[Block], extents: int) -> str:
        routine = Function(self.caller.width, self.caller.declarations)
        parameters = [f"i64 %extent{number}" for number in range(extents)]
        for parameter in parameters:
            routine.index(f"add {parameter}, 0")
        write(routine, formal)
        parameters += [f"ptr {block.buffer}" for block in formal]
        name = f"@routine{len(self.definitions)}"
        self.definitions.append(
            routine.definition(f"internal void {name}({', '.join(parameters)})")
        )
        return name


def _formal_blocks(blocks: Sequence[Block], unknown: Sequence[Index]) -> list[Block]:
    """The blocks as a routine sees them. Its first registers are the extents that aren't known."""
    own: dict[Integer, Integer] = {n: Index(((number, 1),)) for number, n in enumerate(unknown)}
    return [
        Block(
            f"%block{number}",
            0,
            {name: Axis(own.get(n, n), stride) for name, (n, stride) in block.axes.items()},
        )
        for number, block in enumerate(blocks)
    ]
