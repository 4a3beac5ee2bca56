"""The exact rewrite of a network into other units, and back.

Training works on a standardised twin and folds the scaling into the weights afterwards, so a
model file never holds a hidden pre-processing step.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from dynnet.model.spec import BiasSpec, InputSpec, LayerSpec, ModelSpec, WeightSpec

Signal = TypeVar("Signal", InputSpec, LayerSpec)
Valued = TypeVar("Valued", BiasSpec, WeightSpec)


@dataclass(frozen=True)
class Units:
    """New units for a signal, channel by channel: old = offset + scale · new."""

    offset: np.ndarray
    scale: np.ndarray

    def convert(self, old: np.ndarray) -> np.ndarray:
        new = old - self.offset
        new /= self.scale
        return new

    def inverse(self) -> "Units":
        return Units(-self.offset / self.scale, 1 / self.scale)


def units_of(spec: ModelSpec, units: Mapping[str, Units], *names: str) -> Units:
    """The units of signals side by side. A signal that isn't in `units` keeps its own."""
    offsets, scales = [np.empty(0)], [np.empty(0)]
    for name in names:
        size = spec.signal(name).size
        offsets.append(units[name].offset if name in units else np.zeros(size))
        scales.append(units[name].scale if name in units else np.ones(size))
    return Units(np.concatenate(offsets), np.concatenate(scales))


def rescale(spec: ModelSpec, units: Mapping[str, Units]) -> ModelSpec:
    """The same network, with the named inputs and linear layers measured in new units.

    Every value must be present. A signal may have an offset only if each layer that it feeds,
    and it itself if it is a layer, sums and has a bias.
    """
    shifts = {name: -units_of(spec, units, name).offset for name in spec.layers}
    weights, scaled_products = [], set()
    for weight in spec.weights:
        source, target = (units_of(spec, units, name) for name in (weight.source, weight.target))
        if source.offset.any():
            shifts[weight.target] += _response(weight, source.offset, len(target.scale))
        if spec.layers[weight.target].combine == "product":
            # A product is scaled through one of its factors.
            if weight.target in scaled_products:
                target = units_of(spec, {}, weight.target)
            scaled_products.add(weight.target)
        weights.append(_scaled(weight, source.scale, target.scale))

    layers = {}
    for name, layer in spec.layers.items():
        if name in units and layer.transfer != "linear":
            raise ValueError(f"Layer {name!r} isn't linear, so its units can't change.")
        if layer.bias is not None and layer.combine == "sum":
            values = (layer.bias.values + shifts[name]) / units_of(spec, units, name).scale
            layer = layer.model_copy(update={"bias": _with_values(layer.bias, values)})
        elif shifts[name].any():
            raise ValueError(f"Layer {name!r} has no added bias to take up an offset.")
        layers[name] = _converted_initial(layer, units.get(name))
    inputs = {name: _converted_initial(one, units.get(name)) for name, one in spec.inputs.items()}
    return spec.model_copy(update={"inputs": inputs, "layers": layers, "weights": tuple(weights)})


def standard_units(spec: ModelSpec, u: np.ndarray, y: np.ndarray) -> dict[str, Units]:
    """Units in which the inputs and the linear outputs of these rows are of size one."""
    units = {}
    for names, rows in ((spec.inputs, u), (spec.outputs, y)):
        stops = np.cumsum([spec.signal(name).size for name in names], dtype=int)
        for name, values in zip(names, np.split(rows, stops, axis=1), strict=False):
            if name in spec.inputs or spec.layers[name].transfer == "linear":
                units[name] = measure(values, centre=takes_offset(spec, name))
    return units


def measure(values: np.ndarray, *, centre: bool) -> Units:
    """Each column's mean and deviation, or zero and its RMS. NaN is left out."""
    offset, scale = np.zeros(values.shape[1]), np.ones(values.shape[1])
    for index, column in enumerate(values.T):
        column = column[~np.isnan(column)]
        if not column.any():
            continue
        peak = np.abs(column).max()
        if column.min() == column.max():
            offset[index], scale[index] = column[0] if centre else 0.0, peak
        else:
            column /= peak  # Or the squares of very large and very small values leave the range.
            offset[index] = peak * column.mean() if centre else 0.0
            scale[index] = peak * (column.std() if centre else np.sqrt(np.mean(column**2)))
    return Units(offset, scale)


def takes_offset(spec: ModelSpec, name: str) -> bool:
    """Whether the signal's mean can be folded into biases that training is free to change."""
    readers = {weight.target for weight in spec.weights if weight.source == name}
    layers = [spec.layers[reader] for reader in (readers | {name}) & spec.layers.keys()]
    return all(
        layer.combine == "sum" and layer.bias is not None and not _is_fixed(layer.bias)
        for layer in layers
    )


def to_twin(spec: ModelSpec, units: Mapping[str, Units]) -> ModelSpec:
    """The network in standardised units, in which its provisional values already are."""
    spec = _resting_at_offsets(spec, units)

    def zeroed(part: Valued) -> Valued:
        return _with_values(part, 0 * _values(part)) if part.provisional else part

    biases = {name: zeroed(bias) for name, bias in spec.biases.items()}
    twin = rescale(spec.with_parts(map(zeroed, spec.weights), biases), units)
    weights = [
        old if old.provisional else new for old, new in zip(spec.weights, twin.weights, strict=True)
    ]
    drawn = {name: bias for name, bias in spec.biases.items() if bias.provisional}
    return twin.with_parts(weights, drawn)


def from_twin(twin: ModelSpec, original: ModelSpec, units: Mapping[str, Units]) -> ModelSpec:
    """A trained twin in the user's units. Frozen given values are the original's, bit for bit."""
    trained = rescale(twin, {name: one.inverse() for name, one in units.items()})

    def settled(old: Valued, new: Valued) -> Valued:
        return old if _is_fixed(old) else new.model_copy(update={"provisional": False})

    weights = [
        settled(old, new) for old, new in zip(original.weights, trained.weights, strict=True)
    ]
    new_biases = trained.biases
    biases = {name: settled(old, new_biases[name]) for name, old in original.biases.items()}
    return _resting_at_offsets(original, units).with_parts(weights, biases)


def _is_fixed(part: BiasSpec | WeightSpec) -> bool:
    return not part.trainable and not part.provisional


def _values(part: BiasSpec | WeightSpec) -> np.ndarray:
    assert part.values is not None
    return part.values


def _with_values(part: Valued, values: np.ndarray) -> Valued:
    values.flags.writeable = False
    return part.model_copy(update={"values": values})


def _scaled(weight: WeightSpec, source: np.ndarray, target: np.ndarray) -> WeightSpec:
    if weight.entries is not None:
        gains = source[weight.entries[:, 2]] / target[weight.entries[:, 1]]
    elif weight.pattern == "dense":
        gains = source / target[:, None]
    else:
        gains = source / target
    if (gains == 1).all():
        return weight
    if weight.pattern == "identity":
        weight = weight.model_copy(update={"pattern": "diagonal"})
    return _with_values(weight, _values(weight) * gains)


def _response(weight: WeightSpec, level: np.ndarray, size: int) -> np.ndarray:
    """Σ W(d) · level: what a constant source adds to the net input."""
    if weight.entries is not None:
        _, rows, columns = weight.entries.T
        return np.bincount(rows, _values(weight) * level[columns], minlength=size)
    total = _values(weight).sum(axis=0)
    return total @ level if weight.pattern == "dense" else total * level


def _with_initial(signal: Signal, values: np.ndarray) -> Signal:
    numbers = tuple(values.tolist())
    return signal.model_copy(update={"initial": numbers[0] if len(numbers) == 1 else numbers})


def _converted_initial(signal: Signal, units: Units | None) -> Signal:
    if units is None or (signal.initial is None and not units.offset.any()):
        return signal
    return _with_initial(signal, units.convert(np.asarray(signal.initial or 0.0)))


def _resting_at_offsets(spec: ModelSpec, units: Mapping[str, Units]) -> ModelSpec:
    """A signal that took an offset starts there, unless the user said where it starts."""

    def resting(name: str, signal: Signal) -> Signal:
        if name in units and signal.initial is None and units[name].offset.any():
            return _with_initial(signal, units[name].offset)
        return signal

    inputs = {name: resting(name, signal) for name, signal in spec.inputs.items()}
    layers = {name: resting(name, layer) for name, layer in spec.layers.items()}
    return spec.model_copy(update={"inputs": inputs, "layers": layers})
