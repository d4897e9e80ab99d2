"""Collect the nodes and weights of one ONNX graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper

from clflow.ops.errors import OpError

_MOST_COMPARED = 4096  # elements of an array that is told from others by its values, and not by its place in memory


class UnwritableError(OpError):
    """The node works, and ONNX has no form for it."""

    START = "cannot be exported"

    def __init__(self, reason: str):
        super().__init__(f"{self.START}: {reason}")


@dataclass
class Shared:
    """What all the graphs of a model have in common. `place` is the workflow's node that is being written."""

    weights: dict[str, NDArray[Any]] = field(default_factory=dict)
    weight_names: dict[object, str] = field(default_factory=dict)
    taken: set[str] = field(default_factory=set)
    counts: Counter[str] = field(default_factory=Counter)
    place: str = ""

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self.taken:
            self.counts[wanted] += 1
            name = f"{wanted}_{self.counts[wanted]}"
        self.taken.add(name)
        return name


def element_type(dtype: DTypeLike) -> int:
    number = int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    if number > onnx.TensorProto.INT4:
        raise UnwritableError(f"{np.dtype(dtype).name} is newer than the model's opset")
    return number


def described(name: str, dtype: DTypeLike, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    sizes = [size if isinstance(size, int | str) else None for size in shape]
    return helper.make_tensor_value_info(name, element_type(dtype), sizes)


class Nodes:
    """Values go by their names. Asking twice for the same node gives the same one."""

    def __init__(self, shared: Shared):
        self.shared = shared
        self.written: list[onnx.NodeProto] = []
        self._known: dict[object, str] = {}

    def __call__(self, operator: str, *inputs: str, **attributes: Any) -> str:
        key = (operator, inputs, repr(attributes))
        if key not in self._known:
            (self._known[key],) = self.add(operator, inputs, attributes)
        return self._known[key]

    def add(
        self, operator: str, inputs: Sequence[str], attributes: dict[str, Any], count: int = 1, name: str = ""
    ) -> list[str]:
        """The names of its `count` outputs. An attribute may be given as ONNX's own message."""
        name = self.shared.unique(name or f"{self.shared.place}/{operator}")
        outputs = [self.shared.unique(f"{name}:{place}") for place in range(count)]
        domain, _, operator = operator.rpartition(".")
        node = helper.make_node(operator, inputs, outputs, name, domain=domain or None)
        for key, value in attributes.items():
            node.attribute.append(value if isinstance(value, onnx.AttributeProto) else attribute(key, value))
        self.written.append(node)
        return outputs

    def constant(self, values: ArrayLike, dtype: DTypeLike | None = None) -> str:
        array = np.asarray(values, dtype)
        element_type(array.dtype)
        if array.size > _MOST_COMPARED:
            content: object = (array.ctypes.data, array.strides)
        else:
            content = repr(array.tolist()) if array.dtype.hasobject else array.tobytes()
        key = (array.dtype, array.shape, content)
        if key not in self.shared.weight_names:
            name = self.shared.weight_names[key] = self.shared.unique(f"{self.shared.place}/constant")
            self.shared.weights[name] = array
        return self.shared.weight_names[key]

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def cast(self, name: str, source: DTypeLike, target: DTypeLike) -> str:
        return name if np.dtype(source) == np.dtype(target) else self("Cast", name, to=element_type(target))

    def reshape(self, name: str, shape: str) -> str:
        return self("Reshape", name, shape, allowzero=1)

    def along(self, operator: str, name: str, axes: Sequence[int]) -> str:
        """Squeeze or Unsqueeze. One that undoes the other needs no node."""
        if not axes:
            return name
        listed = self.integers(*axes)
        result = self(operator, name, listed)
        opposite = "Squeeze" if operator == "Unsqueeze" else "Unsqueeze"
        self._known.setdefault((opposite, (result, listed), repr({})), name)
        return result


def attribute(key: str, value: Any, kind: Any = None) -> onnx.AttributeProto:
    value = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
    return helper.make_attribute(key, value, attr_type=kind)
