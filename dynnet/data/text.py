"""Tables in text files: CSV, TSV and columns between spaces.

DuckDB parses large files, but its sniffer isn't asked for the layout. It splits rows such as
1,5;2,5 at their commas, and where rows get wider part of the way down, it silently drops all the
samples above as a title.
"""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from pathlib import Path

from dynnet.data.bulk import read_regular
from dynnet.data.cells import is_number
from dynnet.data.grid import HEAD_ROWS, INNER_ROWS, Row, filled_width, find_layout, tabulate
from dynnet.data.table import Table
from dynnet.errors import DataError

LARGE_BYTES = 2_000_000
"""From about this size on, DuckDB makes up for the time that it takes to start."""

_LONGEST_LINE = 100_000  # The csv module refuses a cell that is much longer.
_LETTER = re.compile(r"[^\W\deE]")  # An e may be an exponent's.
# A mark that doesn't occur: a lone column isn't split at all, since its name may have spaces.
_ONE_COLUMN = "\x1f"
_DECIMAL_COMMAS = re.compile(r"\s*([-+]?\d+(,\d+)?([eE][-+]?\d+)?(\s+|$))+")
# A cell between spaces keeps a unit after it, and a comment's mark before it.
_SPACED_CELL = re.compile(r'"([^"]*)"|((?:^[#%]+\s+)?\S+(?:\s[(\[][^\s\d]\S*(?<=[)\]]))?)')
_DATE = re.compile(r"\s*\d+([-/:]\w+|\.\d+\.)[-+/:.\dTZ ]*")


def read_text(path: Path, decimal: str | None) -> Table:
    source, raw = str(path), path.read_bytes()
    if b"\0" in raw[:4]:
        raise DataError(f"{source}: this isn't UTF-8 text; it may be UTF-16. Save it as UTF-8 CSV.")
    head = list(islice(_lines(raw), HEAD_ROWS))
    delimiter = _find_delimiter(head)
    rows, lines = _split(head, delimiter, source)
    layout = find_layout(rows, lines, source)
    usual_decimal = "," if delimiter == ";" else "."
    layout = replace(layout, decimal=decimal or layout.decimal, usual_decimal=usual_decimal)

    if len(raw) >= LARGE_BYTES and path.is_file():  # A pipe can't be read a second time.
        body = range(lines[layout.start], _last_line(raw) + 1)
        if columns := read_regular(path, body, delimiter, layout, rows[layout.start : -1]):
            return layout.table(source, columns, body, [])
    if len(head) == HEAD_ROWS:
        rows, lines = _split(_lines(raw), delimiter, source)
    return tabulate(rows, lines, layout, source)


def _lines(raw: bytes) -> Iterable[str]:
    return io.TextIOWrapper(io.BytesIO(raw), encoding="utf-8-sig", errors="backslashreplace")


def _last_line(raw: bytes) -> int:
    """The number of the last line that isn't blank."""
    tail = raw[-1000:]  # Stripping the whole file would copy it.
    return raw.count(b"\n") - tail.count(b"\n") + tail.rstrip().count(b"\n") + 1


def _find_delimiter(head: list[str]) -> str | None:
    """The mark that sets the most numbers apart. None stands for white space."""
    with_digits = [line[:_LONGEST_LINE] for line in head if re.search(r"\d", line)]
    inner = with_digits[(len(with_digits) - 1) // 2 :][-INNER_ROWS:]
    spaces = _ONE_COLUMN if all(len(line.split()) == 1 for line in inner) else None
    if _commas_are_decimal(inner, head):
        return spaces

    split = {mark: [next(csv.reader([line], delimiter=mark)) for line in inner] for mark in "\t;|,"}
    numbers = {
        mark: sum(_stands_alone(cell) for row in rows if len(row) > 1 for cell in row)
        for mark, rows in split.items()
    }
    best = max(numbers, key=numbers.__getitem__)
    only_stray_marks = numbers[best] <= len(inner) / 4
    if only_stray_marks or (best == "\t" and _only_aligned(split[best])):
        return spaces
    return best


def _commas_are_decimal(inner: list[str], head: list[str]) -> bool:
    """Rows such as "1,5 2,5" hold decimal commas, as does "1,5" below a name that has no comma."""
    if not inner or "\t" in inner[0] or not all(map(_DECIMAL_COMMAS.fullmatch, inner)):
        return False
    titles = [line for line in head[: head.index(inner[0])] if _LETTER.search(line)]
    return " " in inner[0].strip() or (bool(titles) and "," not in titles[-1])


def _stands_alone(cell: str) -> bool:
    """Whether a cell is one whole number or date."""
    return (is_number(cell) and not cell.endswith(",")) or bool(_DATE.fullmatch(cell))


def _only_aligned(rows: list[Row]) -> bool:
    """Whether runs of tabs line the cells up, and don't stand for empty ones."""
    ragged = len(set(map(len, rows))) > 1 and len(set(map(filled_width, rows))) > 1
    filled_cells = {len(row) - row.count("") for row in rows}
    return ragged and len(filled_cells) == 1


def _split(text: Iterable[str], delimiter: str | None, source: str) -> tuple[list[Row], list[int]]:
    """Rows of cells, and the line that each starts on."""
    if delimiter is None:
        rows = [_split_at_spaces(line) for line in text]
        return rows, list(range(1, len(rows) + 1))
    if delimiter == _ONE_COLUMN:  # An empty cell in quotes is a missing value, not a blank line.
        text = ("NaN" if line.strip() == '""' else line for line in text)
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    swallowed_sample = re.compile(rf"\n.*(\d[{delimiter}]|[{delimiter}]\W?\d)")
    rows, lines, line = [], [], 1
    try:
        for row in reader:
            if reader.line_num > line and any(map(swallowed_sample.search, row)):
                raise csv.Error("it runs on into the next rows")
            rows.append(row)
            lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise DataError(
            f"{source}:{line}: a cell can't be read: {error}. Close its quotation mark."
        ) from None
    return rows, lines


def _split_at_spaces(line: str) -> Row:
    if re.search(r'["#%(\[]', line):
        # An empty cell is written "" or NaN here, since spaces alone can't show one.
        return [quoted or bare or "NaN" for quoted, bare in _SPACED_CELL.findall(line)]
    return line.split()
