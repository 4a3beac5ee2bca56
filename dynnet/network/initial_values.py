"""Draws the values that a model leaves out. They are read as being in standardised units.

By default a unit's net input has about unit variance. Then the connections on feedback loops are
shrunk until each loop is a contraction, so that a network starts stable whatever its graph.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from dynnet.errors import ModelError
from dynnet.model.connections import Shape, draws_entries
from dynnet.model.spec import BiasInit, BiasSpec, InitSpec, LayerSpec, ModelSpec, WeightSpec
from dynnet.model.structure import Structure
from dynnet.model.transfers import find_transfer
from dynnet.network.reservoirs import draw_entries, spectral_radius, tap_matrices

Seed = int | np.random.SeedSequence | np.random.Generator

_LOOP_GAIN = 0.8  # The most that a layer with a delay line passes on round its loop.
_INNER_GAIN = 8.0  # The same for a loop's other layers, which a later one makes up for.
_LEAST_SHARE = 0.05  # Of that gain, what drawn connections keep when given ones use it all.
_HUGE_GAIN = 1e100  # Gains are capped, so that their products stay finite.
_LARGEST_FACTORISED = 512  # A larger matrix's SVD would make loading slow.
_DEFAULT = InitSpec()


def draw_values(spec: ModelSpec, seed: Seed) -> ModelSpec:
    """The spec with every absent value drawn, and marked provisional."""
    return _draw(spec, seed, lambda part: part.values is None)


def redraw(spec: ModelSpec, seed: Seed) -> ModelSpec:
    """The spec with its trainable provisional values drawn again. Sparse entries stay put."""
    return _draw(
        spec, seed, lambda part: part.values is None or (part.trainable and part.provisional)
    )


def without_drawn_values(spec: ModelSpec) -> ModelSpec:
    """The spec as it was before its provisional values were drawn."""
    blank = {"values": None, "provisional": False}
    biases = {
        name: bias.model_copy(update=blank)
        for name, bias in spec.biases.items()
        if bias.provisional
    }
    weights = list(spec.weights)
    for index, weight in enumerate(weights):
        if weight.provisional:
            entries = None if draws_entries(weight.init) else weight.entries
            weights[index] = weight.model_copy(update={**blank, "entries": entries})
    return spec.with_parts(weights, biases)


def _draw(
    spec: ModelSpec, seed: Seed, wanted: Callable[[WeightSpec | BiasSpec], bool]
) -> ModelSpec:
    random = _generator(seed)
    weights, biases = list(spec.weights), {}
    drawn = [index for index, weight in enumerate(weights) if wanted(weight)]
    if drawn:
        structure = Structure(spec)
        for index in drawn:
            weights[index] = _draw_weight(spec, structure, weights[index], random)
        adjustable = {index for index in drawn if _has_default_size(weights[index].init)}
        for loop in _loop_connections(spec, structure):
            _contract(spec, loop, weights, adjustable)
    for name, bias in spec.biases.items():
        if wanted(bias):
            values = _sealed(_draw_bias(spec.layers[name], bias.init or _DEFAULT, random), name)
            biases[name] = bias.model_copy(update={"values": values, "provisional": True})
    return spec.with_parts(weights, biases)


def _generator(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ModelError(f"The seed must be a whole number from 0 up, not {seed!r}.") from None


def _sealed(values: np.ndarray, name: str) -> np.ndarray:
    if not np.isfinite(values).all():
        raise ModelError(f"{name}: init gives values that are not finite. Use a smaller scale.")
    values.flags.writeable = False
    return values


def _has_default_size(init: InitSpec | None) -> bool:
    return init is None or (init.scale, init.spectral_radius, init.mean) == (None, None, None)


def _draw_weight(
    spec: ModelSpec, structure: Structure, weight: WeightSpec, random: np.random.Generator
) -> WeightSpec:
    init, layer = weight.init or _DEFAULT, spec.layers[weight.target]
    shape, entries = spec.shape(weight), weight.entries
    held: tuple[int, ...] = shape if weight.pattern == "dense" else shape[:2]
    if weight.pattern == "sparse":
        entries = draw_entries(init, shape, random) if entries is None else entries
        entries.flags.writeable = False
        held = (len(entries),)
    # An orthogonal matrix fades every direction alike, so its loop has the longest safe memory.
    is_recurrent = weight.source == weight.target and weight.pattern == "dense"
    is_small = layer.size <= _LARGEST_FACTORISED
    usual = "orthogonal" if is_recurrent and is_small and _has_default_size(init) else "uniform"
    values = _sample(init.distribution or usual, held, random)
    scale = init.scale
    if scale is None:
        terms = len(structure.incoming[weight.target]) if layer.combine == "sum" else 1
        scale = math.sqrt(layer.size / (terms * float(np.vdot(values, values))))
    name = f"{weight.source} -> {weight.target}"
    with np.errstate(over="ignore", invalid="ignore"):
        values = _sealed((init.mean or 0) + scale * values, name)
        if init.spectral_radius is not None:
            values = values / np.abs(values).max()
            radius = _radius(entries, values, shape, name)
            values = _sealed(values * (init.spectral_radius / radius), name)
    return weight.model_copy(update={"entries": entries, "values": values, "provisional": True})


def _radius(entries: np.ndarray | None, values: np.ndarray, shape: Shape, name: str) -> float:
    """The spectral radii of a connection's matrices, summed over its delays."""
    radius = sum(map(spectral_radius, tap_matrices(entries, values, shape[1])))
    if radius == 0:
        raise ModelError(
            f"{name}: the drawn entries form no cycle, so the spectral radius is 0. "
            "Raise the density, or use another seed."
        )
    # The last digits depend on the BLAS and its threads, and a seed must give the same weights.
    return float(f"{radius:.11g}")


def _sample(distribution: str, shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    if distribution == "uniform":
        return random.uniform(-1, 1, shape)
    if distribution == "sign":
        return random.choice([-1.0, 1.0], shape)
    if distribution == "constant":
        return np.ones(shape)
    normal = random.standard_normal(shape)
    if distribution == "normal":
        return normal
    left, _, right = np.linalg.svd(normal, full_matrices=False)
    return left @ right


def _draw_bias(layer: LayerSpec, init: BiasInit, random: np.random.Generator) -> np.ndarray:
    """By default, each unit bends at its own point in the middle of the active range."""
    if init.scale is not None or init.mean is not None:
        centre, spread = init.mean or 0.0, init.scale or 0.0
    elif layer.combine == "product":
        centre, spread = 1.0, 0.0
    elif layer.transfer in ("linear", "softmax"):
        centre, spread = 0.0, 0.0 if init.distribution is None else 1.0
    else:
        low, high = find_transfer(layer.transfer).active_range
        spread = min((high - low) / 4, 1.0)
        middle = (low + high) / 2 if math.isfinite(high - low) else 0.0
        centre = min(max(middle, low + spread), high - spread)
    with np.errstate(over="ignore"):
        return centre + spread * _sample(init.distribution or "uniform", (layer.size,), random)


def _loop_connections(spec: ModelSpec, structure: Structure) -> Iterator[dict[str, list[int]]]:
    """For each loop, its layers in simulation order, with the connections that each has from it."""
    index_of = {(weight.source, weight.target): index for index, weight in enumerate(spec.weights)}
    for loop in structure.loops:
        members = set(loop)
        yield {
            name: [
                index_of[w.source, name] for w in structure.incoming[name] if w.source in members
            ]
            for name in loop
        }


def _contract(
    spec: ModelSpec, loop: dict[str, list[int]], weights: list[WeightSpec], adjustable: set[int]
) -> None:
    """Shrink a loop's adjustable connections so that a change in its delay lines dies away.

    Let every delay line be off by 1. `gains` bounds how far each layer is then off, for transfer
    functions with a slope of at most 1. The loop is stable if what it stores is off by less.
    """
    indices = [index for incoming in loop.values() for index in incoming]
    if adjustable.isdisjoint(indices):
        return
    norms = {index: _norms(weights[index], spec.shape(weights[index])) for index in indices}
    allowed = _allowed_gains(spec, loop, norms, adjustable)
    gains: dict[str, float] = {}
    for name in loop:
        fixed_gain = free_gain = 0.0
        for index in loop[name]:
            weight, (first, *others) = weights[index], norms[index]
            gain = sum(others) + first * (gains[weight.source] if weight.delays[0] == 0 else 1)
            if index in adjustable:
                free_gain += gain
            else:
                fixed_gain += gain
        room = max(allowed[name] - fixed_gain, _LEAST_SHARE * allowed[name])
        if free_gain > room:
            for index in adjustable.intersection(loop[name]):
                values = _sealed(np.asarray(weights[index].values) * (room / free_gain), name)
                weights[index] = weights[index].model_copy(update={"values": values})
        gains[name] = min(fixed_gain + min(free_gain, room), _HUGE_GAIN)


def _allowed_gains(
    spec: ModelSpec, loop: dict[str, list[int]], norms: dict[int, list[float]], adjustable: set[int]
) -> dict[str, float]:
    """How far off each layer of a loop may be. `norms` has an entry for each of its connections."""
    allowed = dict.fromkeys(loop, _INNER_GAIN)
    for index in norms:
        if spec.weights[index].delays[-1] > 0:
            allowed[spec.weights[index].source] = _LOOP_GAIN
    for name in reversed(loop):
        if spec.layers[name].combine == "product":
            continue
        for index in loop[name]:
            weight = spec.weights[index]
            if index not in adjustable and weight.delays[0] == 0:
                # This connection can't shrink, so its source must make up for it.
                share = allowed[name] / max(len(loop[name]) * norms[index][0], 1e-300)
                allowed[weight.source] = min(allowed[weight.source], share)
    return allowed


def _norms(weight: WeightSpec, shape: Shape) -> list[float]:
    """For each delay, the matrix's largest singular value, or a cheap bound on it."""
    values, entries = np.asarray(weight.values), weight.entries
    taps, rows, columns = shape
    with np.errstate(over="ignore"):
        if entries is not None:
            sums = [np.zeros((taps, size)) for size in (rows, columns)]
            for axis, total in enumerate(sums, 1):
                np.add.at(total, (entries[:, 0], entries[:, axis]), np.abs(values))
            norms = np.sqrt(sums[0].max(axis=1) * sums[1].max(axis=1))
        elif values.ndim == 2:
            norms = np.abs(values).max(axis=1)
        elif min(rows, columns) <= _LARGEST_FACTORISED:
            norms = np.linalg.svd(values, compute_uv=False)[:, 0]
        else:  # The edge of a large random matrix's spectrum.
            norms = np.sqrt((values**2).mean(axis=(1, 2))) * (rows**0.5 + columns**0.5)
    return np.minimum(norms, _HUGE_GAIN).tolist()
