"""The model document. These classes are its one definition: the JSON Schema comes from them.

    n(t) = b + Σ over connections Σ over delays d  W(d) · source(t - d)
    a(t) = (1 - leak) · a(t - 1) + leak · f(n(t))

Each class checks its own fields. `validation` checks how the parts fit together.
"""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    field_validator,
    model_validator,
)

from dynnet.errors import ModelError, suggestion
from dynnet.model import fields
from dynnet.model.transfers import find_transfer

FORMAT_VERSION = 1

Pattern = Literal["dense", "diagonal", "identity", "sparse"]
Distribution = Literal["uniform", "normal", "sign", "constant", "orthogonal"]
Topology = Literal["random", "ring", "ring_with_jumps", "small_world"]
TransferName = Annotated[str, AfterValidator(lambda name: find_transfer(name).name)]


class Part(BaseModel):
    """A part of a model. It never changes, and it refuses keys that it doesn't know."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_by_name=True, defer_build=True)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and all(
            _same(value, getattr(other, key)) for key, value in self
        )


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, np.ndarray) or isinstance(theirs, np.ndarray):
        return np.array_equal(ours, theirs)
    return ours == theirs


class BiasInit(Part):
    """How absent values are drawn: mean + scale · a draw from the distribution."""

    distribution: Literal["uniform", "normal", "sign", "constant"] | None = Field(
        default=None, description="uniform is on [-1, 1], sign is ±1, constant is 1."
    )
    scale: fields.NonNegative | None = Field(
        default=None, description="Multiplies the draw. Absent: chosen from the graph."
    )
    mean: fields.Number | None = Field(default=None, description="Added to the draw.")


class InitSpec(BiasInit):
    """How a connection's absent values are drawn, and where a sparse one has its entries."""

    distribution: Distribution | None = Field(  # type: ignore[assignment]
        default=None, description="uniform is on [-1, 1], sign is ±1, constant is 1."
    )
    spectral_radius: fields.Positive | None = Field(
        default=None, description="Rescale a square connection to this spectral radius."
    )
    density: fields.Fraction | None = Field(
        default=None, description="The share of entries that exist, in a sparse pattern."
    )
    topology: Topology = Field(default="random", description="Where the entries are.")
    jump: fields.Size | None = Field(
        default=None, description="ring_with_jumps: the distance that a jump spans."
    )
    rewiring: fields.Probability | None = Field(
        default=None, description="small_world: the share of links moved at random. 0.1."
    )


class BiasSpec(Part):
    """A layer's bias."""

    values: fields.Values | None = Field(
        default=None, description="One number for each unit. Absent: drawn from init."
    )
    init: BiasInit | None = None
    trainable: bool = Field(default=True, description="Whether training may change the values.")
    provisional: bool = Field(default=False, description="Marks values that were only drawn.")


class InputSpec(Part):
    """A signal that comes from the data."""

    size: fields.Size = Field(description="The number of channels.")
    initial: fields.Initial | None = Field(
        default=None, description="The value before the first row: a number or a vector. Zero."
    )
    columns: fields.Names | None = Field(
        default=None, description="The names of its columns in a table."
    )


class LayerSpec(InputSpec):
    """A signal that the network computes."""

    transfer: TransferName = Field(default="linear", description="The function f.")
    bias: BiasSpec | None = Field(
        default_factory=BiasSpec,
        description="true, false, a list of values, or a mapping. false in a product layer.",
    )
    combine: Literal["sum", "product"] = Field(
        default="sum", description="In a product, each connection and the bias is one factor."
    )
    leak: fields.Fraction = Field(
        default=1.0, description="a(t) = (1 - leak) · a(t - 1) + leak · f(n(t))."
    )

    @model_validator(mode="before")
    @classmethod
    def _products_have_no_bias(cls, layer: Any) -> Any:
        if isinstance(layer, Mapping) and str(layer.get("combine")) == "product":
            return {"bias": False, **layer}
        return layer

    @field_validator("bias", mode="before", json_schema_input_type=bool | list[float] | BiasSpec)
    @classmethod
    def _expand_bias(cls, bias: Any) -> Any:
        if isinstance(bias, bool | np.bool_):
            return BiasSpec() if bias else None
        if isinstance(bias, str | Real):
            raise ValueError("expected true, false, a list such as [0.5], or a mapping.")
        return {"values": bias} if isinstance(bias, list | tuple | np.ndarray) else bias


class WeightSpec(Part):
    """A connection: one matrix for each of its delays.

    Once validated, `values` has the shape (delays, to, from) if the pattern is dense,
    (delays, size) if it is diagonal or identity, and (entries,) if it is sparse.
    """

    source: fields.Name = Field(validation_alias="from", description="An input or a layer.")
    target: fields.Name = Field(validation_alias="to", description="A layer.")
    delays: fields.Delays = Field(
        default=(0,), description="A number, a list, or an inclusive range such as 1..4."
    )
    pattern: Pattern = Field(default="dense", description="Which entries exist.")
    trainable: bool = Field(default=True, description="Whether training may change the values.")
    init: InitSpec | None = None
    provisional: bool = Field(default=False, description="Marks values that were only drawn.")
    entries: fields.Entries | None = Field(
        default=None, description="Sparse coordinates: [position in delays, to, from], from 0."
    )
    values: fields.Values | None = Field(
        default=None, description="Shape (delays, to.size, from.size). Absent: drawn from init."
    )


class ModelSpec(Part):
    """A dynamic neural network: layers, joined by connections with delays."""

    dynnet: Literal[1] = Field(description="The format's version.")
    json_schema: str | None = Field(
        default=None, validation_alias="$schema", description="For editors. dynnet ignores it."
    )
    name: fields.Name | None = None
    description: fields.Text | None = None
    dt: fields.Positive | None = Field(default=None, description="The sample time.")
    inputs: dict[fields.Name, InputSpec] = Field(
        default_factory=dict, description="By name. An autonomous network has none."
    )
    layers: dict[fields.Name, LayerSpec] = Field(description="By name.")
    weights: tuple[WeightSpec, ...] = Field(description="One connection for each pair at most.")
    outputs: fields.Names = Field(description="The layers that are compared with targets.")

    @field_validator("inputs", mode="before")
    @classmethod
    def _inputs_may_be_blank(cls, inputs: Any) -> Any:
        return {} if inputs is None else inputs

    def signal(self, name: str) -> InputSpec:
        """The input or layer of this name."""
        if found := self.layers.get(name) or self.inputs.get(name):
            return found
        remedy = suggestion(name, [*self.inputs, *self.layers])
        raise ModelError(f"There is no input or layer {name!r}. {remedy}")

    def columns(self, *names: str) -> tuple[str, ...]:
        """The names of these signals' columns in a table, side by side."""
        columns: list[str] = []
        for name in names:
            signal = self.signal(name)
            if signal.columns or signal.size == 1:
                columns += signal.columns or [name]
            else:
                columns += [f"{name}{channel + 1}" for channel in range(signal.size)]
        return tuple(columns)

    @property
    def biases(self) -> dict[str, BiasSpec]:
        """The bias of each layer that has one."""
        return {name: layer.bias for name, layer in self.layers.items() if layer.bias is not None}

    def weight(self, source: str, target: str) -> WeightSpec:
        """The connection from `source` to `target`."""
        for weight in self.weights:
            if weight.source == source and weight.target == target:
                return weight
        pairs = [f"{weight.source} -> {weight.target}" for weight in self.weights]
        remedy = suggestion(f"{source} -> {target}", pairs)
        raise ModelError(f"There is no connection from {source!r} to {target!r}. {remedy}")

    def shape(self, weight: WeightSpec) -> tuple[int, int, int]:
        """(delays, to.size, from.size), whatever the connection's pattern."""
        return len(weight.delays), self.signal(weight.target).size, self.signal(weight.source).size

    def with_parts(
        self, weights: Iterable[WeightSpec], biases: Mapping[str, BiasSpec]
    ) -> "ModelSpec":
        """The model with these connections, and these biases in place of the named layers'."""
        layers = self.layers | {
            name: self.layers[name].model_copy(update={"bias": bias})
            for name, bias in biases.items()
        }
        return self.model_copy(update={"layers": layers, "weights": tuple(weights)})
