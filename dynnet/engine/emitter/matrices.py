"""Arranging weights in the order in which a kernel reads them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dynnet.engine.emitter.blocks import round_up


class Matrix(NamedTuple):
    """Where some weights are among the network's values (-1 for zero), and their axes' names."""

    positions: np.ndarray
    names: tuple[str, ...]

    @property
    def shape(self) -> dict[str, int]:
        return dict(zip(self.names, self.positions.shape, strict=True))

    def moved(self, axis: str, place: int) -> Matrix:
        """With this axis outermost (0) or innermost (-1)."""
        others = [name for name in self.names if name != axis]
        names = (axis, *others) if place == 0 else (*others, axis)
        return Matrix(self.positions.transpose([self.names.index(n) for n in names]), names)

    def padded(self, axis: str, extent: int) -> Matrix:
        """With zeros along this axis, up to the extent."""
        positions = np.full(tuple((self.shape | {axis: extent}).values()), -1)
        positions[tuple(map(slice, self.positions.shape))] = self.positions
        return Matrix(positions, self.names)

    def in_panels(self, axis: str, span: int) -> Matrix:
        """With a new outermost axis `panel`, each position of which holds `span` of this axis."""
        positions, names = self.padded(axis, round_up(self.shape[axis], span)).moved(axis, 0)
        panels = positions.reshape(-1, span, *positions.shape[1:])
        return Matrix(panels, ("panel", *names)).moved(axis, -1)
