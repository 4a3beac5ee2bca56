"""A model's faults, and how they are worded: the place, the cause and the remedy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from reprlib import repr as brief
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dynnet.errors import ModelError, suggestion
from dynnet.model.spec import (
    BiasInit,
    BiasSpec,
    InitSpec,
    InputSpec,
    LayerSpec,
    ModelSpec,
    Part,
    WeightSpec,
)

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value in the document."""

MOST_REPORTED = 100

# The kind of part at each place, without the name or position that follows the first key.
_PARTS: dict[tuple[str | int, ...], type[Part]] = {
    (): ModelSpec,
    ("inputs",): InputSpec,
    ("layers",): LayerSpec,
    ("layers", "bias"): BiasSpec,
    ("layers", "bias", "init"): BiasInit,
    ("weights",): WeightSpec,
    ("weights", "init"): InitSpec,
}
_EXAMPLES = {
    "dynnet": "dynnet: 1",
    "inputs": "u: {size: 1}",
    "layers": "y: {size: 1}",
    "weights": "- {from: u, to: y}",
    "outputs": "outputs: [y]",
    "size": "size: 1",
    "from": "from: u",
    "to": "to: y",
    "init": "init: {scale: 0.1}",
    "bias": "bias: {values: [0.5]}",
}
_EXPECTED = {"dict_type": "a mapping", "model_type": "a mapping", "tuple_type": "a list"}


class Fault(NamedTuple):
    """One thing wrong with a document."""

    place: Place
    text: str


@dataclass(frozen=True)
class Origin:
    """The file that a document came from. Its lines are found only if there is a fault."""

    name: str = ""
    find_lines: Callable[[], Mapping[Place, int]] = dict
    faults: Sequence[Fault] = ()

    def describe(self, faults: Sequence[Fault]) -> list[str]:
        """A message for each fault, in the order of the file."""
        lines = self.find_lines()
        located = [(_line(fault.place, lines), fault) for fault in faults]
        located.sort(key=lambda pair: pair[0])
        return [self._message(line, fault) for line, fault in located]

    def error(self, faults: Sequence[Fault]) -> ModelError:
        """One error that reports all of the faults."""
        messages = self.describe(faults)
        if len(messages) > MOST_REPORTED:
            messages[MOST_REPORTED:] = [f"... and {len(messages) - MOST_REPORTED:,} more faults."]
        return ModelError("\n".join(messages))

    def _message(self, line: int, fault: Fault) -> str:
        file = f"{self.name}:{line}" if line else self.name
        return printable(": ".join(filter(None, [file, _path(fault.place), fault.text])))


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a terminal doesn't obey them."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _line(place: Place, lines: Mapping[Place, int]) -> int:
    """The line of a place, or else of the nearest that holds it. 0 if it is unknown."""
    while place and place not in lines:
        place = place[:-1]
    return lines.get(place, 0)


def _path(place: Place) -> str:
    steps = (f"[{key}]" if isinstance(key, int) else f".{key[:60]}" for key in place)
    return "".join(steps).removeprefix(".")


def field_faults(error: ValidationError) -> Iterator[Fault]:
    """pydantic's findings in this project's words."""
    details = error.errors(include_url=False)
    faults = [Fault(_place(detail), _reword(detail)) for detail in details[: 10 * MOST_REPORTED]]
    for detail, fault in zip(details, faults, strict=False):
        if detail["type"] != "missing" or not any(_misspells(other, fault) for other in faults):
            yield fault


def _misspells(fault: Fault, missing: Fault) -> bool:
    remedy = f"Did you mean {missing.place[-1]!r}?"
    return fault.place[:-1] == missing.place[:-1] and fault.text.endswith(remedy)


def _place(detail: ErrorDetails) -> Place:
    return tuple(key for key in detail["loc"] if key != "[key]")


def _reword(detail: ErrorDetails) -> str:
    place, kind, given = detail["loc"], detail["type"], detail["input"]
    context: Mapping[str, Any] = detail.get("ctx", {})
    if kind == "value_error":
        return str(context["error"])
    if kind == "missing":
        return f"this key is missing. Add it, as in '{_EXAMPLES[str(place[-1])]}'."
    if kind == "extra_forbidden":
        return f"unknown key. {_key_remedy(place)}"
    if kind in _EXPECTED:
        example = _EXAMPLES.get(str(place[-1 if len(place) > 2 else 0]))
        found = "nothing" if given is None else brief(given)
        return f"expected {_EXPECTED[kind]}, as in '{example}', but found {found}."
    if kind == "literal_error" and isinstance(given, str) and "'" in context["expected"]:
        choices = context["expected"].split("'")[1::2]
        return f"{brief(given)} is not a choice here. {suggestion(given[:100], choices)}"
    return f"{detail['msg'].removeprefix('Input ').split(', unable')[0]}, not {brief(given)}."


def _key_remedy(place: Place) -> str:
    key = str(place[-1])[:100]
    if ":" in key:
        return "Put a space after the colon."
    if key.isdigit():
        return "Put a list in brackets, as in [1, 2], and write decimals with a point."
    holder = place[:-1]
    part = _PARTS[holder[:1] + holder[2:]]
    keys = [str(field.validation_alias or name) for name, field in part.model_fields.items()]
    return suggestion(key, keys)
