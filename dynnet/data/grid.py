"""Finding the table in rows of cells, below its title and between its blank rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Any

from dynnet.data.cells import decimal_marks, is_figure, is_missing, is_number
from dynnet.data.table import Table
from dynnet.errors import DataError

HEAD_ROWS = 1000
"""The table must start within this many rows."""
INNER_ROWS = 50
"""Its shape is learnt from this many rows, well below any title."""

_MOST_HEADER_ROWS = 4
_MOST_TITLE_ROWS_OF_FIGURES = 2  # Such as a date and a time of day.

Row = list[str]
_COMMENT = re.compile(r"\s*(#|%|//)")
_SUMMARY = re.compile(r"\s*((grand |sub)?totals?|sum|summe|mean|average)\W*", re.IGNORECASE)
# A cell that starts as a number does, and holds neither a word nor a unit such as 1/s.
_GARBLED = re.compile(r"(?!.*[^\W\d]{3})[-+]?\d[^/]*")
_NUMBER_IN_TEXT = re.compile(r"([a-z]+\.? |\W)?-?\d+[.,]\d+ ?\w{0,3}")  # "ca. 1.5", or "1.5 V".
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


@dataclass(frozen=True)
class Layout:
    """Where a table starts, what its columns are called, and which of them hold figures."""

    start: int
    width: int
    headers: list[Row]
    figures: list[int]
    decimal: str | None
    usual_decimal: str = "."

    def table(
        self, source: str, columns: Sequence[Any], lines: Sequence[int], gaps: list[int]
    ) -> Table:
        return Table(
            source,
            columns,
            self.headers,
            lines,
            gaps,
            self.decimal,
            self.usual_decimal,
            positional=not self.headers,
        )


def find_layout(rows: Sequence[Row], lines: Sequence[int], source: str) -> Layout:
    """Learn the table's shape from well inside it, then look upward for its names."""
    rows = rows[:HEAD_ROWS]
    inner = _inner_rows(rows)
    if not inner:
        raise DataError(
            f"{source}: there are no rows of numbers. A data file has a row of column names, and "
            "then one row for each sample."
        )
    counts = Counter(n for row in inner for n, cell in enumerate(row) if is_figure(cell))
    figures = sorted(n for n, count in counts.items() if 2 * count > max(counts.values()))
    marks = decimal_marks(cell for row in inner for cell in _at(figures, row))
    decimal = marks.pop() if len(marks) == 1 else None

    samples = list(islice((n for n, row in enumerate(rows) if _is_sample(row, figures)), 4))
    samples = samples or [rows.index(inner[0])]
    above = _header_rows(rows, samples, figures)
    if not above:
        damaged = (n for n in range(samples[0]) if _is_damaged_sample(rows[n], figures))
        start = next(damaged, samples[0])
        _refuse_earlier_table(rows[:start], lines, source)
        _refuse_column_numbers(rows[start], inner, source)
        return Layout(start, max(map(filled_width, inner)), [], figures, decimal)

    _refuse_earlier_table(rows[: above[-1]], lines, source)
    headers = [_names(rows[n]) for n in reversed(above[-_MOST_HEADER_ROWS:])]
    width = max(map(len, headers))
    headers = [header + [""] * (width - len(header)) for header in headers]
    headers.sort(key=_count_names, reverse=True)
    return Layout(above[-1] + 1, width, headers, figures, decimal)


def has_figures(rows: Sequence[Row]) -> bool:
    return bool(_inner_rows(rows[:HEAD_ROWS]))


def _inner_rows(rows: Sequence[Row]) -> list[Row]:
    """Some rows with figures in them, from far enough down to be past any title."""
    inner: list[Row] = []
    for row in reversed(rows):
        if any(map(is_figure, row)) and not _is_comment(row):
            inner.append(row)
        elif len(inner) > 1 and any(map(str.strip, row)):
            break
        if len(inner) == INNER_ROWS:
            break
    return inner


def _header_rows(rows: Sequence[Row], samples: list[int], figures: list[int]) -> list[int]:
    """The rows of names above the first few `samples`."""
    above = [n for n in range(samples[0]) if _is_header(rows[n], figures)]
    while len(above) > 1:
        right_below_names = above[-1] == above[-2] + 1
        if not _is_garbled(_at(figures, rows[above[-1]]), right_below_names):
            break
        above.pop()
    if above:
        # A remark between the names and the samples is no header, but a header may be a comment.
        return [n for n in above if not _is_comment(rows[n])] or above
    # Some names may be numbers, and a line of the title may be nothing but a date or numbers.
    for n in range(max(0, samples[0] - 1), samples[-1]):
        names = {cell for cell in _at(figures, rows[n]) if not _is_value(cell)}
        if len(names) > 1 and (n + 1 in samples) and not any(map(_is_faulty_number, names)):
            return [n]
    return []


def _is_garbled(cells: list[str], right_below_names: bool) -> bool:
    """Whether a row of text below the names is a damaged sample, and not a row of units."""
    if right_below_names and len(cells) == 1 and any(map(is_number, cells[0].split())):
        return True
    return any(map(_GARBLED.fullmatch, cells))


def _is_sample(row: Row, figures: list[int]) -> bool:
    cells = _at(figures, row)
    whole = len(cells) == len(figures) and not _is_comment(row)
    return whole and any(map(is_figure, cells)) and all(map(_is_value, cells))


def _is_header(row: Row, figures: list[int]) -> bool:
    cells = _at(figures, row)
    dashes_for_units = set(cells) - {""} == {"-"}
    named = dashes_for_units or not all(map(_is_value, cells))
    spans_table = len(row) > min(1, figures[-1])
    return named and spans_table and not any(map(_is_faulty_number, cells))


def _at(columns: list[int], row: Row) -> list[str]:
    return [row[n].strip() for n in columns if n < len(row)]


def tabulate(rows: Sequence[Row], lines: Sequence[int], layout: Layout, source: str) -> Table:
    """The columns below the header. `lines` gives each row's line in the file."""
    body, kept, gaps = [], [], []
    for row, line in zip(rows[layout.start :], lines[layout.start :], strict=True):
        # Nearly every row passes this one quick test.
        if len(row) != layout.width or row[0].lstrip()[:1] in "#%/":
            if not any(map(str.strip, row)):
                if len(row) > 1 or layout.width == 1:
                    gaps.append(line)
                continue
            if _is_comment(row) and not any(map(is_figure, [*row[1:], *_names(row[:1])])):
                continue
            _check_width(row, layout, f"{source}:{line}")
        body.append(row)
        kept.append(line)

    if body and is_total(body[-1], body[0]):
        raise DataError(f"{source}:{kept[-1]}: this row is a total, not a sample. Delete it.")
    if len(kept) > 2 and gaps[: len(kept)] == [line - 1 for line in kept]:
        gaps = []  # The file is double-spaced.
    columns = list(zip_longest(*body, fillvalue=""))[: layout.width]
    columns += [("",) * len(body)] * (layout.width - len(columns))
    return layout.table(source, columns, kept, gaps)


def is_total(row: Row, first_row: Row) -> bool:
    """Whether a row is labelled as a total. A label that the first sample has too is a setting."""
    return any(_SUMMARY.fullmatch(cell) and cell not in first_row for cell in row)


def _check_width(row: Row, layout: Layout, place: str) -> None:
    """A row may leave out a remark at its end, but not a figure: the rest may have shifted."""
    if len(row) <= layout.figures[-1] or filled_width(row) > layout.width:
        raise DataError(
            f"{place}: this row has {filled_width(row)} cell(s), but the table has {layout.width} "
            f"column(s); it starts with {row[0][:40]!r}. Give each row one cell for each column "
            "name, or delete it if it isn't a sample."
        )


def _refuse_earlier_table(title: Sequence[Row], lines: Sequence[int], source: str) -> None:
    """The samples of a table with other columns must not be passed over as part of a title."""
    run: list[int] = []
    for row, line in zip(title, lines, strict=False):
        cells = [cell for cell in row if cell.strip()]
        if cells:
            run = [*run, line] if is_figure(cells[0]) and not _is_comment(row) else []
        if len(run) > _MOST_TITLE_ROWS_OF_FIGURES:
            raise DataError(
                f"{source}:{run[0]}: samples start here, but a table with other columns follows "
                f"by line {lines[len(title)]}. Keep one table, and delete the other."
            )


def _refuse_column_numbers(row: Row, inner: list[Row], source: str) -> None:
    """pandas heads unnamed columns with 0, 1, 2, ..., which could as well be a sample."""
    cells = [cell.strip() for cell in row if cell.strip()]
    if len(cells) > 1 and cells == [str(n) for n in range(len(cells))] and decimal_marks(inner[0]):
        raise DataError(
            f"{source}: the first row, {', '.join(cells[:5])}, may be column numbers or a sample. "
            "Start the file with a row of column names."
        )


def _is_value(cell: str) -> bool:
    return is_missing(cell) or is_figure(cell)


def _is_faulty_number(cell: str) -> bool:
    """Whether a cell is a number, or what is left of one, rather than a name."""
    return bool(
        is_number(cell) or _SPREADSHEET_ERROR.fullmatch(cell) or _NUMBER_IN_TEXT.fullmatch(cell)
    )


def _is_damaged_sample(row: Row, figures: list[int]) -> bool:
    """Whether a row above the first whole sample is one too, and so must not be passed over."""
    cells = _at(figures, row)
    has_value = any(cell and (_is_value(cell) or _is_faulty_number(cell)) for cell in cells)
    return has_value and not _is_comment(row)


def _is_comment(row: Row) -> bool:
    if not row or not _COMMENT.match(row[0]):
        return False
    is_numbered = re.match(r"#\d", row[0])
    return not is_numbered and not _SPREADSHEET_ERROR.fullmatch(row[0].strip())


def _names(row: Row) -> Row:
    return [re.sub(r"^(#+|%+|//)\s*(?=\S)", "", row[0].strip()), *row[1 : filled_width(row)]]


def _count_names(header: Row) -> int:
    """How many different names a row has. Units come in brackets, repeat, or are dashes."""
    return len({name.strip() for name in header if re.match(r"\s*\w", name)})


def filled_width(row: Row) -> int:
    return max((n + 1 for n, cell in enumerate(row) if cell.strip()), default=0)
