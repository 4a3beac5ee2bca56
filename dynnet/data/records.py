"""Records from arrays, lists, dicts and frames, checked and laid end to end."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from dynnet.data.columns import Channels, match_columns
from dynnet.errors import DataError, suggestion

__all__ = ["FLOAT", "Channels", "Records", "all_true", "as_pair", "as_records", "is_finite"]

FLOAT = np.dtype(np.float64)


@dataclass(slots=True)
class Records:
    """One or more records as one array, with what it takes to answer in the user's own form.

    `values` is C-contiguous float64, (rows, channels), and may be the user's own array: never
    write to it. `spans` holds each record's start and stop.
    """

    values: np.ndarray
    spans: np.ndarray
    form: Literal["one", "list", "stack"] = "one"
    originals: Sequence[Any] = ()

    def split(self, values: np.ndarray | None = None) -> list[np.ndarray]:
        """Each record's rows of `values`, which by default are the records' own."""
        values = self.values if values is None else values
        return [values[start:stop] for start, stop in self.spans.tolist()]

    def like(self, values: np.ndarray, columns: Sequence[str]) -> Any:
        """A (rows, k) result in the form that the records were given in."""
        if self.form == "one":
            return _framed(values, columns, self.originals[0]) if self.originals else values
        if self.form == "stack":
            return values.reshape(*self.originals[0].shape[:2], *values.shape[1:])
        pairs = zip(self.split(values), self.originals, strict=True)
        return [_framed(part, columns, original) for part, original in pairs]

    def place(self, row: int) -> str:
        """Where a row of `values` is in the user's data. Records and rows count from 0."""
        record = min(int(np.searchsorted(self.spans[:, 1], row, side="right")), len(self.spans) - 1)
        row -= int(self.spans[record, 0])
        original = self.originals[record] if record < len(self.originals) else None
        place = f"row {row}" if self.form == "one" else f"record {record}, row {row}"
        index = _index_of(original)
        if index is not None and row < len(index) and str(index[row]) != str(row):
            place += f" (index {index[row]})"
        return place


def as_records(data: Any, channels: Channels, role: str, *, allow_missing: bool = False) -> Records:
    """Check one record or several against `channels`. `role` names the data in errors."""
    if type(data) is np.ndarray and data.ndim != 3:
        values = _record(data, channels, role)
        records = Records(values, _even_spans(1, len(values)))
    elif data is None:
        raise DataError(f"{role} is None, but the network needs {_listed(channels)}.")
    elif isinstance(data, (list, tuple)) and _holds_records(data, len(channels.columns)):
        records = _join(data, channels, role)
    elif getattr(data, "ndim", None) == 3:
        records = _unstack(_floats(data, role), channels, role)
    else:
        values = _record(data, channels, role)
        records = Records(values, _even_spans(1, len(values)), "one", (data,))

    if not is_finite(records.values):
        _refuse_gaps(records, channels, role, allow_missing)
    return records


def all_true(flags: np.ndarray) -> bool:
    """NumPy's `all` would cost as much as simulating a short record."""
    return 0 not in flags.tobytes()


def is_finite(values: np.ndarray) -> bool:
    return all_true(np.isfinite(values))


def as_pair(
    u: Any, y: Any, input_channels: Channels, output_channels: Channels
) -> tuple[Records, Records]:
    """Inputs and measured outputs, row for row. NaN in `y` means "not measured"."""
    outputs = as_records(y, output_channels, "y", allow_missing=True)
    if u is None and not input_channels.columns:
        return replace(outputs, values=np.empty((len(outputs.values), 0))), outputs
    inputs = as_records(u, input_channels, "u")
    if len(inputs.spans) != len(outputs.spans):
        raise DataError(
            f"u has {len(inputs.spans)} record(s) and y has {len(outputs.spans)}. "
            "Give one y for each u."
        )
    if not all_true(agree := inputs.spans == outputs.spans):
        record = agree[:, 1].argmin()
        where = "" if inputs.form == "one" else f"In record {record}, "
        raise DataError(
            f"{where}u has {len(inputs.split()[record])} rows and y has "
            f"{len(outputs.split()[record])}. Give them row for row, with NaN in y where it "
            "wasn't measured."
        )
    return inputs, outputs


def _holds_records(items: Sequence[Any], width: int) -> bool:
    """Whether a list holds records, and not the numbers or the rows of one."""
    if not items or _depth(items[0]) == 0:
        return False
    return not all(_depth(item) == 1 and len(item) == width for item in items)


def _depth(item: Any) -> int:
    if isinstance(item, list | tuple | range):
        return 1 + (_depth(item[0]) if item else 0)
    return getattr(item, "ndim", 2 if _has_names(item) else 0)


def _has_names(data: Any) -> bool:
    return isinstance(data, Mapping) or hasattr(type(data), "columns")


def _join(items: Sequence[Any], channels: Channels, role: str) -> Records:
    width = len(channels.columns)
    if 1 < width == len(items) and all(_depth(item) == 1 for item in items):
        raise DataError(
            f"{role} looks transposed: it is a list of {width} series. Time is the first axis, "
            "so put them side by side with numpy.column_stack."
        )
    parts = [_record(item, channels, f"{role}, record {n}") for n, item in enumerate(items)]
    return Records(np.concatenate(parts), _spans([len(part) for part in parts]), "list", items)


def _unstack(stack: np.ndarray, channels: Channels, role: str) -> Records:
    count, rows, width = stack.shape
    if count == 0:
        raise DataError(f"{role} has shape {stack.shape}, so it holds no records.")
    _record(stack[0], channels, f"each record of {role}")
    return Records(stack.reshape(count * rows, width), _even_spans(count, rows), "stack", (stack,))


@lru_cache(64)
def _even_spans(count: int, rows: int) -> np.ndarray:
    spans = _spans([rows] * count)
    spans.flags.writeable = False
    return spans


def _spans(lengths: list[int]) -> np.ndarray:
    stops = np.cumsum(lengths, dtype=np.int64)
    return np.column_stack([stops - lengths, stops])


def _record(data: Any, channels: Channels, role: str) -> np.ndarray:
    """One record as a (rows, channels) array."""
    if type(data) is not np.ndarray and _has_names(data):
        return _by_name(data, channels, role)
    values = _floats(data, role)
    width = len(channels.columns)
    if values.ndim == 2 and values.shape[1] == width:
        return values
    if values.ndim == 1 and (width == 1 or values.size == 0):
        return values.reshape(len(values), width)

    if width == 0:
        remedy = "Give None instead."
    elif values.ndim == 2 and len(values) == width:
        remedy = "It looks transposed: time is the first axis, so give its transpose."
    else:
        remedy = f"Give an array of shape (time, {width})."
    raise DataError(
        f"{role} has shape {values.shape}, but the network needs {_listed(channels)}. {remedy}"
    )


def _by_name(data: Any, channels: Channels, role: str) -> np.ndarray:
    """A frame by its column names, or a dict by its signal or column names."""
    is_dict = isinstance(data, Mapping)
    labels = list(data if is_dict else data.columns)
    columns = match_columns(channels.columns, labels, role)
    signals = match_columns(channels.sizes, labels, role) if is_dict else {}
    if not is_dict and not columns and len(labels) == len(channels.columns):
        unnamed = not any(isinstance(label, str) for label in labels)
        if unnamed or channels.anonymous:
            return _floats(data, role)

    parts = {}
    for signal, its in channels.by_signal().items():
        if signal in signals:
            parts[signal] = _record(data[labels[signals[signal]]], its, f"{role}[{signal!r}]")
            continue
        for column in its.columns:
            if column not in columns:
                raise DataError(
                    f"{role} has no column {column!r}, and the network needs {_listed(channels)}. "
                    + suggestion(column, map(str, labels))
                )
            single = Channels({column: 1}, (column,))
            parts[column] = _record(data[labels[columns[column]]], single, f"{role}[{column!r}]")
    if len({len(part) for part in parts.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(part)}" for name, part in parts.items())
        raise DataError(f"The signals of {role} must have equally many rows, but {lengths}.")
    if not parts:
        return np.empty((len(data[labels[0]] if is_dict and labels else data), 0))
    return np.hstack(list(parts.values()))


def _floats(data: Any, role: str) -> np.ndarray:
    """An aligned, C-contiguous float64 array, which is `data` itself where that is one."""
    if type(data) is np.ndarray and data.dtype is FLOAT:
        flags = data.flags
        return data if flags.c_contiguous and flags.aligned else data.copy()
    try:
        values = np.asarray(data)
        if values.dtype.kind not in "biufO":
            kind = {"c": "complex numbers", "M": "dates", "m": "durations"}
            raise TypeError(f"it holds {kind.get(values.dtype.kind, 'text')}")
        if hasattr(data, "mask") and isinstance(data, np.ma.MaskedArray):
            values = np.where(data.mask, np.nan, values)
        return np.require(values, np.float64, ["C_CONTIGUOUS", "ALIGNED"])
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(
            f"{role} isn't an array of real numbers: {str(error).rstrip('.')}. Give an array of "
            "shape (time, channels), a frame, or a list of those. dynnet.read_data reads files."
        ) from None


def _refuse_gaps(records: Records, channels: Channels, role: str, allow_missing: bool) -> None:
    faulty = np.isinf(records.values) if allow_missing else ~np.isfinite(records.values)
    if count := np.count_nonzero(faulty):
        row, column = divmod(int(faulty.argmax()), faulty.shape[1])
        value = records.values[row, column]
        others = f", the first of {count} such values" if count > 1 else ""
        remedy = (
            "Use NaN for a value that wasn't measured."
            if allow_missing
            else "Fill it in, or split the record there: dropping the row would close up time."
        )
        raise DataError(
            f"{role}, column {channels.columns[column]!r}, {records.place(row)}: the value is "
            f"{'missing (NaN)' if np.isnan(value) else value}{others}. {remedy}"
        )


def _listed(channels: Channels) -> str:
    names = [repr(column) for column in channels.columns]
    if not names:
        return "no inputs"
    shown = ", ".join(names if len(names) <= 8 else [*names[:6], "...", names[-1]])
    return f"{len(names)} column{'s' * (len(names) > 1)} ({shown})"


def _index_of(original: Any) -> Any:
    """The index of a pandas object. Whoever has one has imported pandas already."""
    if type(original) is not np.ndarray and (pandas := sys.modules.get("pandas")):
        return original.index if isinstance(original, pandas.DataFrame | pandas.Series) else None
    return None


def _framed(values: np.ndarray, columns: Sequence[str], original: Any) -> Any:
    index = _index_of(original)
    if index is None:
        return values
    return sys.modules["pandas"].DataFrame(values, index=index, columns=list(columns), copy=False)
