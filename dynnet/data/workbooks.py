"""Tables in workbooks, and which sheet holds the one that is wanted."""

import datetime
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from dynnet.data.grid import Layout, Row, find_layout, has_figures, tabulate
from dynnet.data.table import Table
from dynnet.errors import DataError


@dataclass(frozen=True)
class _Sheet:
    source: str
    rows: list[Row]
    lines: range

    @cached_property
    def layout(self) -> Layout:
        return find_layout(self.rows, self.lines, self.source)

    def has_columns(self, names: Collection[str]) -> bool:
        try:
            layout = self.layout
        except DataError as fault:
            raise DataError(f"{fault} Or choose another sheet with --sheet.") from None
        heading = layout.table(self.source, [()] * layout.width, [], [])
        return len(heading.match(list(names))) == len(names)


def read_workbook(
    path: Path, wanted: Collection[str], sheet: str | None, decimal: str | None
) -> Table:
    """The table on the named sheet, or else on the one sheet that has the wanted columns."""
    sheets = _read_sheets(path, sheet)
    sheets = [one for one in sheets if has_figures(one.rows)] or sheets[:1]
    fitting = [one for one in sheets if one.has_columns(wanted)] if len(sheets) > 1 else sheets
    if len(fitting) > 1:
        raise DataError(
            f"{' and '.join(one.source for one in fitting[:3])} each have the columns. "
            "Choose one with --sheet."
        )
    chosen = (fitting or sheets)[0]
    table = tabulate(chosen.rows, chosen.lines, chosen.layout, chosen.source)
    return replace(table, decimal=decimal, spaced=True)


def _read_sheets(path: Path, only: str | None) -> list[_Sheet]:
    from python_calamine import CalamineWorkbook

    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    names = [name for name in book.sheet_names if not only or name.casefold() == only.casefold()]
    if not names:
        raise DataError(f"{path}: there is no sheet {only!r}. Choose from {book.sheet_names}.")

    sheets = []
    for name in names:
        source = f"{path}[{name}]" if len(book.sheet_names) > 1 else str(path)
        page = book.get_sheet_by_name(name, load_merged_cells=False)
        rows = [[_cell_text(cell) for cell in row] for row in page.to_python()]
        first = page.start[0] + 1 if page.start else 1
        sheets.append(_Sheet(source, rows, range(first, first + len(rows))))
    return sheets


def _cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        # A fourth decimal keeps 1.234 from being read as 1234.
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    return str(cell.total_seconds() if isinstance(cell, datetime.timedelta) else cell)
