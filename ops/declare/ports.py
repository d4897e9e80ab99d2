"""What an op looks like from outside: its ports, and the kinds of thing that pass through them."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NewType, Protocol

from numpy.typing import NDArray

from clflow.ops.primitives.lazy import DType, Lazy

# Annotations. An Image arrives as height × width × channels; a Path as an absolute one, to read.
Image = Annotated[Lazy, "image"]
Alike = Annotated[Lazy, "alike"]  # an op's ports of this kind share a dtype, which a literal takes
Floats = Annotated[Lazy, "floats"]
Bytes = Annotated[Lazy, "bytes"]  # int8 or uint8
Indices = Annotated[Lazy, "indices"]  # int32 or int64
Text = Annotated[Lazy, "text"]
Rows = Annotated[Any, "rows"]  # a tensor or a Table
AlikeRows = Annotated[Any, "alike rows"]
Images = Annotated[list[Lazy], "images"]
Region = Annotated[Any, "region"]  # a literal such as {circle: [x, y, radius]}, or a Table; see regions.py
Caption = Annotated[Any, "caption"]  # text, a tensor, or names that the user chooses, each with one of those
Entries = Annotated[dict[str, Any], "entries"]  # names that the user chooses, each with a value
Destination = NewType("Destination", str)
Arguments = Mapping[str, Any] | Sequence[Any]


@dataclass(frozen=True)
class Range:
    low: float | None = None
    high: float | None = None


Share = Annotated[float, Range(0, 1)]


class TensorSequence(tuple[Any, ...]):
    """ONNX's sequence. The container is the host's; its tensors are ordinary ones."""


@dataclass(frozen=True)
class Table:
    """Named columns, whose first axis counts the rows. In a single row, as a body is given, they lack that axis.

    Dropping rows only marks them in `kept`. So their count is not read back, and needs no plan of its own, until a
    column is asked for.
    """

    columns: dict[str, Any]
    kept: Any = None


class Empty(Enum):
    """ONNX's optional is its content, or this."""

    EMPTY = "empty"


class Body(Protocol):
    """A graph that an op can call. `own` binds to its first inputs; of `args` it takes those that it declares."""

    @property
    def inputs(self) -> Collection[str]: ...

    @property
    def outputs(self) -> Collection[str]: ...

    def declared(self, name: str) -> tuple[DType | None, Sequence[int | str | None] | None]:
        """An input's dtype and shape, as far as it states them."""

    def __call__(self, args: Arguments, *own: Any) -> dict[str, Any]: ...


Model = Annotated[Body, "model"]  # a body that is named by the path of an ONNX file


@dataclass(frozen=True)
class Moment:
    """When a frame of the video `file` is shown, and for how long, in seconds; and its pixels' width over height.

    `rate` is the usual count of frames a second. Where the file is several recordings joined, `joins` has the seconds
    added to the times of each after the first, which its sound must follow.
    """

    file: Path
    time: Fraction
    duration: Fraction
    aspect: Fraction = Fraction(1)
    rate: Fraction | None = None
    joins: tuple[Fraction, ...] = ()
    is_live: bool = False  # then `file` is only a name


@dataclass(frozen=True)
class Resolution:
    """Pixels per inch, across and down, of a picture of `width` × `height`."""

    across: float
    down: float
    width: int
    height: int


@dataclass(frozen=True)
class Metadata:
    """What is carried from an item's source to the files that are written for it."""

    profile: bytes | None = None
    resolution: Resolution | None = None
    moment: Moment | None = None

    def filled_from(self, other: "Metadata") -> "Metadata":
        return Metadata(self.profile or other.profile, self.resolution or other.resolution, self.moment or other.moment)


@dataclass(frozen=True)
class Loaded:
    """What reading an item gives: an array or a bundle of them, or for an op with several outputs, a tuple."""

    value: NDArray[Any] | Mapping[str, NDArray[Any]] | tuple[NDArray[Any], ...]
    metadata: Metadata = Metadata()


@dataclass(frozen=True)
class Item:
    """One thing that a source offers. `folder` is its place below the source's own."""

    name: str
    path: Path
    read: Callable[[], Loaded]
    folder: Path = Path()
    page: int | None = None
    dropped: int = 0  # frames of a stream, since the item before


@dataclass(frozen=True)
class ItemSource:
    """What a reading op returns. An `invariant` one has a single item, which is kept on the device.

    The items of an `ordered` one are quick to read only one after another.

    A live one has `arrivals`, which waits for more items each time. If it `is_stream`, `items` are only a sample.
    """

    items: Sequence[Item]
    skipped: int = 0
    invariant: bool = False
    ordered: bool = False
    arrivals: Callable[[], Generator[Sequence[Item], None, None]] | None = None
    is_stream: bool = False


@dataclass(frozen=True)
class Occasion:
    """What a writing op may know of an item, and the ending of the file that it is for."""

    item: str
    suffix: str
    metadata: Metadata = Metadata()


@dataclass(frozen=True)
class Sink:
    """What a writing op returns. `encode` makes a file's bytes, or a piece for the op's Collector, of the arrays."""

    value: Lazy | Table
    path: Destination
    encode: Callable[[Any, Occasion], Any]
    when: Lazy | None = None


class Collector(Protocol):
    """Joins many items' pieces in the file `draft`. The pieces of a `resumable` one are bytes.

    One that `can_grow` is given its final path in a `live` run, and leaves a whole file there after each piece.
    """

    resumable: ClassVar[bool]
    can_grow: ClassVar[bool]

    def __init__(self, draft: Path, suffix: str, *, live: bool): ...

    def check(self, piece: Any) -> None:
        """Raise if it does not fit those before. This is asked before any of an item's files is written."""

    def add(self, piece: Any) -> None: ...

    def finish(self) -> None: ...

    def discard(self) -> None:
        """Let go of its files, finished or not. This never raises."""


@dataclass(frozen=True)
class Port:
    """A tensor port takes a tensor or a literal; the others take a host value of the type `annotation`."""

    name: str
    annotation: Any
    required: bool = True
    default: Any = None
    variadic: bool = False
    limits: Range | None = None
    type_variable: str | None = None
    dtypes: tuple[DType, ...] | None = None
    containers: tuple[type, ...] = ()  # what a tensor port takes besides tensors

    @property
    def takes_tensor(self) -> bool:
        return self.annotation in (Lazy, Image)

    @property
    def takes_table(self) -> bool:
        return self.annotation in (Table, Region) or Table in self.containers

    @property
    def takes_mapping(self) -> bool:
        """Whether a mapping given to it is the user's own, rather than an exact tensor."""
        return self.annotation in (Entries, Region, Caption)


@dataclass(frozen=True)
class Op:
    """`call` takes the ports by name, and `args` and the count of outputs wanted.

    With no `outputs` named, they are those of its body, or a list.
    """

    name: str
    help: str
    ports: tuple[Port, ...]
    outputs: tuple[str, ...]
    call: Callable[[dict[str, Any], Arguments, int | None], Any]
    role: Literal["device", "source", "sink"] = "device"
    takes_args: bool = False
    collector: type[Collector] | None = None  # of a sink that joins the items that share a path
    check_path: Callable[[str], object] | None = None  # of a sink: raises if it cannot write that kind of file
    has_parts: bool = False  # its first output may be a table or a bundle, whose names only a trace knows
    runs_code: bool = False  # that a workflow names
    host: bool = False  # one that is neither source nor sink, and works on the host all the same
    has_state: bool = False  # it carries something from one item to the next
    counts_outputs: bool = False  # its results depend on how many are wanted
    fixed: Mapping[str, Any] = field(default_factory=dict, hash=False)  # a model's attributes that may have only these

    def port(self, name: str) -> Port | None:
        """A port by its name in any letter case."""
        exact = [port for port in self.ports if port.name == name]
        return next(iter(exact or [port for port in self.ports if port.name.lower() == name.lower()]), None)
