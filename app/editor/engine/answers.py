"""What the child processes tell the window."""

import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.app.editor.core import NodeReport, Op, Problem
from clflow.app.editor.engine.forms import Digest, Form, Span
from clflow.app.editor.engine.requests import Export, Inspect, Key, Look, Subject, Summarise

Thumbnail = NDArray[np.uint8]  # RGB


@dataclass(frozen=True)
class Checked:
    """`inner` is the open body as a section, and `bodies` are the inputs and outputs of the nodes' bodies.

    `wants` has the dtype and shape that each input of a model declares, by node.
    """

    subject: Subject | None = None
    problems: Sequence[Problem] = ()
    forms: Mapping[str, Mapping[str, Form]] = field(default_factory=dict)
    devices: Mapping[str, str] = field(default_factory=dict)
    assumed: frozenset[str] = frozenset()
    precisions: Mapping[str, str] = field(default_factory=dict)
    wants: Mapping[str, Mapping[str, Form]] = field(default_factory=dict)
    needs_consent: bool = False
    plugins: Mapping[str, Op] = field(default_factory=dict)
    bodies: Mapping[str, tuple[Sequence[str], Sequence[str]]] = field(default_factory=dict)
    inner: dict[str, Any] | None = None
    notes: Sequence[Problem] = ()


@dataclass(frozen=True)
class Listed:
    """The items, whenever they change. A stream's are not known ahead."""

    opening: int
    names: Sequence[str] = ()
    is_stream: bool = False


@dataclass(frozen=True)
class SourcesChanged:
    rewritten: bool  # else files have only come or gone


@dataclass(frozen=True)
class Glimpse:
    """An item's thumbnail, or None if it has no picture."""

    opening: int
    name: str
    pixels: Thumbnail | None


@dataclass(frozen=True)
class Waiting:
    """What is taking long, or nothing once it is over."""

    text: str


@dataclass(frozen=True)
class CatchingUp:
    """The items before the one that was asked for are being computed, for their state."""

    done: int
    total: int


@dataclass(frozen=True)
class Shown:
    """The item whose values are kept now. Of a stream, those from `first` on can be shown again.

    Its state starts at `since`, where the items before that one are gone. `duration` is a frame's, in seconds.
    """

    subject: Subject
    index: int
    name: str
    pixels: Thumbnail | None = None
    first: int = 0
    dropped: int = 0
    duration: float | None = None
    since: int = 0
    in_job: bool = False
    is_last: bool = False


@dataclass(frozen=True)
class Started:
    """`suspects` are the nodes about to run code of the user's."""

    suspects: Sequence[str]


@dataclass(frozen=True)
class Previewed:
    """Each thumbnail has a number that changes with it. One that was sent before has no pixels."""

    subject: Subject | None = None
    problems: Sequence[Problem] = ()
    forms: Mapping[str, Mapping[str, Form]] = field(default_factory=dict)
    thumbnails: Mapping[Key, tuple[int, Thumbnail | None]] = field(default_factory=dict)
    digests: Mapping[Key, Digest] = field(default_factory=dict)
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
class Verdict:
    """`state` is passed, rejected or failed."""

    state: str
    why: str = ""
    node: str = ""


@dataclass(frozen=True)
class Progress:
    """`verdicts` are those since the last, by item."""

    done: int
    total: int
    problems: Sequence[Problem] = ()
    verdicts: Mapping[str, Verdict] = field(default_factory=dict)


@dataclass(frozen=True)
class Imported:
    text: str
    place: Path
    model: Path | None  # unless it came from a bundle


@dataclass(frozen=True)
class Generated:
    """A language model's text so far."""

    node: str
    text: str
    is_whole: bool


@dataclass(frozen=True)
class Excerpt:
    """`step` is how many elements each of the array's stands for. A table has its `size`, and may have `headings`.

    Its `rows` are, in the order shown, the places of all its rows. Shapes are `columns`, with their masks as labels.
    """

    request: Inspect
    array: NDArray[Any]
    step: float = 1
    size: tuple[int, int] = (0, 0)
    headings: Sequence[str] = ()
    levels: Span = (0, 1)
    rows: NDArray[Any] | None = None
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class Sight:
    """The excerpts that have changed since that view's last sight. None is for a value that is not there."""

    look: Look
    excerpts: Mapping[Inspect, Excerpt | None]


@dataclass(frozen=True)
class Summary:
    request: Summarise
    facts: Mapping[str, str]
    histogram: tuple[NDArray[Any], NDArray[Any]] | None = None


@dataclass(frozen=True)
class Exported:
    request: Export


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

    @property
    def cause(self) -> str:
        """Windows has no signals for crashes, but codes such as 0xC0000005, which are known in that form."""
        if self.status < 0:
            return str(signal.strsignal(-self.status))
        return f"exit status {self.status}" if self.status < 256 else f"exception 0x{self.status:08X}"
