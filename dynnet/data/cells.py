"""Numbers as people write them: decimal commas, grouped thousands, and words for a gap."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import numpy as np

from dynnet.errors import DataError

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "--", "?"})
_WORDS = dict.fromkeys(MISSING, math.nan) | {"true": 1.0, "false": 0.0}
# By decimal mark: a sign, digits that may be grouped in threes, decimals and an exponent.
_SPELLINGS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{group} ']\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?"
    )
    for mark, group in [(".", ","), (",", ".")]
}
_TYPOGRAPHY = str.maketrans("−－．’\u00a0\u2009\u202f", "--.'   ")
_FIGURES = re.compile(r"\W*\d[\W\deETZ]*")


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in MISSING


def is_number(cell: str) -> bool:
    return not is_missing(cell) and any(read_number(cell, mark) is not None for mark in ".,")


def is_figure(cell: str) -> bool:
    """Whether a cell is a number, a date or a time of day, and so not a name."""
    return bool(_FIGURES.fullmatch(cell)) or is_number(cell)


def read_number(cell: str, mark: str) -> float | None:
    """A cell's value under one decimal mark: NaN for a gap, and None if it isn't a number."""
    if mark == "." or "." not in cell:
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    text = cell.translate(_TYPOGRAPHY).strip().casefold()
    text = re.sub(r"(?<=\d)d(?=[-+]\d)", "e", text)  # Fortran's exponent.
    if not _SPELLINGS[mark].fullmatch(text):
        return _WORDS.get(text)
    return float(re.sub(rf"[^-+\de{mark}]", "", text).replace(mark, "."))


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells prove: 1,5 proves a comma, and 1,500 proves nothing."""
    return set(filter(None, map(_proven_mark, cells)))


def _proven_mark(cell: str) -> str | None:
    possible = [mark for mark in ".," if read_number(cell, mark) is not None]
    return possible[0] if len(possible) == 1 else None


def read_numbers(
    cells: Sequence[str], mark: str | None, usual_mark: str, place: Callable[[int], str]
) -> np.ndarray:
    """A column as floats.

    Its decimal mark is the one that its cells prove, or else the file's `mark`. If neither is
    known, numbers may have only the `usual_mark` of the file's format.
    """
    joined = "".join(cells)
    if "," not in joined and ("." not in joined or (mark or usual_mark) == "."):
        mark = "."
        with suppress(ValueError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
    else:
        mark = next(filter(None, map(_proven_mark, cells)), mark)
    if mark is None:
        _refuse_mark("." if usual_mark == "," else ",", cells, place)
        mark = usual_mark

    values = [read_number(cell, mark) for cell in cells]
    if None in values:
        row = values.index(None)
        cell = cells[row].strip()
        fault = "has another decimal mark than the rest" if is_number(cell) else "is not a number"
        raise DataError(
            f"{place(row)}: {cell[:60]!r} {fault}. Write a plain number such as -12.5, or leave "
            "the cell empty if nothing was measured."
        )
    return np.array(values, dtype=np.float64)


def _refuse_mark(mark: str, cells: Sequence[str], place: Callable[[int], str]) -> None:
    for row, cell in enumerate(cells):
        if mark in cell and is_number(cell):
            raise DataError(
                f"{place(row)}: the {'comma' if mark == ',' else 'point'} in {cell!r} may mark "
                "decimals or thousands. Say which is the decimal mark: --decimal , or --decimal ."
            )
