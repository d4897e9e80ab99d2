"""Whether a device can run an op, judged from the device's features."""

import numpy as np
from numpy.typing import DTypeLike

from clflow.devices import Device
from clflow.ops.declare.registry import find_op
from clflow.ops.errors import OpError
from clflow.ops.primitives.types import DTYPES, TEXT, dtype_named


def supports(device: Device, op: str, dtype: DTypeLike = "float32") -> bool:
    """Whether the op exists, takes data of this dtype, and can run on the device with it."""
    try:
        ports = [port for port in find_op(op).ports if port.takes_tensor]
    except OpError:
        return False
    kind = dtype_named(dtype) if dtype == "string" else np.dtype(dtype)
    data = [port for port in ports if port.dtypes is None or len(port.dtypes) > 1] or ports
    taken = not data or not data[0].dtypes or kind in data[0].dtypes
    return taken and kind in (*DTYPES, TEXT) and (kind != np.float64 or "float64" in device.precisions) and device.valid


def can_infer(device: Device) -> bool:
    """Whether the device runs the ops that networks are made of."""
    return all(supports(device, op) for op in ("Conv", "MatMul", "Softmax"))


def can_train(device: Device) -> bool:
    """Training needs ONNX's Gradient as well."""
    return can_infer(device) and supports(device, "Gradient")
