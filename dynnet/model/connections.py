"""Checks one connection against the sizes of its ends, and brings it to the form that is held."""

from typing import Any

import numpy as np

from dynnet.model import limits
from dynnet.model.spec import InitSpec, WeightSpec

Shape = tuple[int, int, int]  # (delays, to.size, from.size)

_MOST_LINKS = 4  # for each unit, in a topology that has no density


class ConnectionFault(ValueError):
    """A key of a connection doesn't agree with the rest of it."""

    def __init__(self, key: str, text: str) -> None:
        super().__init__(text)
        self.key = key


def normalised(weight: WeightSpec, shape: Shape) -> WeightSpec:
    """The connection with ascending delays, an explicit pattern and values of the held shape."""
    delays = tuple(sorted(weight.delays))
    if delays != weight.delays and (weight.values is not None or weight.entries is not None):
        raise ConnectionFault(
            "delays", "where values are given, the delays must ascend. Reorder both to match."
        )
    pattern = _pattern(weight)
    if pattern in ("diagonal", "identity") and shape[1] != shape[2]:
        raise ConnectionFault("pattern", f"{pattern} needs equal sizes, {_sizes(weight, shape)}")
    if weight.init is not None:
        _check_init(weight, weight.init, pattern, shape)
    provisional = weight.provisional and weight.values is not None
    update: dict[str, Any] = {"delays": delays, "pattern": pattern, "provisional": provisional}
    if pattern == "identity":
        update |= {"values": _ones(weight, shape), "trainable": False, "provisional": False}
    elif pattern == "sparse":
        update["entries"], update["values"] = _sparse(weight, shape)
    elif weight.values is not None:
        update["values"] = (_dense if pattern == "dense" else _diagonal)(weight.values, shape)
    for key in ("entries", "values"):
        if update.get(key) is not None:
            update[key].flags.writeable = False
    return weight.model_copy(update=update)


def value_count(weight: WeightSpec, shape: Shape) -> int:
    """How many values a connection holds, or will hold once they are drawn."""
    taps, rows, columns = shape
    if weight.values is not None:
        return weight.values.size
    if weight.entries is not None:
        return len(weight.entries)
    if weight.init is not None and weight.init.density is not None:
        return taps * max(1, round(weight.init.density * rows * columns))
    if _pattern(weight) == "dense":
        return taps * rows * columns
    return taps * rows * (1 if weight.pattern in ("diagonal", "identity") else _MOST_LINKS)


def dense_values(weight: WeightSpec, shape: Shape, values: np.ndarray) -> np.ndarray:
    """Values laid out as the connection's are, spread into (delays, to, from)."""
    if weight.pattern == "dense":
        return values.reshape(shape)
    full = np.zeros(shape)
    if weight.entries is not None:
        full[tuple(weight.entries.T)] = values
    else:
        full[:, range(shape[1]), range(shape[1])] = values.reshape(shape[:2])
    return full


def _pattern(weight: WeightSpec) -> str:
    drawn_sparse = weight.values is None and draws_entries(weight.init)
    if weight.entries is None and not drawn_sparse:
        return weight.pattern
    if weight.pattern != "sparse" and "pattern" in weight.model_fields_set:
        raise ConnectionFault(
            "pattern",
            f"entries, a density or a topology make a connection sparse, not {weight.pattern}. "
            "Remove one or the other.",
        )
    return "sparse"


def draws_entries(init: InitSpec | None) -> bool:
    """Whether `init` says where a sparse connection has its entries."""
    return init is not None and (init.density is not None or init.topology != "random")


def _check_init(weight: WeightSpec, init: InitSpec, pattern: str, shape: Shape) -> None:
    needs_square = init.spectral_radius is not None or init.topology != "random"
    conflicts = [
        (pattern == "identity", "an identity has nothing to draw. Use 'pattern: diagonal'."),
        (
            needs_square and shape[1] != shape[2],
            f"a spectral radius or a topology needs equal sizes, {_sizes(weight, shape)}",
        ),
        (
            init.spectral_radius is not None and init.scale is not None,
            "scale and spectral_radius both set the size of the values. Keep one.",
        ),
        (
            init.spectral_radius is not None and shape[0] > limits.SPECTRAL_RADIUS_DELAYS,
            f"{shape[0]:,} delays are over the limit of {limits.SPECTRAL_RADIUS_DELAYS:,} for a "
            "spectral radius. Give a scale instead.",
        ),
        (
            init.distribution == "orthogonal" and pattern != "dense",
            f"an orthogonal matrix is dense, not {pattern}. Choose another distribution.",
        ),
        (
            init.density is not None and init.topology.startswith("ring"),
            f"a {init.topology} fixes its own entries. Remove the density.",
        ),
        (
            init.jump is not None and init.topology != "ring_with_jumps",
            "jump has no effect without 'topology: ring_with_jumps'. Add that, or remove it.",
        ),
        (
            init.jump is not None and not 1 < init.jump < shape[1] - 1,
            f"a jump must be at least 2, and at most {shape[1] - 2} on a ring of {shape[1]}.",
        ),
        (
            init.rewiring is not None and init.topology != "small_world",
            "rewiring has no effect without 'topology: small_world'. Add that, or remove it.",
        ),
    ]
    for conflicting, text in conflicts:
        if conflicting:
            raise ConnectionFault("init", text)


def _sizes(weight: WeightSpec, shape: Shape) -> str:
    return f"but {weight.source!r} has {shape[2]} and {weight.target!r} has {shape[1]}."


def _is_dense(values: np.ndarray, shape: Shape) -> bool:
    taps, rows, columns = shape
    return (
        values.shape == shape
        or (taps == 1 and values.shape == (rows, columns))
        or (rows == columns == 1 and values.ndim <= 1 and values.size == taps)
    )


def _dense(values: np.ndarray, shape: Shape) -> np.ndarray:
    if _is_dense(values, shape):
        return values.reshape(shape)
    transposed = values.ndim > 1 and _is_dense(values.swapaxes(-1, -2), shape)
    raise ConnectionFault(
        "values",
        f"the shape is {values.shape}, but (delays, to.size, from.size) is {shape}. "
        + ("It looks transposed. " if transposed else "")
        + "Give a matrix for each delay, with a row for each unit of the target.",
    )


def _diagonal(values: np.ndarray, shape: Shape) -> np.ndarray:
    taps, size, _ = shape
    if values.shape == (taps, size) or (taps == 1 and values.shape == (size,)):
        return values.reshape(taps, size)
    if not _is_dense(values, shape):
        raise ConnectionFault(
            "values",
            f"the shape is {values.shape}, but (delays, size) is {(taps, size)}. "
            "Give a diagonal for each delay.",
        )
    diagonals = np.diagonal(values.reshape(shape), axis1=1, axis2=2).copy()
    if np.count_nonzero(diagonals) != np.count_nonzero(values):
        raise ConnectionFault(
            "values", "some values lie off the diagonal. Zero them, or use 'pattern: dense'."
        )
    return diagonals


def _ones(weight: WeightSpec, shape: Shape) -> np.ndarray:
    if weight.trainable and "trainable" in weight.model_fields_set:
        raise ConnectionFault("trainable", "an identity is frozen. Use 'pattern: diagonal'.")
    if weight.values is not None and (_diagonal(weight.values, shape) != 1).any():
        raise ConnectionFault("values", "an identity holds ones. Use 'pattern: diagonal'.")
    return np.ones(shape[:2])


def _sparse(weight: WeightSpec, shape: Shape) -> tuple[np.ndarray | None, np.ndarray | None]:
    entries, values = weight.entries, weight.values
    if entries is None and values is None:
        if not draws_entries(weight.init):
            raise ConnectionFault(
                "pattern", "a sparse connection needs entries, or a density or topology in init."
            )
        return None, None
    if entries is None:
        assert values is not None
        full = _dense(values, shape)
        entries, values = np.ascontiguousarray(np.argwhere(full)), full[full != 0]
    entries = _checked_entries(entries, shape)
    if values is not None and values.shape != (len(entries),):
        raise ConnectionFault(
            "values",
            f"the shape is {values.shape}, but there are {len(entries)} entries. "
            "Give one number for each.",
        )
    return entries, values


def _checked_entries(entries: np.ndarray, shape: Shape) -> np.ndarray:
    if len(entries) == 0:
        raise ConnectionFault("entries", "there are no entries. Remove the connection.")
    if entries.shape[1] == 2:
        if shape[0] > 1:
            raise ConnectionFault(
                "entries", "with several delays, an entry is [position in delays, to, from]."
            )
        entries = np.insert(entries, 0, 0, axis=1)
    if (outside := entries >= shape).any():
        entry = entries[outside.any(axis=1)][0].tolist()
        raise ConnectionFault(
            "entries", f"{entry} lies outside (delays, to, from) = {shape}. Count from 0."
        )
    positions = np.sort(np.ravel_multi_index(tuple(entries.T), shape))
    if len(repeated := positions[1:][np.diff(positions) == 0]):
        entry = [int(index) for index in np.unravel_index(repeated[0], shape)]
        raise ConnectionFault("entries", f"{entry} is listed twice. List each entry once.")
    return entries
