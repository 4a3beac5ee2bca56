"""The state of a network: the past rows that its delay lines hold."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from dynnet.data.columns import Channels
from dynnet.data.records import as_records
from dynnet.errors import DataError, ModelError, suggestion
from dynnet.model.spec import ModelSpec

Layout = dict[str, tuple[int, int]]  # Each signal's depth and size, in the vector's order.


class NoSuchSignal(ModelError, KeyError):
    """A KeyError, as a mapping must raise, but without the quotes around its message."""

    __str__ = ModelError.__str__


class State(Mapping[str, np.ndarray]):
    """Each delay line by its signal's name, as (depth, size) with the oldest row first.

    It never changes. `vector` holds all the lines end to end.
    """

    def __init__(self, layout: Layout, vector: np.ndarray) -> None:
        self.layout = layout
        self.vector = np.array(vector, np.float64)
        self.vector.flags.writeable = False
        if self.vector.shape != (sum(depth * size for depth, size in layout.values()),):
            raise ModelError(f"A vector of shape {self.vector.shape} doesn't fill {self!r}.")

    def __getitem__(self, name: str) -> np.ndarray:
        return self.vector[self._place(name)].reshape(self.layout[name])

    def __iter__(self) -> Iterator[str]:
        return (name for name, (depth, _) in self.layout.items() if depth)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, State)
            and self.lines == other.lines
            and np.array_equal(self.vector, other.vector)
        )

    def __repr__(self) -> str:
        return f"State({', '.join(f'{name!r}: {d}×{size}' for name, d, size in self.lines)})"

    @property
    def lines(self) -> list[tuple[str, int, int]]:
        """The name, depth and size of each delay line."""
        return [(name, *self.layout[name]) for name in self]

    def _place(self, name: str) -> slice:
        start = 0
        for own, (depth, size) in self.layout.items():
            if own == name:
                return slice(start, start + depth * size)
            start += depth * size
        raise NoSuchSignal(f"The state has no signal {name!r}. {suggestion(name, self.layout)}")

    def with_lines(self, spec: ModelSpec, lines: Mapping[str, Any]) -> "State":
        """The state with these delay lines set from the last of the rows given."""
        vector = self.vector.copy()
        for name, given in lines.items():
            place, (depth, size) = self._place(name), self.layout[name]
            if isinstance(given, int | float | np.number):
                given = np.full((depth, size), given)
            elif size > 1 and _is_one_row(given, size):
                given = np.reshape(given, (1, size))
            channels = Channels({name: size}, spec.columns(name))
            rows = as_records(given, channels, f"state[{name!r}]").values
            if len(rows) < depth:
                raise DataError(
                    f"state[{name!r}] has {len(rows)} row(s), but its longest delay is {depth}. "
                    f"Give its last {depth} rows, oldest first."
                )
            vector[place] = rows[len(rows) - depth :].ravel()
        return State(self.layout, vector)


def _is_one_row(given: Any, size: int) -> bool:
    if isinstance(given, list | tuple):  # NumPy has no shape for rows of unequal length.
        return len(given) == size and all(map(np.isscalar, given))
    return np.shape(given) == (size,)
