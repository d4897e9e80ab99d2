"""Read and write lines of text."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Destination, ItemSource, Loaded, Occasion, Range, Sink, Text
from clflow.ops.declare.registry import op
from clflow.ops.io import paths, records
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.types import TEXT


@op("io.ReadText", output=("text", "line"))
def read_text(
    path: Path,
    column: str | None = None,
    batch: Annotated[int, Range(1, 1 << 20)] = 1,
    recursive: bool = False,
    order: Literal["file", "length"] = "file",
) -> ItemSource:
    """Read a text file's lines, or a column of a CSV or JSON Lines file, `batch` at a time. Blank ones are left out.

    `line` is each text's number in its file, from 0, as table.Lookup counts. With `order: length`, the shortest come
    first, so that a batch needs little padding.
    """

    def readers(file: Path) -> list[paths.Reader]:
        texts = np.array(records.lines_of(file, column), TEXT)
        # A table's row with an empty cell stays, so that the results line up with the table.
        return in_batches(texts, batch, order, keeps_blanks=records.is_table(file))

    def takes(file: Path) -> bool:
        return file.suffix.lower() in records.SUFFIXES

    return ItemSource(*paths.source_items(path, recursive, takes, "lines of text", readers))


def in_batches(texts: NDArray[Any], batch: int, order: str, *, keeps_blanks: bool) -> list[paths.Reader]:
    lines = [line for line, text in enumerate(texts) if keeps_blanks or text.strip()]
    if order == "length":
        lines.sort(key=lambda line: len(texts[line]))
    batches = [np.array(lines[start : start + batch], np.int64) for start in range(0, len(lines), batch)]
    return [
        (number if len(batches) > 1 else None, partial(Loaded, (texts[chosen], chosen)))
        for number, chosen in enumerate(batches)
    ]


class _Lines:
    resumable = True
    can_grow = True

    def __init__(self, draft: Path, suffix: str, *, live: bool):
        self._stream = draft.open("wb")

    def check(self, piece: bytes) -> None:
        """Any text may follow any other."""

    def add(self, piece: bytes) -> None:
        self._stream.write(piece)
        self._stream.flush()

    def finish(self) -> None:
        self._stream.close()

    def discard(self) -> None:
        with suppress(OSError):
            self._stream.close()


@op("io.WriteText", collector=_Lines)
def write_text(text: Text, path: Destination, when: Lazy | None = None, strip: bool = False) -> Sink:
    """Write each text, and a line break, in UTF-8. Items that share a path follow each other.

    `strip` leaves out the space at either end of each.
    """
    return Sink(text, path, partial(_encode, strip), when)


def _encode(strip: bool, texts: NDArray[Any], _occasion: Occasion) -> bytes:
    return "".join(f"{text.strip() if strip else text}\n" for text in texts.ravel()).encode(errors="backslashreplace")
