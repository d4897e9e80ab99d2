"""Products of bytes that give floats, as dynamic quantisation makes them."""

from clflow.ops.declare.ports import Bytes, Floats, Indices
from clflow.ops.declare.registry import microsoft_op
from clflow.ops.errors import OpError
from clflow.ops.onnx.quantised import matmul_integer, quantised, quantize_dynamically
from clflow.ops.primitives.lazy import FLOAT32, INT32, Lazy


@microsoft_op("MatMulIntegerToFloat")
def matmul_to_float(
    a: Bytes,
    b: Bytes,
    a_scale: Floats,
    b_scale: Floats,
    a_zero_point: Bytes | None = None,
    b_zero_point: Bytes | None = None,
    bias: Floats | None = None,
) -> Lazy:
    """MatMulInteger, scaled."""
    total = matmul_integer(a, b, a_zero_point, b_zero_point).cast(FLOAT32)
    y = total * a_scale.cast(FLOAT32).expand(total.shape) * b_scale.cast(FLOAT32).expand(total.shape)
    return (y if bias is None else y + bias.cast(FLOAT32).expand(y.shape)).cast(b_scale.dtype)


@microsoft_op("DynamicQuantizeMatMul")
def matmul_dynamically(
    a: Floats, b: Bytes, b_scale: Floats, b_zero_point: Bytes | None = None, bias: Floats | None = None
) -> Lazy:
    """DynamicQuantizeLinear, and then MatMulIntegerToFloat."""
    rows, scale, zero = quantize_dynamically(a.cast(FLOAT32))
    return matmul_to_float(rows, b, scale, b_scale, zero, b_zero_point, bias)


@microsoft_op("QGemm")
def gemm_quantised(
    a: Bytes,
    a_scale: Floats,
    a_zero_point: Bytes,
    b: Bytes,
    b_scale: Floats,
    b_zero_point: Bytes,
    c: Indices | None = None,
    y_scale: Floats | None = None,
    y_zero_point: Bytes | None = None,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Lazy:
    """Gemm of bytes. The result is float32, unless it is given a scale and a zero point."""
    if (y_scale is None) != (y_zero_point is None):
        raise OpError("give both y_scale and y_zero_point, or neither")
    left, right = a.permute([1, 0] if trans_a else [0, 1]), b.permute([1, 0] if trans_b else [0, 1])
    total = matmul_integer(left, right, a_zero_point, b_zero_point)
    total = total if c is None else total + c.cast(INT32).expand(total.shape)
    factor = alpha * a_scale.cast(FLOAT32).reshape(()) * b_scale.cast(FLOAT32)
    if y_scale is None or y_zero_point is None:
        return total.cast(FLOAT32) * factor.expand(total.shape)
    factor = factor / y_scale.cast(FLOAT32).reshape(())
    return quantised(total.cast(FLOAT32) * factor.expand(total.shape), y_zero_point.reshape(()), y_zero_point.dtype)
