"""The types of a model's fields: which forms a user may write, and what each is held as."""

import re
from collections import Counter
from collections.abc import Sequence
from numbers import Integral, Real
from reprlib import repr as brief
from typing import Annotated, Any

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
)

from dynnet.model import limits

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_DELAY_RANGE = re.compile(r"\s*(-?\d{1,18})\s*\.\.\s*(-?\d{1,18})\s*")
_WHOLE_NUMBER = re.compile(r"\s*-?[0-9]{1,18}(\.0)?\s*")
_FOREIGN_RANGE = re.compile(r"\s*(\d+)\s*(?::|-|\.\.\.)\s*(\d+)\s*")
_NUMBER_OR_ROW = (Real, list, tuple, np.ndarray)


def _as_name(value: Any) -> str:
    """A name as text, so that a layer may be called 1."""
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise ValueError(f"expected a name, not {brief(value)}.")
    name = str(value)
    if not name.strip() or len(name) > limits.NAME_LENGTH:
        raise ValueError(f"a name needs 1 to {limits.NAME_LENGTH} characters.")
    if _CONTROL_CHARACTER.search(name):
        raise ValueError(f"the name {brief(name)} holds a control character. Remove it.")
    return name


def _as_names(value: Any) -> tuple[str, ...]:
    names = tuple(map(_as_name, value if isinstance(value, list | tuple) else [value]))
    if not names:
        raise ValueError("the list is empty. Give at least one name.")
    if repeated := _repeated(names):
        raise ValueError(f"{repeated[0]!r} is listed twice. List it once.")
    return names


def _repeated(items: Sequence[Any]) -> list[Any]:
    if len(set(items)) == len(items):
        return []
    return [item for item, count in Counter(items).items() if count > 1]


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        raise ValueError(f"expected a number, not {str(value).lower()}.")
    return value


def _as_array(value: Any) -> np.ndarray:
    is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "iuf"
    array = np.array(value, np.float64, order="C") if is_numeric else _from_lists(value)
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0]
        where = f" at index {index.tolist()}" if array.ndim else ""
        raise ValueError(f"{array[tuple(index)]}{where} is not finite. Give a finite number.")
    array.flags.writeable = False
    return array


def _from_lists(value: Any) -> np.ndarray:
    # Left to choose a type, NumPy reads true as 1, and pads every item to the longest text.
    try:
        items = np.array(value, object, order="C")
        kinds = set(map(type, items.ravel()))
        wrong = {kind for kind in kinds if kind is bool or not issubclass(kind, _NUMBER_OR_ROW)}
        if not wrong:
            return items.astype(np.float64)
    except ValueError:
        raise ValueError("the rows differ in length. Give every row the same length.") from None
    except OverflowError:
        raise ValueError("a whole number is too large for a float. Give a smaller one.") from None
    found = next(item for item in items.ravel() if type(item) in wrong)
    raise ValueError(f"expected numbers separated by commas, but found {brief(found)}.")


def _as_text(text: str) -> str:
    """JSON escapes an emoji as two halves, which YAML leaves apart and UTF-8 can't hold."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _as_entries(value: Any) -> np.ndarray:
    array = _as_array(value)
    if array.size == 0:
        array = array.reshape(0, 3)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise ValueError("expected rows of [position in delays, to, from], or of [to, from].")
    if ((array < 0) | (array > limits.SIZE) | (array % 1 != 0)).any():
        raise ValueError("entries are whole numbers that count channels from 0.")
    return array.astype(np.int64)


def _as_initial(value: Any) -> float | tuple[float, ...]:
    array = _as_array(value)
    if array.ndim > 1:
        raise ValueError("expected a number, or a list with one number for each channel.")
    return tuple(array.tolist()) if array.ndim else float(array)


def _as_delays(value: Any, info: ValidationInfo) -> tuple[int, ...]:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, set | frozenset):
        value = sorted(value)
    items = value if isinstance(value, list | tuple) else [value]
    delays: list[int] = []
    for span in map(_as_span, items):
        _count_taps(len(span), info.context)
        delays += span
    if not delays:
        raise ValueError("there are no delays. Give at least one, or remove the connection.")
    if repeated := _repeated(delays):
        raise ValueError(f"delay {repeated[0]} is repeated. List each delay once.")
    return tuple(delays)


def _as_span(item: Any) -> range:
    if isinstance(item, range):
        span = item
    elif isinstance(item, str) and (ends := _DELAY_RANGE.fullmatch(item)):
        span = range(int(ends[1]), int(ends[2]) + 1)
        if not span:
            raise ValueError(f"the range {item!r} runs backwards. Write {ends[2]}..{ends[1]}.")
    elif isinstance(item, str) and (ends := _FOREIGN_RANGE.fullmatch(item)):
        raise ValueError(f"{brief(item)} is not a range here. Write {ends[1]}..{ends[2]}.")
    elif _WHOLE_NUMBER.fullmatch(text := str(item)):
        span = range(int(float(text)), int(float(text)) + 1)
    else:
        raise ValueError(
            f"{brief(item)} is not a delay. "
            "Write a whole number, a list such as [1, 2], or a range such as 1..4."
        )
    for delay in (*span[:1], *span[-1:]):
        if delay < 0:
            raise ValueError(f"delay {delay} is negative. A delay counts steps back: 0, 1, 2, ...")
        if delay > limits.DELAY:
            raise ValueError(f"delay {brief(delay)} is over the limit of {limits.DELAY:,}.")
    return span


def _count_taps(count: int, tally: Counter[str] | None) -> None:
    # A few characters of range stand for many taps, so they are counted before they are expanded.
    if tally is not None:
        tally["taps"] += count
        if tally["taps"] > limits.TAPS:
            raise ValueError(f"the model is over the limit of {limits.TAPS:,} taps. Use fewer.")


def _one_or_list(item: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [item, {"type": "array", "items": item, "minItems": 1}]})


_NAME = {"type": ["string", "integer"]}
_INDEX = {"type": "integer", "minimum": 0}
_SPAN = {"anyOf": [_INDEX, {"type": "string", "pattern": r"^\s*\d+\s*\.\.\s*\d+\s*$"}]}
_ENTRY = {"type": "array", "items": _INDEX, "minItems": 2, "maxItems": 3}
_NUMERIC = BeforeValidator(_not_a_flag)

Name = Annotated[str, PlainValidator(_as_name), WithJsonSchema(_NAME)]
Names = Annotated[tuple[str, ...], PlainValidator(_as_names), _one_or_list(_NAME)]
Text = Annotated[str, AfterValidator(_as_text)]
Size = Annotated[int, Field(ge=1, le=limits.SIZE), _NUMERIC]
Number = Annotated[float, Field(allow_inf_nan=False), _NUMERIC]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMERIC]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), _NUMERIC]
Fraction = Annotated[float, Field(gt=0, le=1, allow_inf_nan=False), _NUMERIC]
Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False), _NUMERIC]
Delays = Annotated[tuple[int, ...], PlainValidator(_as_delays), _one_or_list(_SPAN)]
Initial = Annotated[
    float | tuple[float, ...], PlainValidator(_as_initial), _one_or_list({"type": "number"})
]
Values = Annotated[
    np.ndarray, PlainValidator(_as_array), WithJsonSchema({"type": ["number", "array"]})
]
Entries = Annotated[
    np.ndarray, PlainValidator(_as_entries), WithJsonSchema({"type": "array", "items": _ENTRY})
]
