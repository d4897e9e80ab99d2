"""Read the lines of a text file, or the rows of a CSV or JSON Lines file."""

import csv
import io
import json
import re
import warnings
from pathlib import Path
from typing import Any

from clflow.ops.errors import OpError, suggest
from clflow.ops.io.paths import require_file

SUFFIXES = (".txt", ".csv", ".tsv", ".jsonl")
MOST_BYTES = 1 << 30

_DELIMITERS = ",;\t"
_USUAL_HEADER = re.compile(r"^\w{0,12}(name|label|class|category|text|sentence|line|title)(e?s)?$", re.IGNORECASE)


def text_of(path: Path) -> str:
    if require_file(path).stat().st_size > MOST_BYTES:
        raise OpError(f"{path.name} is over the limit of {MOST_BYTES >> 30} GiB for text; split it")
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise OpError(f"line {line} of {path.name} is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise OpError(f"{path.name} is not UTF-8 text; save the file as UTF-8")
    return text


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES[1:]


def lines_of(path: Path, column: str | None) -> list[str]:
    """All of a text file's lines, or one column of a table. Whatever numbers a line counts these, from 0."""
    if not is_table(path):
        return text_of(path).rstrip("\n").split("\n")
    columns = columns_of(path, column)
    if column is None and len(columns) > 1:
        raise OpError(f'{path.name} has the columns {", ".join(columns)}; choose one with "column"', "column")
    found = next((x for x in (column, *columns) if x in columns and (column or x).lower() == str(x).lower()), None)
    if found is None and columns:
        raise OpError(f'{path.name} has no column "{column}"{suggest(column, columns)}', "column")
    if column is None and found and path.suffix.lower() != ".jsonl" and not _USUAL_HEADER.search(found):
        advice = f'if it is one, say so with "column: {found}", and if not, add one or save the file as .txt'
        warnings.warn(f'the first row of {path.name}, "{found}", is taken for its header; {advice}', stacklevel=1)
    return ["" if each is None else str(each) for each in columns.get(str(found), [])]


def columns_of(path: Path, wanted: str | None = None) -> dict[str, list[Any]]:
    if not is_table(path):
        raise OpError(f"{path.name} is not a table, which ends in {', '.join(SUFFIXES[1:])}")
    text = text_of(path)
    return _json_columns(text, path.name) if path.suffix.lower() == ".jsonl" else _csv_columns(text, path.name, wanted)


def _json_columns(text: str, file: str) -> dict[str, list[Any]]:
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise OpError(f"line {number} of {file} is not JSON: {getattr(error, 'msg', error)}") from None
            rows.append(row if isinstance(row, dict) else {"text": row})
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def _csv_columns(text: str, file: str, wanted: str | None) -> dict[str, list[Any]]:
    """The first row is the header, and shows the delimiter."""
    csv.field_size_limit(MOST_BYTES)
    text = re.sub(r"\Asep=.\n", "\n", text)  # a hint for Excel

    def header(delimiter: str) -> list[str]:
        rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        return next(([cell.strip() for cell in row] for row in rows if "".join(row).strip(f" {_DELIMITERS}")), [])

    delimiter = max(
        "\t" if file.lower().endswith(".tsv") else _DELIMITERS,
        key=lambda x: (str(wanted).lower() in map(str.lower, header(x)), len(header(x))),
    )
    names = header(delimiter)
    rows = []
    named = max((place + 1 for place, name in enumerate(names) if name), default=0)
    if repeated := next((name for name in names if name and names.count(name) > 1), None):
        raise OpError(f'{file} has two columns named "{repeated}"')
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if "".join(row).strip(f" {_DELIMITERS}"):
                if len(row) < named or any(row[len(names) :]):
                    sizes = f"{len(row)} values, and the header, which comes first, has {len(names)}"
                    raise OpError(
                        f"line {reader.line_num} of {file} has {sizes}; quote text that holds a {delimiter!r}"
                    )
                rows.append(row)
    except csv.Error as error:
        raise OpError(f"line {reader.line_num} of {file} has a stray quote: {error}") from None
    return {name: [row[place] for row in rows[1:]] for place, name in enumerate(names) if name}
