"""What the window asks of its child processes, and their answers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.app.editor.core import TEXT, DType, NodeReport, Op, Problem, dtype_name

Key = tuple[str, str]  # a node's whole name, and a port
Thumbnail = NDArray[np.uint8]  # RGB

TABLE_WINDOW = (256, 64)  # rows and columns that are sent at once

_LONG_NAME = re.compile(r"\b[^\W\d]\w{6,}")


@dataclass(frozen=True)
class Form:
    """What is known of a value. Its `kind` is image, mask, tensor, text, table, sequence or bundle; or empty."""

    kind: str = ""
    dtype: DType | None = None
    shape: tuple[int, ...] = ()
    remark: str = ""
    named: tuple[int | str, ...] = field(default=(), compare=False)  # the shape, with free sizes by their names

    @classmethod
    def of(cls, dtype: DType, shape: Sequence[int]) -> "Form":
        image = len(shape) == 3 and 1 <= shape[2] <= 4
        return cls(
            "text" if dtype == TEXT else "mask" if dtype == np.bool else "image" if image else "tensor",
            dtype,
            tuple(shape),
        )

    @property
    def pictured(self) -> bool:
        """Whether it is a picture, or one picture's NCHW tensor."""
        shape = self.shape
        sides = (
            shape[:2] if len(shape) == 3 and 0 < shape[2] <= 4 else shape[2:] if shape[:2] in ((1, 1), (1, 3)) else ()
        )
        return len(sides) == 2 and min(sides) >= 8 and self.kind != "text"

    @property
    def nbytes(self) -> int:
        return 0 if self.dtype is None else math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        if self.dtype is None:
            return self.remark or self.kind or "?"
        short = re.sub(r"^(f|i|u)(?:loat|nt|int)(?=\d+$)", r"\1", dtype_name(self.dtype))
        sizes = "×".join(map(str, self.named or self.shape))
        return f"{short} {_LONG_NAME.sub(_start_of_name, sizes)}".strip()


def _start_of_name(found: re.Match[str]) -> str:
    """A card has no room for sequence_length, twice."""
    word = found[0].partition("_")[0]
    return f"{word if 0 < len(word) <= 5 else found[0][:3]}…"


# Requests


@dataclass(frozen=True)
class Subject:
    """The document, the item to show, and the bodies that are open, each by its node's whole name and its port."""

    text: str
    file: Path
    allow_code: bool = False
    item: int = 0
    trail: tuple[Key, ...] = ()
    allow_streams: bool = False


@dataclass(frozen=True)
class Check:
    subject: Subject


@dataclass(frozen=True)
class Preview:
    """Compute what has changed, and keep every value. With `against`, also each node's error beside that backend."""

    subject: Subject
    against: str | None = None


@dataclass(frozen=True)
class RunAll:
    subject: Subject
    out: Path


@dataclass(frozen=True)
class Import:
    model: Path
    folder: Path


@dataclass(frozen=True)
class Inspect:
    """A part of a value, or of its difference from `less`, for the view called `view`.

    `axes` are kept, in that order, and the others are taken at `places`. A table's `window` is its first cell.
    """

    view: str
    key: Key
    less: Key | None = None
    mode: str = "picture"
    axes: tuple[int, ...] = ()
    places: tuple[int, ...] = ()
    window: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class Summarise:
    key: Key
    less: Key | None = None


@dataclass(frozen=True)
class Export:
    key: Key
    file: Path


@dataclass(frozen=True)
class FindNan:
    pass


@dataclass(frozen=True)
class ListDevices:
    pass


@dataclass(frozen=True)
class Halt:
    """End a job after its current item."""


# Answers


@dataclass(frozen=True)
class Checked:
    """`inner` is the open body as a section, and `bodies` are the inputs and outputs of the nodes' bodies."""

    subject: Subject | None = None
    problems: Sequence[Problem] = ()
    forms: Mapping[str, Mapping[str, Form]] = field(default_factory=dict)
    devices: Mapping[str, str] = field(default_factory=dict)
    assumed: frozenset[str] = frozenset()
    items: int = 1
    item_name: str = ""
    needs_consent: bool = False
    plugins: Mapping[str, Op] = field(default_factory=dict)
    bodies: Mapping[str, tuple[Sequence[str], Sequence[str]]] = field(default_factory=dict)
    inner: dict[str, Any] | None = None
    notes: Sequence[Problem] = ()


@dataclass(frozen=True)
class Started:
    """`suspects` are the nodes about to run code of the user's."""

    suspects: Sequence[str]


@dataclass(frozen=True)
class Previewed:
    """Each thumbnail has a number that changes with it."""

    subject: Subject | None = None
    problems: Sequence[Problem] = ()
    forms: Mapping[str, Mapping[str, Form]] = field(default_factory=dict)
    thumbnails: Mapping[Key, tuple[int, Thumbnail | None]] = field(default_factory=dict)
    rejections: Mapping[str, str] = field(default_factory=dict)
    computed: Sequence[str] = ()
    kernels_built: int = 0


@dataclass(frozen=True)
class Bar:
    """A step on the timeline, and the places of the bars on other tracks that it waited for."""

    track: str
    node: str
    start: float
    end: float
    transfer: bool
    waits: tuple[int, ...]


@dataclass(frozen=True)
class Measured:
    reports: Mapping[str, NodeReport] = field(default_factory=dict)
    bars: Sequence[Bar] = ()
    kernels: Mapping[str, Sequence[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class Compared:
    errors: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    problems: Sequence[Problem] = ()


@dataclass(frozen=True)
class Imported:
    text: str
    place: Path


@dataclass(frozen=True)
class Excerpt:
    """`step` is how many elements each of the array's stands for. A table has its `size`, and may have `headings`."""

    request: Inspect
    array: NDArray[Any]
    step: float = 1
    size: tuple[int, int] = (0, 0)
    headings: Sequence[str] = ()
    levels: tuple[float, float] = (0, 1)


@dataclass(frozen=True)
class Summary:
    request: Summarise
    facts: Mapping[str, str]
    histogram: tuple[NDArray[Any], NDArray[Any]] | None = None


@dataclass(frozen=True)
class Found:
    key: Key


@dataclass(frozen=True)
class Devices:
    rows: Sequence[tuple[str, ...]]
    usable: Sequence[str]


@dataclass(frozen=True)
class Said:
    text: str
    failed: bool = False


@dataclass(frozen=True)
class Idle:
    """All work up to the request of this number is done."""

    served: int


@dataclass(frozen=True)
class Died:
    status: int
