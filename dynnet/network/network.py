"""The network: a model with all its values, and what can be asked of it."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dynnet.data.columns import Channels
from dynnet.data.records import Records, as_pair, as_records, is_finite
from dynnet.engine.batch import Batch
from dynnet.engine.engine import Engine
from dynnet.engine.lowering import Key
from dynnet.engine.plan import end_to_end
from dynnet.errors import (
    DataError,
    DivergenceError,
    ModelError,
    check_memory,
    checked_keywords,
    suggestion,
)
from dynnet.model.connections import dense_values
from dynnet.model.document import outline
from dynnet.model.faults import Origin
from dynnet.model.files import parse_spec, read_spec, to_document, write_spec
from dynnet.model.spec import ModelSpec
from dynnet.model.structure import Structure
from dynnet.model.validation import validate
from dynnet.network.divergence import divergence, first_divergence
from dynnet.network.horizon import predict_ahead
from dynnet.network.initial_values import draw_values
from dynnet.network.parameters import checked_parameters, slices_of, with_values
from dynnet.network.results import Gradient, Run, bias_of
from dynnet.network.state import Layout, State
from dynnet.network.stream import Stream

States = State | Sequence[State] | None  # One for all records, or one for each.


@checked_keywords
def load(path: str | os.PathLike[str], seed: int = 0) -> Network:
    """Read a model file: YAML, JSON or .npz. The seed draws the values that it leaves out."""
    return Network(read_spec(path), seed)


class Network:
    """A dynamic network. It never changes and holds no state: the same call gives the same answer.

    Time is the first axis of all data, and results are always (time, outputs). A list of records
    gives a list back, and a DataFrame gives a DataFrame.
    """

    def __init__(self, spec: ModelSpec, seed: int = 0) -> None:
        self._spec = draw_values(spec, seed)

    # The document

    @classmethod
    @checked_keywords
    def from_dict(cls, document: Mapping[str, Any], seed: int = 0) -> Network:
        return cls(parse_spec(document), seed)

    def to_dict(self) -> dict[str, Any]:
        return to_document(self._spec)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write YAML, JSON or .npz, by the suffix. An old file stays whole until the new one is."""
        write_spec(self._spec, path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_outline, (outline(self._spec, np.asarray),)

    def __repr__(self) -> str:
        signals = {**self._spec.inputs, **self._spec.layers}
        sizes = ", ".join(f"{name}: {signal.size}" for name, signal in signals.items())
        name = f" {self._spec.name!r}" if self._spec.name else ""
        return f"<Network{name} ({sizes}) with {self.engine.plan.parameter_count} parameters>"

    def _repr_svg_(self) -> str:
        from dynnet.model.diagram import to_svg

        return to_svg(self._spec)

    @property
    def spec(self) -> ModelSpec:
        return self._spec

    @cached_property
    def structure(self) -> Structure:
        return Structure(self._spec)

    @cached_property
    def engine(self) -> Engine:
        return Engine.of(self._spec, self.structure)

    @cached_property
    def input_channels(self) -> Channels:
        return self._channels(self._spec.inputs)

    @cached_property
    def output_channels(self) -> Channels:
        return self._channels(self._spec.outputs)

    def _channels(self, names: Iterable[str]) -> Channels:
        sizes = {name: self._spec.signal(name).size for name in names}
        return Channels(sizes, self._spec.columns(*sizes))

    # Values

    def weight(self, source: str, target: str) -> np.ndarray:
        """A connection's values as (delays, to, from), whatever its pattern."""
        weight = self._spec.weight(source, target)
        return dense_values(weight, self._spec.shape(weight), np.asarray(weight.values))

    def bias(self, layer: str) -> np.ndarray:
        return np.asarray(bias_of(self._spec, layer).values)

    @property
    def parameters(self) -> np.ndarray:
        """The trainable values: each connection's in the file's order, then each bias's."""
        return self.engine.parameters

    @cached_property
    def parameter_slices(self) -> dict[Key, slice]:
        """Where in `parameters` each connection (source, target) and each layer's bias is."""
        return slices_of(self._spec)

    def with_parameters(self, parameters: Any) -> Network:
        """The network with other trainable values. It shares this one's compiled code."""
        vector = checked_parameters(parameters, self.engine.plan.parameter_count)
        network = Network(with_values(self._spec, self.parameter_slices, vector))
        network.engine = self.engine.with_parameters(vector)
        return network

    # State

    def state(self, lines: Mapping[str, Any] | None = None) -> State:
        """The initial state, with any delay lines set by name from their rows, oldest first."""
        return self.state_from(self.engine.initial_state).with_lines(self._spec, lines or {})

    def state_from(self, vector: np.ndarray) -> State:
        """The state with this `vector`, such as a linearisation's."""
        return State(self._layout, vector)

    @cached_property
    def _layout(self) -> Layout:
        depths = self.structure.depths
        return {name: (depth, self._spec.signal(name).size) for name, depth in depths.items()}

    def start_states(self, state: States, records: Records) -> np.ndarray:
        """The state vector that each record starts from. The result may be read-only."""
        count = len(records.spans)
        if not isinstance(state, (list, tuple)):
            vector = self.state_vector(state)[None]
            return vector if count == 1 else vector.repeat(count, axis=0)
        if len(state) != count:
            raise DataError(f"There are {len(state)} states for {count} record(s). Give one each.")
        return np.array([self.state_vector(one) for one in state])

    def state_vector(self, state: States) -> np.ndarray:
        """The state's vector, once it is known to be this network's. None is the initial state."""
        if state is None:
            return self.engine.initial_state
        if not isinstance(state, State):
            raise DataError(
                f"state is a {type(state).__name__}. Make one with `warm_up` or `state`."
            )
        if state.layout is not self._layout and state.lines != self.state().lines:
            raise DataError(
                f"{state!r} belongs to another network: this one has {self.state()!r}. "
                "Make one with this network's `warm_up` or `state`."
            )
        return state.vector

    def _states_like(self, records: Records, vectors: np.ndarray) -> Any:
        states = [self.state_from(vector) for vector in vectors]
        return states[0] if records.form == "one" else states

    @checked_keywords
    def warm_up(self, u: Any, y: Any, *, state: States = None) -> Any:
        """The state that a measured history leaves behind; for several records, a list of them.

        Hidden recurrent state that the history is too short to settle is estimated from it, unless
        `state` says where the history starts, or the hidden state has more than 512 entries.
        """
        inputs, outputs = as_pair(u, y, self.input_channels, self.output_channels)
        batch = Batch(inputs.values, inputs.spans, self.start_states(state, inputs), outputs.values)
        shortest, needed = np.diff(inputs.spans).min(), self.structure.longest_delay
        if state is None and shortest < needed:
            raise DataError(
                f"The history has {shortest} row(s), but the network's longest delay is {needed}. "
                f"Give at least {needed} rows."
            )
        if state is None and self.structure.hidden_state:
            from dynnet.network.warm_up import estimate_starts

            measured = (*self._spec.inputs, *self._spec.outputs)
            lead = max(self.structure.depths[name] for name in measured)
            starts = estimate_starts(self.engine, self.structure.hidden_state, batch, lead)
            batch = replace(batch, states=starts)
        return self._states_like(inputs, self._run(inputs, batch)[1])

    # Running

    @checked_keywords
    def simulate(self, u: Any = None, *, state: States = None, steps: int | None = None) -> Any:
        """The outputs in free run, row for row with u. A network without inputs takes `steps`."""
        inputs, batch = self._free_run(u, state, steps)
        return inputs.like(self._run(inputs, batch)[0], self.output_channels.columns)

    @checked_keywords
    def run(
        self,
        u: Any = None,
        *,
        state: States = None,
        steps: int | None = None,
        layers: Iterable[str] | None = None,
    ) -> Run:
        """A free run with its final state, and every layer's rows or just those of `layers`."""
        wanted = self._layer_names(layers)
        kept = [*self._spec.outputs, *(name for name in wanted if name not in self._spec.outputs)]
        places = end_to_end({name: self._spec.layers[name].size for name in kept})
        inputs, batch = self._free_run(u, state, steps)
        values, ends = self._run(inputs, batch, places)
        columns = self.output_channels.columns
        return Run(
            inputs.like(np.ascontiguousarray(values[:, : len(columns)]), columns),
            {
                name: inputs.like(values[:, places[name]], self._spec.columns(name))
                for name in wanted
            },
            self._states_like(inputs, ends),
        )

    def _layer_names(self, layers: Iterable[str] | None) -> list[str]:
        if layers is None:
            return list(self._spec.layers)
        names = [layers] if isinstance(layers, str) else list(layers)
        for name in names:
            if name not in self._spec.layers:
                remedy = suggestion(name, self._spec.layers)
                raise ModelError(f"There is no layer {name!r}. {remedy}")
        return names

    @checked_keywords
    def predict(self, u: Any, y: Any, horizon: int = 1, *, state: States = None) -> Any:
        """The outputs, where row t uses the measurements y up to row t - horizon."""
        _check_count("horizon", horizon, least=1)
        inputs, outputs = as_pair(u, y, self.input_channels, self.output_channels)
        measured = outputs.values if self.structure.fed_back_outputs else None
        batch = Batch(inputs.values, inputs.spans, self.start_states(state, inputs), measured)
        if horizon == 1 or measured is None:
            values, _ = self._run(inputs, batch)
        elif not is_finite(values := predict_ahead(self.engine, batch, horizon)):
            self._run(inputs, batch)  # If the forced run diverged, this says where it began to.
            raise first_divergence(values, self.output_channels.sizes, inputs.place)
        return inputs.like(values, self.output_channels.columns)

    def stream(self, state: State | None = None) -> Stream:
        """Something to run the network with, one row at a time."""
        return Stream(self, self.state_vector(state))

    def _free_run(self, u: Any, state: States, steps: int | None) -> tuple[Records, Batch]:
        if steps is not None:
            _check_count("steps", steps, least=0)
            check_memory(
                8 * int(steps) * len(self.output_channels.columns),
                f"A run of {steps:,} steps",
                "Run fewer at a time.",
            )
        if u is None and not self._spec.inputs:
            if steps is None:
                raise DataError("The network has no inputs, so say how long to run with steps=.")
            u = np.empty((len(state), steps, 0) if isinstance(state, (list, tuple)) else (steps, 0))
        inputs = as_records(u, self.input_channels, "u")
        if steps is not None and (others := set(np.diff(inputs.spans).flat) - {steps}):
            raise DataError(
                f"u has {min(others)} rows, but steps is {steps}. Give a row of u for each step."
            )
        return inputs, Batch(inputs.values, inputs.spans, self.start_states(state, inputs))

    def _run(
        self, inputs: Records, batch: Batch, keep: Iterable[str] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The kept layers, which start with the outputs, and the final states."""
        values, ends = self.engine.run(batch, keep)
        outputs = values if keep is None else values[:, : len(self.output_channels.columns)]
        if not (is_finite(outputs) and is_finite(ends)):
            raise self._divergence(inputs, batch)
        return values, ends

    def _divergence(self, inputs: Records, batch: Batch) -> DivergenceError:
        return divergence(self.engine, self.structure.simulation_order, batch, inputs.place)

    # Derivatives

    @checked_keywords
    def gradient(
        self, u: Any, targets: Any, method: str = "bptt", *, state: States = None
    ) -> Gradient:
        """The free run's sum of squared errors and its gradient, by "bptt" or "rtrl"."""
        inputs, outputs = as_pair(u, targets, self.input_channels, self.output_channels)
        states = self.start_states(state, inputs)
        batch = Batch(inputs.values, inputs.spans, states, targets=outputs.values)
        if method == "bptt":
            loss, vector, *_ = self.engine.gradient(batch)
        elif method == "rtrl":
            loss, vector = self.engine.rtrl_gradient(batch)
        else:
            raise ModelError(
                f"There is no method {method!r}. {suggestion(method, ('bptt', 'rtrl'))}"
            )
        if not (math.isfinite(loss) and is_finite(vector)):
            raise self._divergence(inputs, batch)
        return Gradient(loss, vector, self._spec, self.parameter_slices)

    @checked_keywords
    def jacobian(self, u: Any = None, *, state: States = None, steps: int | None = None) -> Any:
        """The free run's derivatives by RTRL, as (time, outputs, parameters)."""
        inputs, batch = self._free_run(u, state, steps)
        row_size = len(self.output_channels.columns) * self.engine.plan.parameter_count
        size = len(inputs.values) * row_size
        check_memory(8 * size, "This Jacobian", "Use `gradient`, or fewer rows at a time.")
        values, jacobian = self.engine.jacobian(batch)
        # An overflow in the recursion stays, so each record's last row shows it.
        ends = jacobian[inputs.spans[:, 1] - 1] if len(jacobian) else jacobian
        if not (is_finite(values) and is_finite(ends)):
            raise self._divergence(inputs, batch)
        if inputs.form == "list":
            return inputs.split(jacobian)
        return jacobian if inputs.form == "one" else inputs.like(jacobian, ())


def _from_outline(document: dict[str, Any]) -> Network:
    return Network(validate(document, Origin()))


def _check_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise DataError(f"{name} is {value!r}. Give a whole number of rows, at least {least}.")
