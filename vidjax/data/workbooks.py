"""The cells of a workbook, as the text that its spreadsheet program would save in CSV."""

import datetime
from collections.abc import Iterator
from pathlib import Path

import python_calamine as calamine

SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")

DamagedError = calamine.CalamineError


def worksheets(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    """Yields the name and the rows of each sheet that is not hidden."""
    with calamine.CalamineWorkbook.from_path(path) as workbook:
        for about in workbook.sheets_metadata:
            is_visible = about.visible == calamine.SheetVisibleEnum.Visible
            if is_visible and about.typ == calamine.SheetTypeEnum.WorkSheet:
                sheet = workbook.get_sheet_by_name(about.name)
                cells = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                rows = [list(map(_text, row)) for row in cells]
                if path.suffix.lower() != ".ods":  # calamine reads no merged cells from those
                    _fill_merged_cells(rows, sheet)
                yield about.name, rows


def _fill_merged_cells(rows: list[list[str]], sheet: calamine.CalamineSheet) -> None:
    """A cell that is merged down a column, such as a video's name, holds for each of its rows."""
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row):
                row[left] = rows[top][left]


def _text(cell: object) -> str:
    match cell:
        case float():
            return f"{cell:.15g}"  # A spreadsheet stores 3 as 3.0, and shows 15 digits.
        case datetime.time():
            return cell.isoformat()
        case datetime.timedelta():
            minutes, seconds = divmod(cell.total_seconds(), 60)
            return f"{minutes // 60:02.0f}:{minutes % 60:02.0f}:{seconds:06.3f}"
        case calamine.CellError():
            return cell.value
    return str(cell)
