"""Rows on standard output, flushed one by one. Users' text stays text in each format."""

import csv
import io
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TextIO

from wcwidth import wcswidth

Row = Mapping[str, Any]

NO_LABEL = "(none of these)"

_WIDEST_CELL = 60


class Column(NamedTuple):
    title: str
    width: int
    cell: Callable[[Row], str]


TAGS = Column("tags", 0, lambda row: ", ".join(row.get("tags", ())))


def row_writer(form: str, fields: Sequence[str], columns: Sequence[Column]) -> Callable[[Row], None]:
    """Prints the header now. `fields` are CSV's columns, and `columns` the table's."""
    # A file name may hold bytes that are no text. Machine formats are UTF-8 whatever the locale.
    encoding = None if form == "table" else "utf-8"
    out = sys.stdout  # held, since it is later led away from libraries that print
    if hasattr(out, "reconfigure"):
        out.reconfigure(encoding=encoding, errors="backslashreplace")
    if form == "jsonl":
        return lambda row: print(json.dumps(row, ensure_ascii=False), file=out, flush=True)
    if form == "csv":
        _print_csv(fields, out)
        return lambda row: _print_csv([row.get(field) for field in fields], out)
    _print_cells([column.title for column in columns], columns, out)
    return lambda row: _print_cells([column.cell(row) for column in columns], columns, out)


def printable(text: str) -> str:
    """With control characters escaped, so that a name cannot drive the terminal."""
    return "".join(c if c.isprintable() or c in "\u200c\u200d" else ascii(c)[1:-1] for c in text)


def widest(texts: Sequence[str]) -> int:
    return min(_WIDEST_CELL, max(wcswidth(printable(text)) for text in texts))


def _print_cells(cells: Sequence[str], columns: Sequence[Column], out: TextIO) -> None:
    texts = map(printable, cells)
    padded = (text + " " * (column.width - wcswidth(text)) for text, column in zip(texts, columns, strict=True))
    print("  ".join(padded).rstrip(), file=out, flush=True)


def _print_csv(values: Sequence[Any], out: TextIO) -> None:
    # The writer quotes a cell's CR and LF only if it ends its rows with both.
    csv.writer(line := io.StringIO()).writerow(map(_csv_cell, values))
    print(line.getvalue().removesuffix("\r\n"), file=out, flush=True)


def _csv_cell(value: Any) -> Any:
    if isinstance(value, list | dict | bool):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r", "\n")):
        return f"'{value}"  # a spreadsheet would run it as a formula
    return value
