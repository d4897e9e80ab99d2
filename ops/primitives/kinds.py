"""The primitives: what a lazy tensor can be."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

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
class SizeValue:
    """A scalar that follows from the run's free sizes. A kernel gets it as an argument."""

    value: Any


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
class Codes:
    """Weights of a few `bits` each, as rows of int32 words, with a scale for each `block` of the depth.

    A block's rows are its float32 scales, its float32 zero points if it `has_zeros`, and then its codes, the first in a
    word's lowest bits. Without zero points, the middle code stands for 0.
    """

    bits: int
    block: int
    has_zeros: bool

    @property
    def rows(self) -> int:
        return 1 + self.has_zeros + self.block * self.bits // 32


@dataclass(frozen=True)
class Contract:
    """[batch..., rows..., depth...] × [batch..., depth..., column], summed over depth.

    Matmul has one depth axis; convolution reads a window view, and has several. The fields count axes.
    Once `packed`, the second source is [batch..., panel, depth..., column in panel]. Only then may it hold
    `codes`; or may both be int32, whose words each hold four bytes to multiply, unsigned on the left.
    Only then too may the left be read through a `mapping`, which on its `padded` axes may leave it, and finds 0 there.
    """

    batch: int
    depth: int
    packed: bool = False
    codes: Codes | None = None
    mapping: Affine = ()
    padded: tuple[int, ...] = ()


@dataclass(frozen=True)
class Write:
    """A part of a Scatter: Gather in reverse. An element whose index is out of range is not written."""

    mapping: Affine
    axes: tuple[int, ...]


@dataclass(frozen=True)
class Scatter:
    """The tensor left by its sources, which are Writes, in their order."""


@dataclass(frozen=True)
class Append:
    """Its first source, a Placeholder, after the Writes and Appends that follow have gone into that same memory.

    They may fill only what nothing has read, so every element is still written once.
    """


@dataclass(frozen=True)
class TemplateLaunch:
    """One of our .cl files. Its arguments are buffers, the count of work-items, and `scalars`.

    `buffers` are places among a Raw's outputs and then its sources; by default, all of them. In the file, $T is the
    first source's type, $combined is `combine` applied to `total` and `value`, and `text` fills in the rest.

    Work-items are short and many if the grain is "fine", and long and few if it is "coarse". With "elements", `items`
    counts elements instead: the device's span of them for a work-item, and that count, come before the scalars.
    """

    file: Path
    items: int
    scalars: tuple[int, ...] = ()
    grain: Literal["fine", "coarse", "elements"] = "fine"
    combine: str = "add"
    text: tuple[tuple[str, str], ...] = ()
    buffers: tuple[int, ...] | None = None


@dataclass(frozen=True, eq=False)
class UserLaunch:
    """The kernel `entry` of a user's program. An argument that is an int is a place, as in TemplateLaunch."""

    text: str
    entry: str
    arguments: tuple[int | np.generic, ...]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...] | None


@dataclass(frozen=True)
class Raw:
    """The first output of `launches`, run in order on row-major sources. `others` are the rest's dtypes and shapes."""

    launches: tuple[TemplateLaunch | UserLaunch, ...]
    others: tuple[tuple[np.dtype[Any], Shape], ...] = ()
    flops: int = 0


@dataclass(frozen=True)
class Other:
    """One of the further outputs of its source, a Raw."""

    place: int


@dataclass(frozen=True, eq=False)
class Composite:
    """An operation that a rule may have a better method for. Its sources are its decomposition, and then its inputs.

    One that is `exact` must not get a method that rounds more.
    """

    name: str
    attributes: Mapping[str, Any]
    exact: bool


Primitive = (
    Placeholder
    | Constant
    | Index
    | SizeValue
    | View
    | Reshape
    | Map
    | Gather
    | Reduce
    | Contract
    | Write
    | Scatter
    | Append
    | Raw
    | Other
    | Composite
)
