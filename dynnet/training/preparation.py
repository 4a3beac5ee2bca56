"""From the user's network and data to a standardised twin, training rows and held-out rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dynnet.data.records import Channels, Records, as_pair, as_records
from dynnet.errors import DataError, ModelError
from dynnet.evaluation.echo_state import washout
from dynnet.model.transfers import find_transfer
from dynnet.network import scaling
from dynnet.network.network import Network
from dynnet.network.state import State
from dynnet.training.sample import Sample
from dynnet.training.settings import Settings, check_number
from dynnet.training.traits import is_readout, state_size

FEWEST_HELD_OUT = 5  # Targets. Fewer would judge by luck, and are better spent on training.
MOST_ESTIMATED = 150  # Entries of start states, over all records.


@dataclass(frozen=True)
class Task:
    """What is trained, on what, and by what it is judged. It is all in standardised units."""

    twin: Network
    training: Sample
    validation: Sample | None
    estimated: tuple[str, ...]  # The signals whose start state is fitted too, record by record.
    whole: Sample | None  # Training and validation rows together, if they came from one set.


def prepare(
    net: Network, u: Any, y: Any, validation: Any, state: Any, weights: Any, settings: Settings
) -> tuple[Task, dict[str, scaling.Units]]:
    """The task, and the units that lead back from its twin to `net`."""
    inputs, outputs = _read(net, u, y)
    whole = _sample(net, inputs, outputs, weights, state, settings)
    if whole.count == 0:
        raise DataError(
            f"y has no measured value after the {whole.first[0] - whole.spans[0, 0]} warm-up "
            "row(s) that start each record. Give longer records, or a smaller warm_up."
        )
    estimated = _estimated(net, whole, state, settings)
    training, held_out = _split(net, whole, validation, estimated, settings)

    spec, rows = net.spec, training.covered
    units, emphasis = {}, np.ones(outputs.values.shape[1])
    if settings.standardize:
        units = scaling.standard_units(spec, training.inputs[rows], training.outputs[rows])
        emphasis = _emphasis(net, training, units)
    twin = Network(scaling.to_twin(spec, units))

    def in_units(sample: Sample) -> Sample:
        weights = sample.weights
        if not np.allclose(emphasis, 1):
            weights = emphasis * (np.ones_like(sample.outputs) if weights is None else weights)
        inputs = scaling.units_of(spec, units, *spec.inputs).convert(sample.inputs)
        outputs = scaling.units_of(spec, units, *spec.outputs).convert(sample.outputs)
        return replace(sample, inputs=inputs, outputs=outputs, weights=weights)

    def cut(rows: Sample, like: Sample, given_state: bool) -> Sample:
        """The spans of `like`, on rows that are already in the twin's units."""
        states = state_units(net, units).convert(like.states)
        if not given_state:
            states[:] = twin.engine.initial_state
        return replace(rows, spans=like.spans, first=like.first, states=states)

    scaled, given, together = in_units(whole), state is not None, None
    if held_out is not None and held_out.outputs is whole.outputs:
        held_out, together = cut(scaled, held_out, given), cut(scaled, whole, given)
    elif held_out is not None:
        held_out = cut(in_units(held_out), held_out, False)
    return Task(twin, cut(scaled, training, given), held_out, estimated, together), units


def state_units(net: Network, units: dict[str, scaling.Units]) -> scaling.Units:
    """The units of each entry of a state."""
    size = len(net.engine.initial_state)
    offset, scale = np.zeros(size), np.ones(size)
    for name, entries in net.engine.state_slices.items():
        if name in units:
            offset[entries] = np.resize(units[name].offset, len(offset[entries]))
            scale[entries] = np.resize(units[name].scale, len(scale[entries]))
    return scaling.Units(offset, scale)


def _read(net: Network, u: Any, y: Any) -> tuple[Records, Records]:
    inputs, outputs = as_pair(u, y, net.input_channels, net.output_channels)
    layers = [name for name in net.spec.outputs for _ in net.spec.columns(name)]
    for layer, column, values in zip(
        layers, net.output_channels.columns, outputs.values.T, strict=True
    ):
        transfer = find_transfer(net.spec.layers[layer].transfer)
        low, high = transfer.range
        outside = (values < low) | (values > high)
        if outside.any():
            row = int(outside.argmax())
            raise DataError(
                f"y, column {column!r}, {outputs.place(row)}: the target {values[row]:g} is "
                f"outside [{low:g}, {high:g}], the range of layer {layer!r} ({transfer.name}). "
                "Make that layer linear, or add a linear one after it."
            )
    return inputs, outputs


def _has_reservoir(net: Network) -> bool:
    """Whether hidden state sits in a loop that was drawn and is never trained."""
    hidden = net.structure.hidden_state
    frozen = [w for w in net.spec.weights if w.provisional and not w.trainable]
    return bool(hidden) and (is_readout(net.spec) or any(w.target in hidden for w in frozen))


def _warm_up(
    net: Network, inputs: Records, outputs: Records, state: State | None, settings: Settings
) -> int:
    if settings.warm_up is not None:
        return settings.warm_up
    if state is not None:
        return 0
    return max(
        net.structure.longest_delay, washout(net, inputs, outputs) if _has_reservoir(net) else 0
    )


def _sample(
    net: Network, inputs: Records, outputs: Records, weights: Any, state: Any, settings: Settings
) -> Sample:
    targets, spans = outputs.values, outputs.spans
    if weights is not None:
        weights = _weights(weights, net, outputs)
        if isinstance(settings.penalty, str):  # So that errors stay relative to the deviation.
            weights /= weights[weights > 0].mean()
        # A row that is to count for nothing mustn't act through scaling or forcing either.
        targets = np.where((weights == 0) & weights.any(axis=0), np.nan, targets)
    softmax = tuple(n for n in net.spec.outputs if net.spec.layers[n].transfer == "softmax")
    if settings.cross_entropy and not softmax:
        raise ModelError(
            "fit: cross-entropy needs an output layer with `transfer: softmax`, and there is none."
        )
    first = np.minimum(spans[:, 0] + _warm_up(net, inputs, outputs, state, settings), spans[:, 1])
    states = net.start_states(state, inputs)
    classes = () if settings.cross_entropy is False else softmax
    return Sample(inputs.values, targets, weights, spans, first, states, classes)


def _weights(weights: Any, net: Network, outputs: Records) -> np.ndarray:
    """One for each output, one for each row, or one for each entry of y, as (rows, outputs)."""
    rows, width = outputs.values.shape
    flat = isinstance(weights, list | tuple | np.ndarray) and len(weights) == width != rows
    if flat and all(np.ndim(weight) == 0 for weight in weights):
        values = as_records([weights], net.output_channels, "weights").values
    else:
        try:
            values = as_records(weights, net.output_channels, "weights").values
        except DataError:
            if width == 1:
                raise
            values = as_records(weights, Channels({"weight": 1}, ("weight",)), "weights").values
        if len(values) != rows:
            raise DataError(
                f"weights has {len(values)} rows and y has {rows}. Give one weight for each row, "
                "one for each output, or an array like y."
            )
    if (values < 0).any() or not values.any():
        raise DataError("weights must not be negative, nor all zero.")
    return np.broadcast_to(values, (rows, width)).copy()


def _estimated(net: Network, whole: Sample, state: Any, settings: Settings) -> tuple[str, ...]:
    """The signals whose start is fitted: by default, hidden state that the records determine."""
    hidden = net.structure.hidden_state
    if settings.estimate_state is not None:
        return hidden if settings.estimate_state else ()
    entries, records = state_size(net, hidden), len(whole.spans)
    few = records * entries <= MOST_ESTIMATED and whole.count >= records * max(50, 5 * entries)
    return hidden if few and state is None and not _has_reservoir(net) else ()


def _split(
    net: Network, whole: Sample, validation: Any, estimated: tuple[str, ...], settings: Settings
) -> tuple[Sample, Sample | None]:
    """The training rows and the held-out ones."""
    if isinstance(validation, tuple | list) and len(validation) == 2:
        held_out = _sample(net, *_read(net, *validation), None, None, settings)
        if held_out.count == 0:
            raise DataError("validation has no measured value after its warm-up rows.")
        return whole, held_out
    check_number("validation", validation, below=1)
    if validation > 0:
        options = [whole.hold_out_tails(validation)]
        if len(whole.spans) > 1 and not estimated:
            by_records = whole.hold_out_records(validation)
            even = by_records[1].count <= 1.5 * validation * whole.count
            options.insert(0 if even else 1, by_records)
        for training, held_out in options:
            if held_out.count >= FEWEST_HELD_OUT and training.count:
                return training, held_out
    return whole, None


def _emphasis(net: Network, training: Sample, units: dict[str, scaling.Units]) -> np.ndarray:
    """The weights that divide the twin's errors by each output's deviation."""
    spec = net.spec
    scale = scaling.units_of(spec, units, *spec.outputs).scale
    deviation = scaling.measure(training.outputs[training.covered], centre=True).scale
    classes = [name in training.cross_entropy for name in spec.outputs for _ in spec.columns(name)]
    return np.where(classes, 1.0, (scale / deviation) ** 2)
