"""Read lines of text."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np

from clflow.ops.io import paths, records
from clflow.ops.ports import Loaded, Range, Source
from clflow.ops.primitives.types import TEXT
from clflow.ops.registry import op


@op("io.ReadText", output="text")
def read_text(
    path: Path, column: str | None = None, batch: Annotated[int, Range(1, 1 << 20)] = 1, recursive: bool = False
) -> Source:
    """Read a text file's lines, or a column of a CSV or JSON Lines file, `batch` at a time. Blank ones are left out."""

    def readers(file: Path) -> list[paths.Reader]:
        lines = np.array(records.lines_of(file, column), TEXT)
        return [
            (start // batch if len(lines) > batch else None, partial(Loaded, lines[start : start + batch]))
            for start in range(0, len(lines), batch)
        ]

    return Source(
        *paths.source_items(path, recursive, lambda x: x.suffix.lower() in records.SUFFIXES, "lines of text", readers)
    )
