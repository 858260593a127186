"""A sheet of an Excel or OpenDocument workbook."""

from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from marginserve.core.raw.spelling import spell
from marginserve.data.readers.decimal_mark import find_decimal_mark
from marginserve.data.readers.file_table import CHUNK_CELLS, Chunk, FileTable
from marginserve.data.readers.layout import find_layout
from marginserve.data.readers.table import Hints, Table
from marginserve.data.readers.text import SAMPLE_LINES
from marginserve.errors import DataError, listing, shorten
from marginserve.options import Reading


def open_workbook(path: Path, reading: Reading, hints: Hints) -> Table:
    sheet, notes = _choose_sheet(path, reading.sheet)
    grid, top = sheet.to_python(skip_empty_area=True), 1 + (sheet.start or (0, 0))[0]

    def records(start: int) -> Iterator[tuple[int, list[str]]]:
        return ((top + at, [spell(cell) for cell in grid[at]]) for at in range(start, len(grid)))

    sample = list(islice(((line, row) for line, row in records(0) if any(row)), SAMPLE_LINES))
    if not sample:
        raise DataError("It is empty.")
    rows = [row for _, row in sample]
    layout = find_layout(rows, [f"row {line}" for line, _ in sample], reading.header, hints)

    def chunks(_: Collection[int]) -> Iterator[Chunk]:
        rest, width = records(sample[layout.first_row - 1][0] + 1 - top if layout.first_row else 0), len(layout.names)
        while part := list(islice(rest, CHUNK_CELLS // width + 1)):
            yield Chunk.of_records([row[:width] for _, row in part], [line for line, _ in part], width)

    return FileTable(
        names=layout.names,
        has_header=layout.has_header,
        notes=layout.notes + notes,
        chunks=chunks,
        decimal=reading.decimal or find_decimal_mark(rows, ","),
        is_laid_out=True,
    )


def _choose_sheet(path: Path, wanted: str | None) -> tuple[CalamineSheet, list[str]]:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = book.sheet_names
            if wanted is not None and wanted not in names:
                raise DataError(f"There is no sheet {shorten(wanted)}. The sheets are {listing(names)}.")
            visible = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
            sheets = (
                book.get_sheet_by_name(name, load_merged_cells=False) for name in ([wanted] if wanted else visible)
            )
            filled = [sheet for sheet in sheets if sheet.height]
    except CalamineError as error:
        raise DataError(f"It cannot be read as a workbook ({error}). If it is a zip archive, unpack it.") from None
    if not filled:
        has_hidden = not wanted and len(visible) < len(names)
        raise DataError(
            f"Its visible sheets are empty. --sheet names one of {listing(names)}." if has_hidden else "It is empty."
        )
    sheet = min(filled, key=lambda sheet: min(sheet.height, sheet.width) < 2)  # A cover sheet holds a title or two.
    return sheet, [f"Read the sheet {shorten(sheet.name)}. --sheet names another."] * (len(names) > 1 and not wanted)
