"""What an op looks like from outside: its ports, and the kinds of thing that pass through them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NewType, Protocol

from numpy.typing import NDArray

from clflow.ops.primitives.lazy import DType, Lazy

# Annotations. An Image arrives as height × width × channels; a Path as an absolute one, to read.
Image = Annotated[Lazy, "image"]
Destination = NewType("Destination", str)
Bundle = Mapping[str, Lazy]
Arguments = Mapping[str, Any] | Sequence[Any]


@dataclass(frozen=True)
class Range:
    low: float | None = None
    high: float | None = None


class TensorSequence(tuple[Any, ...]):
    """ONNX's sequence. The container is the host's; its tensors are ordinary ones."""


class Empty(Enum):
    """ONNX's optional is its content, or this."""

    EMPTY = "empty"


class Body(Protocol):
    """A graph that an op can call. `own` binds to its first inputs; of `args` it takes those that it declares."""

    @property
    def outputs(self) -> int: ...

    def __call__(self, args: Arguments, *own: Any) -> dict[str, Any]: ...


Model = Annotated[Body, "model"]  # a body that is named by the path of an ONNX file


@dataclass(frozen=True)
class Loaded:
    """What reading an item gives: an array or a bundle of them, and the picture's colour profile."""

    value: NDArray[Any] | Mapping[str, NDArray[Any]]
    profile: bytes | None = None


@dataclass(frozen=True)
class Item:
    """One thing that a source offers. `folder` is its place below the source's own."""

    name: str
    path: Path
    read: Callable[[], Loaded]
    folder: Path = Path()
    page: int | None = None


@dataclass(frozen=True)
class Source:
    """What a reading op returns. A `steady` one has a single item, which is kept on the device."""

    items: Sequence[Item]
    skipped: int = 0
    steady: bool = False


@dataclass(frozen=True)
class Sink:
    """What a writing op returns."""

    tensor: Lazy
    path: Destination
    save: Callable[[Loaded, Path], None]
    when: Lazy | None = None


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
    collects: bool = False  # a sink that joins the items that share a path, along the first axis
    host: bool = False  # one that is neither source nor sink, and works on the host all the same
    counts_outputs: bool = False  # its results depend on how many are wanted

    def port(self, name: str) -> Port | None:
        """A port by its name in any letter case."""
        exact = [port for port in self.ports if port.name == name]
        return next(iter(exact or [port for port in self.ports if port.name.lower() == name.lower()]), None)
