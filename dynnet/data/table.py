"""A file's columns, before any is given a meaning."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dynnet.data.cells import read_numbers
from dynnet.data.columns import match_columns
from dynnet.errors import DataError, suggestion

# A unit after a name, and the apostrophe that keeps a spreadsheet from running one as a formula.
_TRIMMINGS = re.compile(r"\s*[(\[][^(\[]*[)\]]\s*$|^'(?=[-+=@])")


@dataclass
class Table:
    """Columns of numbers (arrays) or of text (any other sequence), converted only when asked for.

    `headers` holds each row of names, the likeliest first. `lines` gives each row's line in the
    file, where it has lines. `gaps` are the empty lines among them that may stand for a sample.
    """

    source: str
    columns: Sequence[Any]
    headers: list[list[str]]
    lines: Sequence[int] | None = None
    gaps: list[int] = field(default_factory=list)
    decimal: str | None = "."
    """The decimal mark, if the user or the file's numbers have told it."""
    usual_decimal: str = "."
    positional: bool = False
    """Whether the file's author gave the columns no names, so that their order is all there is."""
    spaced: bool = False
    """Whether empty rows are usual in its format, as in a workbook, where they space things out."""

    def name(self, column: int) -> str:
        names = (" ".join(header[column].split()) for header in self.headers)
        return next(filter(None, names), f"column{column + 1}")

    def names(self) -> list[str]:
        return [self.name(column) for column in range(len(self.columns))]

    def spellings(self) -> list[list[str]]:
        """Each row of names as it is written, and then without its units."""
        rows = [self.names(), *self.headers]
        return rows + [[_TRIMMINGS.sub("", name) for name in row] for row in rows]

    def match(self, names: Sequence[str]) -> dict[str, int]:
        """The position of each of these names that the table has."""
        found: dict[str, int] = {}
        for labels in self.spellings():
            absent = [name for name in names if name not in found]
            more = match_columns(absent, labels, self.source)
            taken = set(found.values())
            found |= {name: column for name, column in more.items() if column not in taken}
        return found

    def find(self, wanted: Sequence[str | int]) -> list[int]:
        """The positions of columns given by name, or by number counting from 1."""
        found: dict[str | int, int] = {}
        found.update(self.match([name for name in wanted if isinstance(name, str)]))
        for name in wanted:
            if name in found:
                continue
            if not str(name).isdecimal():
                raise self.absent(name, "Give a column's name, or its number.")
            if not 1 <= int(name) <= len(self.columns):
                raise self.absent(int(name), "Columns count from 1.")
            found[name] = int(name) - 1
        return [found[name] for name in wanted]

    def absent(self, name: str | int, remedy: str) -> DataError:
        shown = ", ".join(repr(name[:40]) for name in self.names()[:30])
        has = f"it has {shown}" if self.headers else f"it has {len(self.columns)}, without names"
        nearest = suggestion(name, self.names()) if isinstance(name, str) else ""
        remedy = f"{nearest} {remedy}" if nearest.endswith("?") else remedy
        return DataError(f"{self.source}: there is no column {name!r}; {has}. {remedy}")

    def numbers(self, column: int) -> np.ndarray:
        cells = self.columns[column]
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64, copy=False)
        place = partial(self.place, column=column)
        return read_numbers(cells, self.decimal, self.usual_decimal, place)

    def text(self, row: int, column: int) -> str:
        return str(self.columns[column][row]).strip()

    def place(self, row: int, column: int) -> str:
        line = f", row {row + 1}" if self.lines is None else f":{self.lines[row]}"
        return f"{self.source}{line}, column {self.name(column)!r}"
