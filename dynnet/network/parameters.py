"""A model's trainable values as one vector."""

from typing import Any

import numpy as np

from dynnet.data.records import is_finite
from dynnet.engine.lowering import Key, trainable_parts
from dynnet.engine.plan import end_to_end
from dynnet.errors import ModelError
from dynnet.model.spec import ModelSpec


def slices_of(spec: ModelSpec) -> dict[Key, slice]:
    parts = trainable_parts(spec)
    return end_to_end({key: np.size(np.asarray(part.values)) for key, part in parts.items()})


def checked_parameters(parameters: Any, count: int) -> np.ndarray:
    """A read-only copy, once they are known to be so many finite numbers."""
    remedy = f"Give {count} finite numbers, in the order of `parameters`."
    try:
        vector = np.array(parameters, np.float64)
    except (TypeError, ValueError) as error:
        raise ModelError(f"The parameters aren't numbers: {error}. {remedy}") from None
    if vector.shape != (count,):
        raise ModelError(f"The parameters have shape {vector.shape}. {remedy}")
    if not is_finite(vector):
        raise ModelError(f"The parameters aren't all finite. {remedy}")
    vector.flags.writeable = False
    return vector


def with_values(spec: ModelSpec, slices: dict[Key, slice], vector: np.ndarray) -> ModelSpec:
    """The model with these trainable values, which count as given and no longer as drawn."""

    def given(key: Key, part: Any) -> Any:
        if key not in slices:
            return part
        values = vector[slices[key]].reshape(part.values.shape)
        return part.model_copy(update={"values": values, "provisional": False})

    weights = (given((weight.source, weight.target), weight) for weight in spec.weights)
    return spec.with_parts(weights, {name: given(name, bias) for name, bias in spec.biases.items()})
