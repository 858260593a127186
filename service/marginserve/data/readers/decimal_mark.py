"""Whether a file writes 1.5 or 1,5."""

import math
from collections.abc import Sequence

from marginserve.core.raw.number_text import parse_number


def find_decimal_mark(records: Sequence[Sequence[str]], separator: str) -> str | None:
    """None if nothing tells. A cell such as 1,234, which is a number by either mark, is evidence of neither."""
    rows = records[: max(20, 20_000 // len(records[0]))] if records else []
    cells = {cell.strip() for record in rows for cell in record if "." in cell or "," in cell}
    leaning = sum(
        math.isnan(parse_number(cell, ",")) - math.isnan(parse_number(cell, "."))
        for cell in sorted(cells)[:: len(cells) // 2000 + 1]
    )
    if leaning:
        return "." if leaning > 0 else ","
    # Semicolons are what spreadsheets write where the comma is the decimal mark.
    return "." if separator == "," or (separator != ";" and not any("," in cell for cell in cells)) else None
