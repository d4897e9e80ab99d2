"""What the window asks of its child processes."""

from dataclasses import dataclass
from pathlib import Path

Key = tuple[str, str]  # a node's whole name, and a port

TABLE_WINDOW = (256, 64)  # rows and columns that are sent at once

UNPACKED = "bundle-"


@dataclass(frozen=True)
class Subject:
    """The document, the item to show, and the bodies that are open, each by its node's whole name and its port.

    `opening` counts the documents that the window has shown, `revision` the edits that may change a result, and
    `listing` the changes of the sources on disk.

    `logins` has an address as the document holds it, and as it was given, with its user and password.
    Of a stream, an item that has not come yet stands for the next to come.
    """

    text: str
    file: Path
    allow_code: bool = False
    item: int = 0
    trail: tuple[Key, ...] = ()
    allow_streams: bool = False
    logins: tuple[tuple[str, str], ...] = ()
    opening: int = 0
    revision: int = 0
    listing: int = 0


@dataclass(frozen=True)
class Check:
    subject: Subject


@dataclass(frozen=True)
class Preview:
    """Compute what has changed, and keep every value. With `against`, also each node's error beside that backend.

    That may be a model's path too. `imported` is the model that the document was made from.

    While `playing`, the cards are told of a few items a second only.
    """

    subject: Subject
    against: str | None = None
    playing: bool = False
    imported: Path | None = None


@dataclass(frozen=True)
class Poll:
    """Tell if the sources have changed on disk."""


@dataclass(frozen=True)
class Glance:
    """Make these items' thumbnails."""

    items: tuple[int, ...]


@dataclass(frozen=True)
class RunAll:
    subject: Subject
    out: Path


@dataclass(frozen=True)
class Import:
    """A model or a bundle gets a folder in `folder`. A bundle's name starts with UNPACKED."""

    file: Path
    folder: Path


@dataclass(frozen=True)
class Inspect:
    """A part of a value, or of its difference from `less`. The `mode` is picture, grid, line, table or shapes.

    `axes` are kept, in that order, and the others are taken at `places`; with no `places`, all of it is meant.
    A table's `window` is its first cell, and `order` the column to sort by, and whether downwards.
    """

    key: Key
    less: Key | None = None
    mode: str = "picture"
    axes: tuple[int, ...] = ()
    places: tuple[int, ...] = ()
    window: tuple[int, int] = (0, 0)
    order: tuple[str, bool] | None = None


@dataclass(frozen=True)
class Look:
    """What the view of this name shows. It is sent now, and after each change, until that view's next look."""

    view: str
    wants: tuple[Inspect, ...]


@dataclass(frozen=True)
class Summarise:
    """`channel` is an axis, and a place on it."""

    key: Key
    less: Key | None = None
    channel: tuple[int, int] | None = None


@dataclass(frozen=True)
class Export:
    """`box` is the left, top, width and height of a picture's part."""

    key: Key
    file: Path
    box: tuple[int, int, int, int] | None = None


@dataclass(frozen=True)
class FindNan:
    pass


@dataclass(frozen=True)
class ListDevices:
    pass


@dataclass(frozen=True)
class Halt:
    """End a job after its current item."""
