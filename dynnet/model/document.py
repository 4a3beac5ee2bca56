"""A spec as a document of plain values, and that document as text that people can edit."""

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from pydantic_core import to_json

from dynnet.model.spec import BiasSpec, LayerSpec, ModelSpec, Part, WeightSpec

_LONGEST_LINE = 96
_PLAIN_TEXT = re.compile(r"[^\W\d][\w.-]*( [\w.-]+)*")
_RESERVED = {"true", "false", "null", "yes", "no", "on", "off"}
_BARE_EXPONENT = re.compile(r"(?<![\d.])(\d)e")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


def outline(spec: ModelSpec, array: Callable[[np.ndarray], Any]) -> dict[str, Any]:
    """The document, without the defaults, and with each array as `array` gives it."""

    def plain(value: Any) -> Any:
        if isinstance(value, Part):
            return plain(_stated(value))
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return [plain(item) for item in value]
        return array(value) if isinstance(value, np.ndarray) else value

    return plain(spec)


def _stated(part: Part) -> Any:
    """The keys that a file must state to mean this part."""
    stated = {
        str(field.validation_alias or name): value
        for name, field in type(part).model_fields.items()
        if (value := getattr(part, name)) is not None
        and (isinstance(value, np.ndarray) or value != field.default or name == "delays")
    }
    if isinstance(part, BiasSpec) and stated.keys() <= {"values"}:
        return stated.get("values", True)
    if isinstance(part, LayerSpec):
        stated["bias"] = _stated(part.bias) if part.bias else False
        by_default = part.combine == "sum"
        if stated["bias"] is by_default:
            del stated["bias"]
    if isinstance(part, WeightSpec) and part.pattern == "identity":
        return {key: stated[key] for key in ("from", "to", "delays", "pattern")}
    if isinstance(part, ModelSpec) and not part.inputs:
        del stated["inputs"]
    return stated


def json_text(document: dict[str, Any]) -> str:
    """JSON with a line for each input, layer and connection."""
    entries = []
    for key, value in document.items():
        if key == "weights":
            text = "[\n" + ",\n".join(f"    {_json(part)}" for part in value) + "\n  ]"
        elif isinstance(value, dict):
            parts = (f"    {_json(name)}: {_json(part)}" for name, part in value.items())
            text = "{\n" + ",\n".join(parts) + "\n  }"
        else:
            text = _json(value)
        entries.append(f'  "{key}": {text}')
    return "{\n" + ",\n".join(entries) + "\n}\n"


def _json(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return to_json(value.tolist()).decode().replace(",", ", ")
    if isinstance(value, dict):
        return "{" + ", ".join(f'"{key}": {_json(item)}' for key, item in value.items()) + "}"
    text = json.dumps(value, ensure_ascii=False)
    return _UNPRINTABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def yaml_text(document: dict[str, Any]) -> str:
    """YAML with a line for each part, or a block where the part has many values."""
    lines = []
    for key, value in document.items():
        if key == "weights":
            lines += ["weights:", *(_yaml_part("-", _with_ranges(part)) for part in value)]
        elif isinstance(value, dict):
            lines += [f"{key}:", *(_yaml_part(f"{_yaml(n)}:", part) for n, part in value.items())]
        else:
            lines.append(f"{key}: {_yaml(value)}")
    return "\n".join(lines) + "\n"


def _with_ranges(weight: dict[str, Any]) -> dict[str, Any]:
    weight, delays = dict(weight), weight["delays"]
    if delays == [0]:
        del weight["delays"]
    elif len(delays) == 1:
        weight["delays"] = delays[0]
    elif len(delays) > 2 and len(delays) == delays[-1] - delays[0] + 1:
        weight["delays"] = range(delays[0], delays[-1] + 1)
    return weight


def _yaml_part(head: str, part: dict[str, Any]) -> str:
    entries = [f"{key}: {_yaml(value)}" for key, value in part.items()]
    if sum(len(entry) + 2 for entry in entries) < _LONGEST_LINE:
        return f"  {head} {{{', '.join(entries)}}}"
    if "values" in part:
        position = list(part).index("values")
        entries[position] = entries[position].replace("], [", "],\n      [")
    gap = " " if head == "-" else "\n    "
    return f"  {head}{gap}" + "\n    ".join(entries)


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if isinstance(value, range):
        return f"{value[0]}..{value[-1]}"
    if isinstance(value, str):
        plain = _PLAIN_TEXT.fullmatch(value) and value.lower() not in _RESERVED
        return value if plain else _json(value)
    text = _json(value)
    # Other programs read YAML 1.1, where 1e-7 is text.
    return _BARE_EXPONENT.sub(r"\1.0e", text) if "e" in text else text
