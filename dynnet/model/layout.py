"""Arrange boxes in columns so that few wires cross and most run straight (Sugiyama's method).

A wire has a slot of its own in every column that it passes, so it never runs through a box.
"""

import random
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

import numpy as np
from scipy.optimize import isotonic_regression

COLUMN_GAP = 26.0
ROW_GAP = 14.0
_MOST_ATTEMPTS = 40
_SLOT_BUDGET = 3000  # over all attempts, so that a large graph gets fewer


@dataclass(eq=False)
class Slot:
    """Room for a box, or for a passing wire. `arrange` sets `x` and `y`, which are its centre."""

    column: int
    width: float = 0.0
    height: float = 0.0
    x: float = 0.0
    y: float = 0.0
    left: float = 0.0
    right: float = 0.0
    neighbours: list["Slot"] = field(default_factory=list, repr=False)


def arrange(boxes: list[Slot], wires: list[list[Slot]]) -> tuple[float, float]:
    """Place the boxes and the slots along each wire, and return the width and height in all.

    `left` and `right` become the edges of a slot's column, between which its wires run level.
    """
    links = [link for wire in wires for link in pairwise(wire)]
    for one, other in links:
        one.neighbours.append(other)
        other.neighbours.append(one)
    slots = list(dict.fromkeys([*boxes, *(slot for wire in wires for slot in wire)]))
    columns: list[list[Slot]] = [[] for _ in range(max(slot.column for slot in slots) + 1)]
    for slot in slots:
        columns[slot.column].append(slot)

    attempts = max(1, min(_MOST_ATTEMPTS, _SLOT_BUDGET // len(slots)))
    columns = min(
        (_ordered(columns, random.Random(seed)) for seed in range(attempts)),
        key=lambda order: _crossings(order, links),
    )
    for column in columns:
        _pack(column, [0.0] * len(column))
    for _ in range(attempts + 4):
        for column in [*columns, *columns[::-1]]:
            _pack(column, [_level(slot) for slot in column])
    for _ in range(2):  # One wire, once level, can leave room for another.
        _straighten(columns, wires)

    top = min(slot.y - slot.height / 2 for slot in slots)
    left = 0.0
    for column in columns:
        width = max((slot.width for slot in column), default=0.0)
        for slot in column:
            slot.left, slot.x, slot.right = left, left + width / 2, left + width
            slot.y -= top
        # Wires that climb far need room to do so.
        left += width + COLUMN_GAP + min(60, 3 * len(column))
    return max(slot.right for slot in slots), max(slot.y + slot.height / 2 for slot in slots)


def _ordered(columns: list[list[Slot]], rng: random.Random) -> list[list[Slot]]:
    """From a random order, sweep back and forth, sorting by where the last column's wires are."""
    order = [rng.sample(column, len(column)) for column in columns]
    for column in order:
        _pack(column, [0.0] * len(column))
    for behind in (-1, 1, -1, 1, -1):
        for column in order[::-behind]:
            wanted = {}
            for slot in column:
                ends = [
                    other.y for other in slot.neighbours if other.column == slot.column + behind
                ]
                if ends:
                    wanted[slot] = fmean(ends)
            for slot in column:
                if slot not in wanted:  # A wire that turns here stays close to its box.
                    ends = [wanted[other] for other in slot.neighbours if other in wanted]
                    wanted[slot] = fmean(ends) + rng.uniform(-1, 1) if ends else slot.y
            column.sort(key=wanted.__getitem__)
            _pack(column, [wanted[slot] for slot in column])
    return order


def _crossings(columns: list[list[Slot]], links: list[tuple[Slot, Slot]]) -> int:
    row = {slot: index for column in columns for index, slot in enumerate(column)}
    between: dict[int, list[tuple[int, int]]] = {}
    count = 0
    for link in links:
        one, other = sorted(link, key=lambda slot: slot.column)
        if one.column == other.column:
            count += abs(row[one] - row[other]) - 1
        else:
            between.setdefault(one.column, []).append((row[one], row[other]))
    for pairs in between.values():
        starts, ends = np.array(pairs).T
        count += int(np.sum((starts[:, None] < starts) & (ends[:, None] > ends)))
    return count


def _level(slot: Slot) -> float:
    """The height at which a slot's wires would be straightest."""
    ends = [other.y for other in slot.neighbours if other.column != slot.column]
    return fmean(ends or [other.y for other in slot.neighbours] or [slot.y])


def _straighten(columns: list[list[Slot]], wires: list[list[Slot]]) -> None:
    """Level each wire, in stretches as long as the room between its neighbours allows."""
    above = {lower: upper for column in columns for upper, lower in pairwise(column)}
    below = {upper: lower for lower, upper in above.items()}

    def limit(slot: Slot, other: Slot | None, side: int) -> float:
        if other is None:
            return side * np.inf
        return other.y - side * (ROW_GAP + (slot.height + other.height) / 2 - 1e-6)

    for wire in wires:
        stretches: list[tuple[list[Slot], float, float]] = []
        for slot in wire[1:-1]:
            top, bottom = limit(slot, above.get(slot), -1), limit(slot, below.get(slot), 1)
            if stretches and max(top, stretches[-1][1]) <= min(bottom, stretches[-1][2]):
                slots, other_top, other_bottom = stretches.pop()
                stretches.append(([*slots, slot], max(top, other_top), min(bottom, other_bottom)))
            else:
                stretches.append(([slot], top, bottom))
        for slots, top, bottom in stretches:
            level = min(max(fmean(slot.y for slot in slots), top), bottom)
            for slot in slots:
                slot.y = level


def _pack(column: list[Slot], wanted: list[float]) -> None:
    """Put each slot as near its wanted height as their order allows.

    Stack them tightly, and shift each down by no less than the one above it. A slot with more
    wires has more say.
    """
    room = np.array([slot.height + ROW_GAP for slot in column])
    stacked = room.cumsum() - (room + ROW_GAP) / 2
    pulls = [sum(other.column != slot.column for other in slot.neighbours) for slot in column]
    shifts = isotonic_regression(wanted - stacked, weights=np.maximum(pulls, 0.01)).x
    for slot, y in zip(column, (stacked + shifts).tolist(), strict=True):
        slot.y = y
