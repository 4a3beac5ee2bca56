"""What the sweeps write with: a kernel's arrays and memory, and operations on whole blocks."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Literal, NamedTuple

import numpy as np

from dynnet.engine.emitter.blocks import Axis, Block, Index, Integer, round_up, row_major
from dynnet.engine.emitter.function import Carried, Function
from dynnet.engine.emitter.maps import map_elements
from dynnet.engine.emitter.matrices import Matrix
from dynnet.engine.emitter.products import Product, sum_products, tile_span
from dynnet.engine.emitter.routines import Routines
from dynnet.engine.emitter.sparse import SLICE_ROWS, sliced
from dynnet.engine.emitter.tiling import Cut, extents, length, tiles
from dynnet.model.expression import Expression, variable, variables

CACHE_LINE = 8  # doubles


class Argument(NamedTuple):
    """A two-dimensional array of the caller's. The jobs decide how many rows it needs."""

    columns: int
    rows: Literal["rows", "results", "slots", "shares"]
    written: bool


class Code(Function):
    """One kernel. Its first arguments are always the same; `argument` adds the others."""

    def __init__(self, width: int) -> None:
        super().__init__(width, set())
        self.routines = Routines(self)
        self.arguments: dict[str, Argument] = {}
        self.share = self.index("add i64 %share, 0")
        self.longest, self.first_group, self.stop_group = (
            self.lookup(Block("%header", at, {}), "i64")
            for at in (0, self.share + 1, self.share + 2)
        )
        self.scratch_size = 0
        self.history_size: Integer = 0
        self.packed: list[np.ndarray] = []
        self.tables: list[np.ndarray] = []
        self._packed_size = self._tables_size = 0

    # Memory

    def argument(self, name: str, argument: Argument) -> Block:
        """An array that the caller passes by this name, with the axes row and column."""
        self.arguments[name] = argument
        axes = {"row": Axis(0, argument.columns), "column": Axis(argument.columns, 1)}
        return Block(f"%{name}", 0, axes)

    def job_field(self, position: Integer) -> Index:
        return self.lookup(Block("%jobs", position, {}), "i64")

    def allocate(self, size: Integer) -> Block:
        """Working memory. A size known only at run time must be whole cache lines per `longest`."""
        if isinstance(size, int):
            block = Block("%scratch", self.scratch_size, {})
            self.scratch_size += round_up(size, CACHE_LINE)
        else:
            block = Block("%history", self.history_size, {})
            self.history_size += size
        return block

    def working_sizes(self) -> list[tuple[int, int]]:
        """A thread's doubles of scratch and of history: so many, and so many more per `longest`.

        Each has room to be aligned, and to stay clear of the cache lines of the next thread's.
        """
        sizes = Index(()) + self.scratch_size, Index(()) + self.history_size
        return [(n.constant + 4 * CACHE_LINE, sum(factor for _, factor in n.terms)) for n in sizes]

    def padded(self, extent: int) -> int:
        """The room to leave for so many doubles: whole vectors, unless they are fewer than one."""
        return round_up(extent, self.width) if extent > self.width else extent

    def temporary(self, **shape: int) -> Block:
        return self.allocate(int(np.prod(list(shape.values())))).along(**row_major(**shape))

    def pack(self, matrix: Matrix, padded: bool = False) -> Block:
        """Add weights to those that the kernel is given, their rows `padded` to whole vectors."""
        last = matrix.names[-1]
        stored = matrix.padded(last, self.padded(matrix.shape[last])) if padded else matrix
        block = Block("%weights", self._packed_size, row_major(**stored.shape))
        size = stored.positions.size
        self.packed += [stored.positions.ravel(), np.full(-size % CACHE_LINE, -1)]
        self._packed_size += round_up(size, CACHE_LINE)
        return block.part(last, 0, matrix.shape[last])

    def table(self, integers: np.ndarray) -> Block:
        """Constant integers, for `lookup`."""
        block = Block("%tables", self._tables_size, {})
        self.tables.append(integers.ravel())
        self._tables_size += integers.size
        return block

    # Operations

    def map(self, out: Block, expression: Expression, arguments: Sequence[Block] = ()) -> None:
        """out = the expression, element by element, where variable i is arguments[i]."""
        blocks = [out, *(arguments[number] for number in sorted(variables(expression)))]
        self.routines.emit(expression, lambda f, own: map_elements(f, expression, own), blocks)

    def copy(self, out: Block, source: Block) -> None:
        self.map(out, variable(0), [source])

    def fill(self, out: Block, value: float) -> None:
        self.map(out, Expression("constant", value=value))

    def move(self, out: Block, source: Block, size: int) -> None:
        """Copy contiguous memory that may overlap."""
        pointers = (f"ptr {self.pointer(block)}" for block in (out, source))
        self.write(self.call("llvm.memmove.p0.p0.i64", *pointers, f"i64 {8 * size}", "i1 false"))

    def peak(self, out: Block, source: Block, axis: str) -> None:
        """All along the axis, out = the source's greatest element on it."""
        extent = source.axes[axis].extent
        lanes = {
            name: Cut(n, self.width, self.width) for name, n in extents(out.at(**{axis: 0})).items()
        }
        for ((positions, width),) in tiles(self, lanes):
            carried: Carried = {"peak": self.constant(-np.inf, width)}
            for position in self.loop(extent, carried):
                value = self.load(source.at(**positions, **{axis: position}), 1, width)
                carried["peak"] = value.compare("ogt", carried["peak"]).select(
                    value, carried["peak"]
                )
            for position in self.loop(extent):
                self.store(out.at(**positions, **{axis: position}), carried["peak"])

    def sum_products(
        self, out: Block, products: Sequence[Product], start: Block | None = None
    ) -> None:
        """out = start + Σ products. An axis that `out` lacks is summed over."""

        def write(function: Function, blocks: Sequence[Block]) -> None:
            own = iter(blocks)
            own_out, own_products = next(own), [tuple(islice(own, len(p))) for p in products]
            sum_products(function, own_out, own_products, next(own, None))

        blocks = [out, *chain(*products), *([start] if start else [])]
        self.routines.emit(tuple(map(len, products)), write, blocks)

    def multiply(
        self, out: Block, axis: str, terms: Sequence[tuple[Matrix, Block]], start: Block | None
    ) -> None:
        """out = start + Σ weights · source, where the weights share this axis with the result.

        Each tile of the result gets its weights in one contiguous panel, as caches read ahead
        only in a straight line.
        """
        extent = length(out.axes[axis].extent)
        if extent < self.width:  # Too few results for a vector, so each is a dot product.
            rows = [(self.pack(m.moved(axis, 0), padded=True), source) for m, source in terms]
            self.sum_products(out, rows, start)
            return
        span = tile_span(self.width, out, axis)
        panels = [(self.pack(m.in_panels(axis, span)), source) for m, source in terms]
        for first, count in self.parts(extent, span):
            products = [
                (
                    weights.at(panel=first // span).part(axis, 0, count),
                    source.part(axis, first, count),
                )
                for weights, source in panels
            ]
            own_start = start and start.part(axis, first, count)
            self.sum_products(out.part(axis, first, count), products, own_start)

    def parts(self, extent: int, size: int) -> Iterator[tuple[Integer, int]]:
        """Loop over an extent, `size` at a time: gives each part's start and length."""
        for ((positions, width),) in tiles(self, {"part": Cut(extent, size, size)}):
            yield positions["part"], width

    def each(self, *columns: np.ndarray) -> Iterator[tuple[Integer, ...]]:
        """Loop over the rows of some columns of constant integers."""
        table = self.table(np.column_stack(columns))
        for position in self.loop(len(columns[0])):
            row = table.shifted(position * len(columns))
            yield tuple(self.lookup(row.shifted(k)) for k in range(len(columns)))

    def add_sparse_product(
        self, out: Block, source: Block, values: np.ndarray, rows: np.ndarray, columns: np.ndarray
    ) -> None:
        """out[rows[k]] += value k · source[columns[k]], for every entry k and every lane.

        `values` are positions as in a `Matrix`; `rows` and `columns` are offsets from the blocks.
        """
        if not len(values):
            return
        extent = out.axes["lane"].extent
        slices = sliced(rows, columns, min(length(extent), 2 * self.width))
        in_order = np.where(slices.padding, -1, values[slices.entries]).ravel()
        weights = self.pack(Matrix(in_order, ("entry",)))
        offsets = self.table(columns[slices.entries])
        firsts = np.cumsum(slices.steps) - slices.steps
        lanes = {"lane": Cut(extent, 2 * self.width, self.width)}
        for cells in tiles(self, lanes):
            for first, count, *target in self.each(firsts, slices.steps, *slices.rows.T):
                places = {
                    (row, number): (out.at(**cell.positions).shifted(target[row]), cell.width)
                    for row in range(SLICE_ROWS)
                    for number, cell in enumerate(cells)
                }
                sums: Carried = {key: self.load(at, 1, n) for key, (at, n) in places.items()}
                for step in self.loop(count, sums):
                    for row in range(SLICE_ROWS):
                        entry = (first + step) * SLICE_ROWS + row
                        weight = self.load(weights.at(entry=entry), 1, 1)
                        column = source.shifted(self.lookup(offsets.shifted(entry)))
                        for number, (positions, width) in enumerate(cells):
                            value = self.load(column.at(**positions), 1, width)
                            sums[row, number] += weight.pick([0] * width) * value
                for key, (place, _) in places.items():
                    self.store(place, sums[key])
