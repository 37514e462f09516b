"""Labels from CSV and TSV."""

import csv
import io
import re
import warnings
from itertools import islice

from tpt_fast.errors import LabelError
from tpt_fast.labels.lookalikes import refuse_structure
from tpt_fast.labels.names import MAX_LABELS, clean
from tpt_fast.labels.records import Located, check_count, is_name_field, is_number, labels_of

_Row = tuple[str, list[str]]

_TITLE_ROWS = 5  # that may stand above the header
_ADVICE = "Write one label a row, under a header that calls their column `name`, and quote any that holds a {!r}"


def csv_labels(text: str, delimiters: str = ",;\t|") -> Located:
    """Spreadsheets part cells by semicolons wherever the comma is the decimal mark."""
    if declared := re.match(r'"?sep=(.)"?(?=[\r\n])', text):  # Excel's own first line
        text, delimiters = text[declared.end() :], declared[1]
    delimiter = max(delimiters, key=lambda each: _fit(_rows(text, each, _TITLE_ROWS + 20, strict=False)))
    rows = _rows(text, delimiter, _TITLE_ROWS + MAX_LABELS + 2, strict=True)
    if not rows:
        return []
    start = _header_place(rows)
    header, rows = (rows[start][1], rows[start + 1 :]) if start is not None else (_plain_header(rows, delimiter), rows)
    check_count(len(rows))
    for place, cells in rows:
        if len(cells) > len(header):
            raise LabelError(f"{place} has more cells than the header. {_ADVICE.format(delimiter)}")
    if len(named := [field.lower() for field in header if is_name_field(field)]) > len(set(named)):
        raise LabelError("two columns have the same header: leave it on the one that holds the labels")
    return labels_of([(place, dict(zip(header, cells + [""] * len(header), strict=False))) for place, cells in rows])


def _rows(text: str, delimiter: str, most: int, strict: bool) -> list[_Row]:
    """Those that hold something, each without the empty cells at its end."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=strict)
    rows = []
    try:
        for cells in islice((list(map(clean, row)) for row in reader if clean("".join(row))), most):
            while not cells[-1]:
                cells.pop()
            rows.append((f"line {reader.line_num}", cells))
    except csv.Error as error:
        raise LabelError(f"line {reader.line_num} cannot be read: {error}; check its quotes") from error
    return rows


def _fit(rows: list[_Row]) -> tuple[bool, int]:
    """How well a delimiter suits a file's first rows: whether it shows a header, and how many cells all rows have."""
    start = _header_place(rows)
    return start is not None, min((len(cells) for _, cells in rows[start or 0 :]), default=0)


def _header_place(rows: list[_Row]) -> int | None:
    """Rows above it are titles, which fill one cell. Further down, a lone `label` may be a label."""
    for index, (place, cells) in enumerate(rows[: _TITLE_ROWS + 1]):
        if any(map(is_name_field, cells)):
            if index and sum(map(bool, cells)) == 1:
                raise LabelError(f"{place} may be a header or a label: make the header, `name`, the first row")
            return index
        if sum(map(bool, cells)) > 1 and any(map(is_number, cells)):
            break
    return None


def _plain_header(rows: list[_Row], delimiter: str) -> list[str]:
    """For rows without one: a column of names, alone or beside a column that counts up from 0 or 1."""
    widths, first = {len(cells) for _, cells in rows}, rows[0][1][0]
    heads_numbers = len(rows) > 1 and not is_number(first) and all(is_number(cells[0]) for _, cells in rows[1:])
    if widths == {1} and not heads_numbers:
        refuse_structure([(place, cells[0]) for place, cells in rows])
        warnings.warn(f"the labels have no header such as `name`, so {first!r} is the first label", stacklevel=2)
        return ["name"]
    if widths == {2}:
        counts = [list(map(str, range(start, start + len(rows)))) for start in (0, 1)]
        for column, header in enumerate((["id", "name"], ["name", "id"])):
            if [cells[column] for _, cells in rows] in counts:
                return header
    raise LabelError(f"cannot tell which column holds the labels. {_ADVICE.format(delimiter)}")
