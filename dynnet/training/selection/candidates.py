"""The architectures that `identify` chooses among: where it starts, and what it tries next."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from dynnet.data.columns import Channels
from dynnet.model.document import outline
from dynnet.network import presets
from dynnet.network.initial_values import without_drawn_values
from dynnet.network.network import Network

Family = Literal["linear", "NARX", "block-structured", "state-space", "ESN"]

ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 20, 26, 32, 53)
HIDDEN = (2, 4, 8, 12, 20, 32)
UNITS = (50, 100, 200, 400)
CHEAP = 150  # Weights of a linear model.
LEAKS = (0.03, 0.1, 0.3, 0.6, 1.0)


@dataclass(frozen=True)
class Plant:
    """What is known before any model is fitted."""

    inputs: Channels
    outputs: Channels
    dt: float | None
    dead_times: tuple[int, ...]  # One for each input column.
    longest_delay: int


@dataclass(frozen=True)
class Candidate:
    """An architecture, and one start of it."""

    family: Family
    order: int = 0  # Feedback delays, or states, or each filter's order.
    size: int = 0  # Hidden units.
    window: int = 0  # Input delays after the first.
    dead_times: tuple[int, ...] = ()  # Empty for none.
    coupled: bool = True  # Whether each output's linear part sees the other outputs' past.
    leak: float = 1.0
    draw: int = 0  # Tells apart starts of one architecture.

    def __str__(self) -> str:
        dead_times = self.dead_times if len(set(self.dead_times)) > 1 else self.dead_times[:1]
        windows = "/".join(f"{dead}..{dead + self.window}" for dead in dead_times or (0,))
        parts = {
            f"input delays {windows}": self.window,
            f"dead time {'/'.join(map(str, dead_times))}": dead_times and not self.window,
            f"feedback 1..{self.order}": self.family in ("linear", "NARX"),
            f"order {self.order}": self.family in ("block-structured", "state-space"),
            f"{self.size} units": self.size,
            "uncoupled": not self.coupled,
            f"leak {self.leak:g}": self.leak < 1,
        }
        return ", ".join(part for part, applies in parts.items() if applies)

    @property
    def architecture(self) -> "Candidate":
        return replace(self, draw=0)

    def build(self, plant: Plant, seed: int) -> Network:
        document = outline(without_drawn_values(self._preset(plant).spec), np.asarray)
        document |= {"name": "identified", "description": f"{self.family}: {self}", "dt": plant.dt}
        document["layers"]["y"]["columns"] = plant.outputs.columns
        for weight in document["weights"]:
            if weight["from"] == weight["to"] == "y" and not self.coupled:
                weight["pattern"] = "diagonal"
        if plant.inputs.columns:
            self._delay_inputs(document, plant.inputs.columns)
        return Network.from_dict(document, seed=seed)

    def _preset(self, plant: Plant) -> Network:
        inputs, outputs = len(plant.inputs.columns), len(plant.outputs.columns)
        match self.family:
            case "linear" | "NARX":
                delays = range(self.window + 1), range(1, self.order + 1)
                return presets.narx(inputs, outputs, self.size, *delays)
            case "block-structured":
                return presets.wiener_hammerstein(inputs, outputs, self.size, self.order)
            case "state-space":
                return presets.state_space(inputs, outputs, self.order, self.size)
        scaling = 0.3 / np.sqrt(inputs or outputs)
        return presets.esn(
            inputs, outputs, self.size, leak=self.leak, input_scaling=scaling, feedback=not inputs
        )

    def _delay_inputs(self, document: dict[str, Any], columns: tuple[str, ...]) -> None:
        """Inputs whose dead times differ become signals of their own, in the same order."""
        dead_times = self.dead_times or (0,)
        signals = {"u": (columns, dead_times[0])}
        if len(set(dead_times)) > 1:
            pairs = zip(columns, dead_times, strict=True)
            signals = {f"u{n + 1}": ((column,), dead) for n, (column, dead) in enumerate(pairs)}
        document["inputs"] = {
            name: {"size": len(names), "columns": names} for name, (names, _) in signals.items()
        }
        weights = [weight for weight in document["weights"] if weight["from"] != "u"]
        document["weights"] = [
            weight | {"from": name, "delays": [dead + delay for delay in weight["delays"]]}
            for weight in document["weights"]
            if weight["from"] == "u"
            for name, (_, dead) in signals.items()
        ] + weights


def linear_opening(plant: Plant) -> list[Candidate]:
    """Cheap candidates, which set the mark to beat and show whether the dead times help."""
    inputs, outputs = len(plant.inputs.columns), len(plant.outputs.columns)
    candidates = [_lagged(plant, order, 0, plant.dead_times) for order in (2, 4, 1, 8)]
    candidates += [_lagged(plant, order, 0, ()) for order in (2, 4, 8, 16)]
    if not inputs:  # A season may be a day of hours, or a year of weeks.
        candidates += [_lagged(plant, order, 0, ()) for order in (26, 53)]
    if outputs > 1:
        candidates += [replace(_lagged(plant, order, 0, ()), coupled=False) for order in (1, 2)]
    longest = max(2, CHEAP // (outputs * (inputs + outputs)))
    return [candidate for candidate in candidates if candidate.order <= longest]


def pilots(plant: Plant) -> list[Candidate]:
    """Candidates that show how far ahead there is anything to learn."""
    dead = plant.dead_times
    return [_lagged(plant, 2, 0, dead), _lagged(plant, 26, 0, dead), _lagged(plant, 4, 6, dead)]


def nonlinear_opening(plant: Plant, linear: Candidate) -> list[Candidate]:
    """A spread over the other families, with the likeliest first in case time runs out."""
    # A nonlinear effect can hide from linear models, but a long dead time seldom is a mistake.
    dead = plant.dead_times if max(plant.dead_times, default=0) > 3 else linear.dead_times
    candidates = [_lagged(plant, 2, 4, dead), _lagged(plant, 3, 8, dead)]
    if plant.inputs.columns:
        states = len(plant.outputs.columns) + 2
        # A state-space model answers to an input a step after it reaches the states.
        early = tuple(max(delay - 1, 0) for delay in dead)
        candidates += [
            Candidate("block-structured", 3, 8, dead_times=dead),
            Candidate("state-space", states, 8, dead_times=early),
        ]
    candidates += [
        replace(linear, family="NARX", size=4),
        Candidate("ESN", size=200, leak=0.3, dead_times=dead),
        _lagged(plant, 6, 8, dead),
        _lagged(plant, 12, 4, ()),
    ]
    return [_within(plant, candidate) for candidate in candidates]


def _lagged(plant: Plant, order: int, size: int, dead_times: tuple[int, ...]) -> Candidate:
    """A NARX, or with no hidden units a linear model."""
    window = order if plant.inputs.columns else 0
    return _within(plant, Candidate("NARX" if size else "linear", order, size, window, dead_times))


def neighbours(plant: Plant, candidate: Candidate) -> list[Candidate]:
    """The architectures one change away, and other starts of this one, the likeliest first."""
    changed = [_within(plant, other) for other in _changes(plant, candidate.architecture)]
    if candidate.family == "linear":
        return changed
    restarts = [replace(candidate, draw=draw) for draw in (1, 2)]
    return changed[:2] + restarts + changed[2:]


def _changes(plant: Plant, candidate: Candidate) -> Iterator[Candidate]:
    changed = partial(replace, candidate)
    order, size, window = candidate.order, candidate.size, candidate.window
    lagged = candidate.family in ("linear", "NARX")
    for step in (1, -1):
        if size:
            yield changed(size=_beside(UNITS if candidate.family == "ESN" else HIDDEN, size, step))
        if candidate.family == "ESN":
            yield changed(leak=_beside(LEAKS, candidate.leak, step))
        else:
            new_window = _beside(ORDERS, window, step) if window else 0
            yield changed(order=_beside(ORDERS, order, step), window=new_window)
    if lagged:
        yield changed(family="linear", size=0) if size else changed(family="NARX", size=4)
    if lagged and window:
        yield changed(window=_beside(ORDERS, window, 2))
        yield changed(order=_beside(ORDERS, order, -1))
        yield changed(order=_beside(ORDERS, order, 1))
        yield changed(window=_beside(ORDERS, window, -1))
    if lagged and len(plant.outputs.columns) > 1:
        yield changed(coupled=not candidate.coupled)
    yield changed(dead_times=() if candidate.dead_times else plant.dead_times)
    for step in (-1, 1):
        yield changed(dead_times=tuple(max(dead + step, 0) for dead in candidate.dead_times))


def _beside(ladder: tuple[Any, ...], value: float, step: int) -> Any:
    """The rung `step` rungs from a value, or else the ladder's end."""
    beyond = [rung for rung in ladder[:: np.sign(step)] if (rung - value) * step > 0]
    return beyond[: abs(step)][-1] if beyond else value


def _within(plant: Plant, candidate: Candidate) -> Candidate:
    """The candidate, cut to the delays that the records allow."""
    dead_times = tuple(min(dead, plant.longest_delay - 1) for dead in candidate.dead_times)
    room = plant.longest_delay - max(dead_times, default=0)
    order = min(
        candidate.order, room if candidate.family == "block-structured" else plant.longest_delay
    )
    return replace(
        candidate,
        order=candidate.order if candidate.family == "state-space" else order,
        window=min(candidate.window, room),
        dead_times=dead_times if any(dead_times) else (),
    )
