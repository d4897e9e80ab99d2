"""The primitives: what a lazy tensor can be."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.primitives.affine import Affine, Shape


@dataclass(frozen=True)
class Placeholder:
    """A row-major tensor given at run time. One with an `identity` is the same in every run of a plan."""

    slot: int
    identity: str | None = None


@dataclass(frozen=True, eq=False)
class Constant:
    array: NDArray[Any]


@dataclass(frozen=True)
class Index:
    """0, 1, 2 and so on along one axis."""


@dataclass(frozen=True)
class View:
    """The source read through `mapping`. One that `reshapes` keeps the row-major order of its elements."""

    mapping: Affine
    reshapes: bool = False


@dataclass(frozen=True)
class Reshape:
    """The source stored row-major, under another shape."""


@dataclass(frozen=True)
class Map:
    """An elementwise function of sources that all have its shape."""

    function: str


@dataclass(frozen=True)
class Gather:
    """The first source read through `mapping`, but on `axes` at the other sources' values, clamped."""

    mapping: Affine
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Reduce:
    """add, multiply, maximum or minimum over `axes`, which keep size 1."""

    function: str
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Contract:
    """[batch..., rows..., depth...] × [batch..., depth..., column], summed over depth.

    Matmul has one depth axis; convolution reads a window view, and has several. The fields count axes.
    Once packed, the second source is [batch..., panel, depth..., column in panel].
    """

    batch: int
    depth: int


@dataclass(frozen=True)
class Write:
    """A part of a Scatter: Gather in reverse. An element whose index is out of range is not written."""

    mapping: Affine
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Scatter:
    """The tensor left by its sources, which are Writes, in their order."""


@dataclass(frozen=True)
class Launch:
    """A hand-written kernel. An argument that is an int is a place among a Raw's outputs, and then its sources.

    It is named KERNEL, or is a user's program whose kernel is `entry`.
    """

    text: str
    arguments: tuple[int | np.generic, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None
    entry: str | None = None


@dataclass(frozen=True)
class Raw:
    """The first output of `launches`, run in order on row-major sources. `others` are the rest's dtypes and shapes."""

    launches: tuple[Launch, ...]
    others: tuple[tuple[np.dtype[Any], Shape], ...] = ()
    flops: int = 0


@dataclass(frozen=True)
class Other:
    """One of the further outputs of its source, a Raw."""

    place: int


Primitive = (
    Placeholder | Constant | Index | View | Reshape | Map | Gather | Reduce | Contract | Write | Scatter | Raw | Other
)
