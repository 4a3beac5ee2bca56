"""Sums of products over named axes, tiled so that the running sums stay in registers.

Dense, transposed and diagonal products and outer products are all this one operation: an axis
that the result lacks is summed over.
"""

from collections.abc import Callable, Sequence
from math import prod

from dynnet.engine.emitter.blocks import Block, Integer
from dynnet.engine.emitter.function import Carried, Function, Vector
from dynnet.engine.emitter.tiling import Cell, Cut, even_share, extents, length, tiles

Product = tuple[Block, ...]

REGISTERS = 12  # Running sums in a tile. That leaves four of AVX's sixteen for the operands.
IN_FLIGHT = 8  # Independent multiply-adds that it takes to hide their latency.
SHORTEST_DOT = 4
UNROLLED = 16  # A sum of this many multiply-adds or fewer gets no loop.


def sum_products(
    function: Function, out: Block, products: Sequence[Product], start: Block | None
) -> None:
    """out = start + Σ products"""
    width = function.width
    across = _vector_axis(width, out, products)
    sums_over = any(name not in out.axes for factors in products for name in extents(*factors))
    for cells in tiles(function, _result_cuts(width, out, across, sums_over)):
        sums: list[Carried] = [{} for _ in cells]
        if start:
            load = _loader(function, across)
            sums = [{(0, cell.width): load(start, *cell)} for cell in cells]
        for factors in products:
            _accumulate(function, factors, out, across, cells, sums)
        for cell, partial in zip(cells, sums, strict=True):
            total = _total(list(partial.values()), cell.width) if partial else None
            function.store(out.at(**cell.positions), total or function.constant(0, cell.width))


def tile_span(width: int, out: Block, axis: str) -> int:
    """How much of one of the result's axes each tile of a matrix product covers."""
    return _result_cuts(width, out, _contiguous_axis(out), sums_over=True)[axis].span


def _accumulate(
    function: Function,
    factors: Product,
    out: Block,
    across: str | None,
    cells: list[Cell],
    sums: list[Carried],
) -> None:
    """Add one product to each cell's partial sums, which are keyed by their way and width."""
    width = function.width
    summed = {name: n for name, n in extents(*factors).items() if name not in out.axes}
    along = None if across else _dot_axis(width, factors, out)
    cuts = {name: Cut(summed[name]) for name in sorted(summed, key=lambda name: name == along)}
    ways = 1
    if cuts:
        innermost = list(cuts)[-1]
        extent, step = summed[innermost], width if along else 1
        steps = -(-length(extent) // step)
        # Few cells would wait on their own last multiply-add, so each gets several partial sums.
        ways = max(1, min(IN_FLIGHT // len(cells), steps // 2))
        unrolled = isinstance(extent, int) and steps * len(cells) <= UNROLLED
        cuts[innermost] = Cut(extent, (steps if unrolled else ways) * step, step)

    widths = [width if along else cell.width for cell in cells]
    carried: Carried = {
        (number, way): sums[number].get((way, wide)) or function.constant(-0.0, wide)
        for number, wide in enumerate(widths)
        for way in range(ways)
    }
    for terms in tiles(function, cuts, carried):
        load = _loader(function, across or along)
        for position, term in enumerate(terms):
            for number, cell in enumerate(cells):
                where, wide = cell.positions | term.positions, max(cell.width, term.width)
                first, *others = (load(f, where, wide).widened(widths[number]) for f in factors)
                carried[number, position % ways] += prod(others, start=first)
    for number, wide in enumerate(widths):
        sums[number].update({(way, wide): carried[number, way] for way in range(ways)})


def _loader(function: Function, axis: str | None) -> Callable[..., Vector]:
    """Loads vectors along the axis, each once."""
    loaded: dict[object, Vector] = {}

    def load(block: Block, positions: dict[str, Integer], width: int) -> Vector:
        first, stride = block.at(**positions), block.stride(axis or "")
        key = first.buffer, first.offset, stride, width
        if key not in loaded:
            loaded[key] = function.load(first, stride, width)
        return loaded[key]

    return load


def _total(partials: list[Vector], width: int) -> Vector:
    """The sum of partial sums. Those wider than the result hold a dot product's parts."""

    def pairwise(vectors: list[Vector]) -> Vector:
        half = len(vectors) // 2
        return pairwise(vectors[:half]) + pairwise(vectors[half:]) if half else vectors[0]

    narrow = [vector for vector in partials if vector.width == width]
    wide = [vector for vector in partials if vector.width != width]
    if not wide:
        return pairwise(narrow)
    dots = pairwise(wide).total()
    return dots + pairwise(narrow) if narrow else dots


def _dot_axis(width: int, factors: Product, out: Block) -> str | None:
    """A summed axis that is contiguous in every factor, and long enough to repay a vector."""
    summed = {name: length(n) for name, n in extents(*factors).items() if name not in out.axes}
    for name, extent in summed.items():
        contiguous = all(abs(factor.stride(name)) == 1 for factor in factors)
        if contiguous and extent >= SHORTEST_DOT and prod(summed.values()) >= 2 * width:
            return name
    return None


def _contiguous_axis(block: Block) -> str | None:
    return next((name for name in extents(block) if block.stride(name) == 1), None)


def _vector_axis(width: int, out: Block, products: Sequence[Product]) -> str | None:
    """The result's contiguous axis, unless dot products would fill the vectors better."""
    name = _contiguous_axis(out)
    if name is None or not products:
        return name
    largest = max(products, key=lambda factors: prod(map(length, extents(*factors).values())))
    gathers = any(abs(factor.stride(name)) > 1 for factor in largest)
    return None if gathers and _dot_axis(width, largest, out) else name


def _result_cuts(width: int, out: Block, across: str | None, sums_over: bool) -> dict[str, Cut]:
    """A tile over the result's two innermost axes, so that each load serves several cells."""
    free = extents(out)
    names = sorted(free, key=lambda name: (name == across, -abs(out.stride(name))))
    cuts = {name: Cut(free[name]) for name in names}
    budget = REGISTERS if sums_over else 4
    for name in reversed(names[-2:]):
        step = width if name == across else 1
        steps = -(-length(free[name]) // step)
        shares_tile = name == names[-1] and len(names) > 1 and sums_over
        count = even_share(steps, 3 if shares_tile else budget)
        cuts[name] = Cut(free[name], count * step, step)
        budget //= count
    return cuts
