"""What a plan is made of: storages, and the steps that fill them."""

from dataclasses import dataclass, field
from typing import Any

from numpy.typing import NDArray

from clflow.dataflow.compiler.codegen.task import Kernel
from clflow.devices import Device
from clflow.ops.primitives.lazy import DType
from clflow.ops.primitives.scope import Origin


@dataclass(eq=False)
class Storage:
    """Memory for one tensor on one device. It is the run's `slot`, the constant `array`, or filled by steps.

    One that is the same in every run has a `content_key`: equal keys mean equal contents, in any plan.
    """

    dtype: DType
    size: int
    device: Device
    origin: Origin
    slot: int | None = None
    array: NDArray[Any] | None = None
    content_key: str | None = None

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


@dataclass(eq=False)
class Step:
    """A kernel, or with none, a copy from another device.

    `nodes` has the FLOPs of each node in it, the busiest first. It may write over one of `overwritable`.
    """

    target: Storage
    reads: list[Storage]
    nodes: dict[Origin, int]
    kernel: Kernel | None = None
    overwritable: list[Storage] = field(default_factory=list)
    others: list[Storage] = field(default_factory=list)  # what a hand-written kernel writes besides

    @property
    def targets(self) -> list[Storage]:
        return [self.target, *self.others]

    @property
    def origin(self) -> Origin:
        return next(iter(self.nodes))
