"""Reads YAML 1.2 into plain values, with the line of each, and within the limits.

ruamel.yaml does the parsing. The values are built here from its events, so that names stay text
and a file that is too deep or too heavily aliased is refused before it is expanded.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import YAMLError

from dynnet.model import limits
from dynnet.model.faults import Fault, Place

_NAME_KEYS = {"name", "description", "from", "to", "outputs", "columns"}
_CONSTANTS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}
_INTEGER = re.compile(r"[-+]?[0-9]{1,300}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_NON_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_CORE_TAGS = {f"tag:yaml.org,2002:{tag}" for tag in ("str", "int", "float", "bool", "seq", "map")}
_LONG_NUMBER_LIST = re.compile(
    r'(?:values|entries|bias|initial|delays)"?:\s+(\[[-+0-9eE.,\[\]\s]{200,})'
)
_LIFTED = "!numbers"


class YamlFault(ValueError):
    """Text that can't be read as YAML."""

    def __init__(self, line: int, text: str) -> None:
        super().__init__(text)
        self.line = line


class YamlReader:
    """The `document` in a text, the `lines` of its places, and its repeated keys as `faults`."""

    def __init__(self, text: str, most_characters: int = limits.YAML_CHARACTERS) -> None:
        self._most_characters = most_characters
        shortened, self._lifted = _lift_number_lists(text)
        self._read(shortened)
        if self._lifted:  # What looked like a list was part of a comment or a string.
            self._lifted = {}
            self._read(text)

    def _read(self, text: str) -> None:
        if len(text) > self._most_characters:
            raise YamlFault(
                0,
                f"the text is over the limit of {self._most_characters:,} characters for YAML. "
                "Keep a large model as .json or .npz.",
            )
        self.document: Any = None
        self.lines: dict[Place, int] = {}
        self.faults: list[Fault] = []
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._items = self._aliased_items = 0
        self._events: Iterator[Any] = _parse(text)
        for event in self._events:
            if isinstance(event, events.NodeEvent):
                if self.document is None:
                    self.lines[()] = _line(event)
                    self.document = self._value(event, ())
                elif getattr(event, "value", True):
                    raise YamlFault(_line(event), "a second document begins here. Keep one.")

    def _value(self, event: Any, place: Place) -> Any:
        if len(place) > limits.NESTING:
            raise YamlFault(_line(event), f"the nesting is over the limit of {limits.NESTING}.")
        if isinstance(event, events.AliasEvent):
            return self._alias(event)
        if event.tag is not None and event.tag not in _CORE_TAGS and event.tag != _LIFTED:
            raise YamlFault(_line(event), f"the tag {event.tag!r} is not allowed. Remove it.")
        items_before = self._items
        self._items += 1
        if isinstance(event, events.ScalarEvent):
            value = self._scalar(event, place)
        elif isinstance(event, events.SequenceStartEvent):
            value = self._sequence(place)
        else:
            value = self._mapping(place)
        if event.anchor:
            self._anchors[event.anchor] = value, self._items - items_before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise YamlFault(_line(event), f"*{event.anchor} refers to no complete anchor above.")
        value, items = self._anchors[event.anchor]
        self._items += items
        self._aliased_items += items
        if self._aliased_items > limits.ALIASED_ITEMS:
            text = f"the aliases expand to over the limit of {limits.ALIASED_ITEMS:,} items."
            raise YamlFault(_line(event), text)
        return value

    def _scalar(self, event: Any, place: Place) -> Any:
        text = event.value
        self._items += len(text) // limits.ITEM_CHARACTERS
        if event.tag == _LIFTED and text in self._lifted:
            numbers, items = self._lifted.pop(text)
            self._items += items
            return numbers
        key = next((key for key in reversed(place) if isinstance(key, str)), None)
        if (event.tag is None and event.style) or str(event.tag).endswith(":str"):
            return text
        if key in _NAME_KEYS and text not in ("", "~", "null"):
            return text
        return _resolve(text)

    def _sequence(self, place: Place) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), events.SequenceEndEvent):
            if len(place) == 1:
                self.lines[*place, len(items)] = _line(event)
            items.append(self._value(event, (*place, len(items))))
        return items

    def _mapping(self, place: Place) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := next(self._events), events.MappingEndEvent):
            if not isinstance(event, events.ScalarEvent):
                raise YamlFault(_line(event), "a key must be a name. Check the brackets here.")
            key = event.value
            self._items += len(key) // limits.ITEM_CHARACTERS
            if key in mapping:
                text = f"this key is on line {self.lines[*place, key]} too. Keep one of them."
                self.faults.append(Fault((*place, key), text))
            self.lines[*place, key] = _line(event)
            value = self._value(next(self._events), (*place, key))
            bases = value if isinstance(value, list) else [value]
            if key == "<<" and not event.style and all(isinstance(base, dict) for base in bases):
                for base in reversed(bases):
                    merged |= base
            else:
                mapping[key] = value
        return merged | mapping


def is_too_long(text: str) -> bool:
    """Whether the reader would refuse a text for its length."""
    limit = limits.YAML_CHARACTERS
    return len(text) > limit and len(_lift_number_lists(text)[0]) > limit


def _parse(text: str) -> Iterator[Any]:
    try:
        yield from YAML(typ="safe", pure=True).parse(text)
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        # ruamel.yaml raises the last three for an unknown %YAML version and for bad escapes.
        mark = getattr(error, "problem_mark", None)
        line = mark.line + 1 if mark else text.count("\n", 0, getattr(error, "position", 0)) + 1
        cause = getattr(error, "problem", None) or str(error).split("\n")[0]
        if (start := getattr(error, "context_mark", None)) and start.line + 1 < line:
            cause += f", in what begins on line {start.line + 1}"
        remedy = "Use spaces, not tabs." if r"'\t'" in cause else "Check brackets and indentation."
        if "\xa0" in text:
            remedy += " The file holds no-break spaces, which YAML doesn't read as spaces."
        raise YamlFault(line, f"this is not valid YAML: {cause}. {remedy}") from None


def _line(event: Any) -> int:
    return event.start_mark.line + 1


def _resolve(text: str) -> Any:
    """A plain scalar's value. Unlike in YAML 1.1, 1e-3 is a number, and 1:3 and no are text."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text)
    return float(text.replace(".", "")) if _NON_FINITE.fullmatch(text) else text


def _lift_number_lists(text: str) -> tuple[str, dict[str, tuple[Any, int]]]:
    """Replace each long list of numbers by a reference: `json` reads them 200 times faster."""
    lifted: dict[str, tuple[Any, int]] = {}

    def lift(match: re.Match[str]) -> str:
        with suppress(ValueError, RecursionError):
            numbers, end = json.JSONDecoder().raw_decode(match[1])
            reference = f"list{len(lifted)}"
            lifted[reference] = numbers, match[1].count(",", 0, end)
            key = text[match.start() : match.start(1)]
            line_ends = "\n" * match[1].count("\n", 0, end)
            return f"{key}{_LIFTED} {reference}{line_ends}{match[1][end:]}"
        return match[0]

    return _LONG_NUMBER_LIST.sub(lift, text), lifted
