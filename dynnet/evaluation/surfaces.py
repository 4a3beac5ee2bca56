"""The free run's error over a grid of two weights, which shows a loop's spurious valleys."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from dynnet.errors import ModelError
from dynnet.evaluation.batches import free_run_batch
from dynnet.network.network import Network

Weight = int | tuple[Any, ...]


@dataclass(frozen=True)
class Axis:
    name: str
    position: int
    present: float
    values: np.ndarray


def error_over_weights(
    network: Network,
    u: Any,
    y: Any,
    weights: tuple[Weight, Weight],
    limits: Sequence[tuple[float, float]] | None,
    points: int,
) -> tuple[Axis, Axis, np.ndarray]:
    """The two axes, and the mean squared error with a row for each value of the second weight."""
    batch = free_run_batch(network, u, y)
    parameters = network.parameters.copy()
    axes = []
    for index, weight in enumerate(weights):
        name, position = _locate(network, weight)
        present = float(parameters[position])
        reach = max(2.0, 2 * abs(present))
        low, high = (-reach, reach) if limits is None else limits[index]
        axes.append(Axis(name, position, present, np.linspace(low, high, points)))
    across, up = axes
    if across.position == up.position:
        raise ModelError(f"Both axes are {across.name}. Choose two different weights.")
    errors = np.empty((points, points))
    for row, column in np.ndindex(errors.shape):
        parameters[[across.position, up.position]] = across.values[column], up.values[row]
        errors[row, column] = network.engine.with_parameters(parameters).loss(batch)
    return across, up, errors / np.count_nonzero(~np.isnan(np.asarray(batch.targets)))


def _locate(network: Network, weight: Weight) -> tuple[str, int]:
    """A weight's name, and its position among the parameters."""
    count = len(network.parameters)
    if isinstance(weight, Integral) and 0 <= int(weight) < count:
        return f"parameter {weight}", int(weight)
    if not isinstance(weight, tuple) or len(weight) not in (2, 3, 5):
        raise ModelError(
            f"{weight!r} names no weight. Give (source, target), (source, target, delay), "
            f"(source, target, delay, to, from), or a position among the {count} parameters."
        )
    source, target, *wanted = weight
    connection = network.spec.weight(source, target)
    name = f"{source} → {target}"
    if not connection.trainable:
        raise ModelError(f"{name} is frozen. Choose a trainable weight.")
    # The network whose every parameter is its own position, from 1, shows where each one sits.
    positions = network.with_parameters(np.arange(1.0, count + 1)).weight(source, target)
    entries = np.argwhere(positions)
    keys = np.column_stack([np.array(connection.delays)[entries[:, 0]], entries[:, 1:]])
    matches = np.flatnonzero((keys[:, : len(wanted)] == wanted).all(axis=1))
    if len(matches) != 1:
        raise ModelError(
            f"{weight!r} matches {len(matches)} weights. Give (source, target, delay, to, from), "
            f"such as {(source, target, *keys[0].tolist())}."
        )
    delay, to, origin = keys[matches[0]]
    entry = f", entry ({to}, {origin})" if positions[0].size > 1 else ""
    return f"{name}, delay {delay}{entry}", int(positions[tuple(entries[matches[0]])]) - 1
