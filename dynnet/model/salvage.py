"""What is sound in a document whose fields have faults, so that its graph can be checked too."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from dynnet.model.spec import InputSpec, LayerSpec, ModelSpec, Part, WeightSpec

AnyPart = TypeVar("AnyPart", bound=Part)

# What stands in for a field at fault.
UNKNOWN_SIZE = 0
UNKNOWN_NAME = ""


def salvage(document: Mapping[str, Any]) -> ModelSpec | None:
    """A spec of the sound fields, or None if the graph can't be made out."""
    inputs, layers, weights = (document.get(key) for key in ("inputs", "layers", "weights"))
    inputs = inputs or {}
    if not (isinstance(inputs, Mapping) and isinstance(layers, Mapping)):
        return None
    if not isinstance(weights, list | tuple):
        return None
    outputs = document.get("outputs", ())
    outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
    tally: Counter[str] = Counter()
    return ModelSpec.model_construct(
        dynnet=1,
        inputs={str(name): _sound_signal(InputSpec, part) for name, part in inputs.items()},
        layers={str(name): _sound_signal(LayerSpec, part) for name, part in layers.items()},
        weights=tuple(_sound_weight(part, tally) for part in weights),
        outputs=tuple(str(name) for name in outputs if isinstance(name, str | int)),
    )


def _sound_fields(
    kind: type[AnyPart], part: Any, required: dict[str, Any], tally: Counter[str] | None = None
) -> tuple[AnyPart, set[Any]]:
    """A part without its faulty keys, and those keys."""
    part = part if isinstance(part, Mapping) else {}
    try:
        return kind.model_validate(part, by_name=False, context=tally), set()
    except ValidationError as error:
        faulty = {key for detail in error.errors() for key in detail["loc"][:1]}
    sound = {key: part[key] for key in part if isinstance(key, str) and key not in faulty}
    return kind.model_validate(required | sound, by_name=False), faulty


def _sound_signal(kind: type[AnyPart], part: Any) -> AnyPart:
    signal, faulty = _sound_fields(kind, part, {"size": 1})
    return signal.model_copy(update={"size": UNKNOWN_SIZE}) if "size" in faulty else signal


def _sound_weight(part: Any, tally: Counter[str]) -> WeightSpec:
    weight, faulty = _sound_fields(WeightSpec, part, {"from": "?", "to": "?"}, tally)
    ends = {"from": "source", "to": "target"}
    update: dict[str, Any] = {ends[key]: UNKNOWN_NAME for key in faulty & ends.keys()}
    misspelt = faulty - {*WeightSpec.model_fields, *ends}
    lost_delays = "delays" not in weight.model_fields_set and ("delays" in faulty or misspelt)
    if lost_delays:
        update["delays"] = (1,)  # Any other guess could report a loop that isn't there.
    if lost_delays or faulty & {"pattern", "entries", "init", "values"}:
        update |= {"pattern": "dense", "entries": None, "init": None, "values": None}
    return weight.model_copy(update=update)
