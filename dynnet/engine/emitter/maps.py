"""Elementwise expressions over blocks."""

from collections.abc import Sequence
from functools import partial

from dynnet.engine.emitter.blocks import Block
from dynnet.engine.emitter.elementary import PRIMITIVES
from dynnet.engine.emitter.function import Function
from dynnet.engine.emitter.tiling import Cut, extents, flattened, tiles
from dynnet.model.expression import Expression, translate, variables

INTERLEAVED = 2  # Vectors wider than the CPU's come out interleaved, which hides their latency.


def map_elements(function: Function, expression: Expression, blocks: Sequence[Block]) -> None:
    """The first block = the expression, whose variables are, in order, the other blocks."""
    out, *sources = flattened(blocks)
    cuts = {name: Cut(extent) for name, extent in extents(out).items()}
    axis = next((name for name in cuts if out.stride(name) == 1), "")
    if axis:
        width = function.width * (INTERLEAVED if expression.operands else 1)
        cuts[axis] = Cut(cuts[axis].extent, width, width)
    for ((positions, width),) in tiles(function, cuts):
        loaded = (function.load(b.at(**positions), b.stride(axis), width) for b in sources)
        result = translate(
            expression,
            dict(zip(sorted(variables(expression)), loaded, strict=True)),
            partial(function.constant, width=width),
            lambda operation, operands: PRIMITIVES[operation](*operands),
        )
        function.store(out.at(**positions), result)
