"""The conditions for the echo state property, which need a reservoir's matrix and no run."""

from dataclasses import dataclass

import numpy as np

from dynnet.model.spec import ModelSpec, WeightSpec
from dynnet.network.reservoirs import largest_singular_value, spectral_radius, tap_matrices

_STEEPEST_SLOPES = {"sigmoid": 0.25} | dict.fromkeys(
    ("linear", "tanh", "relu", "softplus", "softsign", "clip", "clip01", "sin", "cos", "abs"), 1.0
)


@dataclass(frozen=True)
class Reservoir:
    """A layer that feeds itself through a frozen matrix W.

    The two conditions are on W times the steepest slope of the transfer function, and they leave
    out any loop through other layers. `guaranteed` is None where that slope isn't known.
    """

    name: str
    spectral_radius: float
    largest_singular_value: float
    guaranteed: bool | None  # The sufficient condition: the largest singular value is below 1.
    likely: bool  # The heuristic one: the spectral radius of (1 - leak) I + leak W is below 1.

    def __str__(self) -> str:
        sufficient = {True: "met", False: "not met", None: "unknown"}[self.guaranteed]
        return (
            f"Layer {self.name!r}:\n"
            f"  largest singular value {self.largest_singular_value:.4g}: "
            f"the sufficient condition for the echo state property is {sufficient}\n"
            f"  spectral radius {self.spectral_radius:.4g}: "
            f"the heuristic condition is {'met' if self.likely else 'not met'}"
        )


def reservoir_weights(spec: ModelSpec) -> list[WeightSpec]:
    """The frozen connections of a hidden layer to itself."""
    return [
        weight
        for weight in spec.weights
        if weight.source == weight.target
        and weight.target not in spec.outputs
        and not weight.trainable
        and weight.pattern != "identity"
    ]


def reservoirs(spec: ModelSpec) -> tuple[Reservoir, ...]:
    """The conditions on each reservoir of a model that has all its values."""
    return tuple(_reservoir(spec, weight) for weight in reservoir_weights(spec))


def _reservoir(spec: ModelSpec, weight: WeightSpec) -> Reservoir:
    layer = spec.layers[weight.target]
    matrices = tap_matrices(weight.entries, np.asarray(weight.values), layer.size)
    radius = sum(map(spectral_radius, matrices))
    norm = sum(map(largest_singular_value, matrices))
    slope = _STEEPEST_SLOPES.get(layer.transfer) if layer.combine == "sum" else None
    effective = (slope or 1) * radius
    if layer.leak < 1 and effective >= 1 and weight.delays == (1,):
        from scipy.sparse import eye_array

        kept = (1 - layer.leak) * eye_array(layer.size, format="csr")
        effective = spectral_radius(kept + layer.leak * (slope or 1) * matrices[0])
    guaranteed = None if slope is None else slope * norm < 1
    return Reservoir(weight.target, radius, norm, guaranteed, likely=effective < 1)
