"""What the trace of an export leaves beside its lazy tensors: the ONNX nodes that make some, and what it assumed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from clflow.ops.primitives.kinds import Placeholder
from clflow.ops.primitives.lazy import DType, Lazy
from clflow.ops.primitives.scope import Origin, current
from clflow.ops.primitives.sizes.assumptions import Assumptions, Guard, assumed, assuming
from clflow.ops.primitives.sizes.expressions import Polynomial, atoms_of, constant_of, normalised
from clflow.ops.primitives.sizes.size import free_size

OPSETS = {"": 21, "ai.onnx.ml": 5}
USUAL_COUNT = 11  # stands for a count that depends on data

_DEVICE_LIMITS = 1 << 25  # a size is compared with so large a number only to refuse what a device cannot hold
_TRUTHS = ("less", "equal")


@dataclass(frozen=True)
class Unknown:
    """A size that only the running model knows. The trace goes on with `sample`."""

    sample: int


@dataclass(frozen=True)
class Condition:
    """The model must fail if the scalar `failed` is true, or if any of the guards does not hold."""

    origin: Origin
    message: str
    guards: Sequence[Guard] = ()
    failed: Lazy | None = None


@dataclass(frozen=True)
class Subgraph:
    """A branch or a loop's body. The tensors whose serials are `start` or more are its own."""

    start: int
    inputs: Sequence[Lazy]
    outputs: Sequence[Lazy]
    conditions: Sequence[Condition]


@dataclass(frozen=True, eq=False)
class Call:
    """One ONNX node. An attribute may be a Subgraph."""

    operator: str
    inputs: Sequence[Lazy | None]
    attributes: Mapping[str, Any]
    outputs: Sequence[Lazy] = ()


@dataclass(frozen=True)
class SizeSource:
    """A free size is a tensor's length along an axis, or if it `is_element`, its value at a row-major place."""

    tensor: Lazy
    place: int
    is_element: bool = False


@dataclass
class Record:
    """`samples` and `sources` have an entry for each free size.

    `originals` has what the trace gave for a tensor that now comes from a call, or for an input, its sample.
    """

    samples: list[int] = field(default_factory=list)
    sources: dict[int, SizeSource] = field(default_factory=dict)
    calls: dict[Lazy, Call] = field(default_factory=dict)
    originals: dict[Lazy, Lazy] = field(default_factory=dict)
    conditions: list[Condition] = field(default_factory=list)

    def tensor(self, dtype: DType, shape: Sequence[int | Unknown]) -> Lazy:
        """One that the model is given, or that a call makes."""
        axes = {}
        sizes = []
        for axis, size in enumerate(shape):
            if isinstance(size, Unknown):
                axes[len(self.samples)] = axis
                size = self._free(size.sample)
            sizes.append(size)
        with assuming(assumed().fork(self.samples, settled=True)):  # a sample of 0 must not become a condition
            tensor = Lazy(Placeholder(-1), [], dtype, sizes)
        self.sources |= {number: SizeSource(tensor, axis) for number, axis in axes.items()}
        return tensor

    def elements(self, tensor: Lazy, samples: Sequence[int]) -> list[int]:
        """Its values, as free sizes."""
        for place in range(len(samples)):
            self.sources[len(self.samples) + place] = SizeSource(tensor, place, is_element=True)
        return list(map(self._free, samples))

    def _free(self, sample: int) -> int:
        self.samples.append(int(sample))
        size: int = free_size(len(self.samples) - 1)
        return size

    def call(
        self,
        operator: str,
        inputs: Sequence[Lazy | None],
        forms: Sequence[tuple[DType, Sequence[int | Unknown]]],
        **attributes: Any,
    ) -> list[Lazy]:
        outputs = [self.tensor(*form) for form in forms]
        self.calls |= dict.fromkeys(outputs, Call(operator, inputs, attributes, outputs))
        return outputs

    def require(self, failed: Lazy, message: str) -> None:
        self.conditions.append(Condition(current.get().origin, message, failed=failed))


class ExportAssumptions(Assumptions):
    """A kernel needs to know that a size is not 0 or 1, and within its device's limits. A model does not."""

    def are_equal(self, left: Polynomial, right: Polynomial) -> bool:
        is_truth = any(atom.function in _TRUTHS or "bool" in atom.operands for atom in atoms_of(left))
        if constant_of(right) in (0, 1) and not is_truth and self.value(left) != self.value(right):
            return False
        return super().are_equal(left, right)

    def is_negative(self, polynomial: Polynomial) -> bool:
        if abs(normalised(polynomial)[2]) >= _DEVICE_LIMITS:
            return bool(self.value(polynomial) < 0)
        return super().is_negative(polynomial)

    def guards(self, least_free: int = 0) -> list[Guard]:
        return super().guards(least_free)
