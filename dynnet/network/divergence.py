"""Finding where a run left the range of floating-point numbers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dynnet.data.records import is_finite
from dynnet.engine.batch import Batch
from dynnet.engine.engine import Engine
from dynnet.errors import DivergenceError

SEARCH_SIZE = 1 << 22  # Doubles of the layers' values that are looked through at a time.


def divergence(
    engine: Engine, layers: Sequence[str], batch: Batch, place: Callable[[int], str]
) -> DivergenceError:
    """The error for a run that wasn't finite, found by running it again with every layer kept."""
    sizes = {signal.name: signal.size for signal in engine.plan.signals_named(layers)}
    step = max(1, SEARCH_SIZE // sum(sizes.values()))
    for (start, stop), state in zip(batch.spans.tolist(), batch.states, strict=True):
        for first in range(start, stop, step):
            rows = slice(first, min(first + step, stop))
            measured = None if batch.measured is None else batch.measured[rows]
            spans = np.array([[0, rows.stop - first]])
            part = replace(
                batch, inputs=batch.inputs[rows], measured=measured, spans=spans, states=state[None]
            )
            values, (state,) = engine.run(part, layers)
            if not is_finite(values):
                return first_divergence(values, sizes, place, first)
    return DivergenceError(
        "The errors or their derivatives overflowed, though the run itself is finite. "
        "Lower the gain of the feedback loops, or use shorter records."
    )


def first_divergence(
    values: np.ndarray, sizes: Mapping[str, int], place: Callable[[int], str], first_row: int = 0
) -> DivergenceError:
    """The error for the first value that isn't finite, in rows of these layers side by side."""
    row, column = np.argwhere(~np.isfinite(values))[0]
    owners = [name for name, size in sizes.items() for _ in range(size)]
    return diverged(owners[column], place(first_row + int(row)), values[row, column])


def diverged(layer: str, place: str, value: float) -> DivergenceError:
    return DivergenceError(
        f"Layer {layer!r} diverged at {place}: its value is {value}. The network is unstable "
        "there. Lower the gain of its feedback loop, or fit it on data like these."
    )
