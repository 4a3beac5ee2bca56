"""Writing results as CSV, with every digit, and with users' names kept as text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_json

from dynnet.data.cells import is_number
from dynnet.model.faults import printable

_CHUNK_CELLS = 200_000

Block = tuple[Sequence[Sequence[Any]], np.ndarray]
"""One record's rows: its columns of labels, such as time stamps, and then its values."""


def csv_chunks(header: Sequence[str], blocks: Iterable[Block]) -> Iterator[str]:
    """A CSV file's text, a piece at a time. Each number reads back to the same float."""
    yield ",".join(map(_cell, header)) + "\n"
    for labels, values in blocks:
        size = max(1, _CHUNK_CELLS // len(header))
        for start in range(0, len(values), size):
            rows = slice(start, start + size)
            columns = [_labels(column[rows]) for column in labels]
            columns += [_numbers(column.tolist()) for column in values[rows].T]
            yield "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"


def _numbers(numbers: Sequence[float]) -> list[str]:
    # JSON's numbers are the shortest that round-trip, as repr's are, and come far faster.
    return to_json(numbers).decode()[1:-1].split(",")


def _labels(labels: Sequence[Any]) -> list[str]:
    if not isinstance(labels[0], str):
        return [number.removesuffix(".0") for number in _numbers(labels)]
    # One match over the whole column shows that no label needs quoting, as is usual.
    if re.fullmatch(r"(\0\w[\w .:/+-]*)*+", "\0" + "\0".join(labels)):
        return list(labels)
    return list(map(_cell, labels))


def _cell(text: str) -> str:
    text = printable(text)
    if text.lstrip().startswith(("=", "+", "-", "@")) and not is_number(text):
        text = f"'{text}"  # A spreadsheet would run it as a formula.
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;]', text) else text
