"""Activation functions."""

import math
from typing import Literal

from clflow.ops.declare.registry import onnx_op
from clflow.ops.onnx.elementwise import erf
from clflow.ops.primitives.lazy import Lazy

Approximation = Literal["none", "tanh"]


@onnx_op("Relu")
def relu(x: Lazy) -> Lazy:
    return x.maximum(0)


@onnx_op("LeakyRelu")
def leaky_relu(x: Lazy, *, alpha: float) -> Lazy:
    return (x < 0).where(x * alpha, x)


@onnx_op("PRelu")
def parametric_relu(x: Lazy, slope: Lazy) -> Lazy:
    return (x < 0).where(x * slope.expand(x.shape), x)


@onnx_op("ThresholdedRelu")
def thresholded_relu(x: Lazy, *, alpha: float) -> Lazy:
    return (x > alpha).where(x, 0)


@onnx_op("Elu")
def elu(x: Lazy, *, alpha: float) -> Lazy:
    return (x < 0).where(alpha * (x.apply("exp") - 1), x)


@onnx_op("Selu")
def selu(x: Lazy, *, alpha: float, gamma: float) -> Lazy:
    return gamma * elu(x, alpha=alpha)


@onnx_op("Celu")
def celu(x: Lazy, *, alpha: float) -> Lazy:
    return alpha * elu(x / alpha, alpha=1)


@onnx_op("Sigmoid")
def sigmoid(x: Lazy) -> Lazy:
    return 1 / (1 + (-x).apply("exp"))


@onnx_op("HardSigmoid")
def hard_sigmoid(x: Lazy, *, alpha: float, beta: float) -> Lazy:
    return (x * alpha + beta).clip(0, 1)


@onnx_op("HardSwish")
def hard_swish(x: Lazy) -> Lazy:
    return x * hard_sigmoid(x, alpha=1 / 6, beta=0.5)


@onnx_op("Swish")
def swish(x: Lazy, *, alpha: float) -> Lazy:
    return x * sigmoid(x * alpha)


@onnx_op("Softplus")
def softplus(x: Lazy) -> Lazy:
    return x.maximum(0) + (-abs(x)).apply("exp").apply("log1p")


@onnx_op("Softsign")
def softsign(x: Lazy) -> Lazy:
    return x / (1 + abs(x))


@onnx_op("Mish")
def mish(x: Lazy) -> Lazy:
    return x * softplus(x).apply("tanh")


@onnx_op("Shrink")
def shrink(x: Lazy, *, bias: float, lambd: float) -> Lazy:
    values = x if x.is_float else x.cast("float32")
    return (values < -lambd).where(values + bias, (values > lambd).where(values - bias, 0)).cast(x.dtype)


@onnx_op("Gelu")
def gelu(x: Lazy, *, approximate: Approximation) -> Lazy:
    if approximate == "tanh":
        return 0.5 * x * (1 + (math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)).apply("tanh"))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@onnx_op("SwiGLU")
def swish_gated(gate: Lazy, x: Lazy, *, alpha: float) -> Lazy:
    return swish(gate, alpha=alpha) * x


@onnx_op("GeGLU")
def gelu_gated(gate: Lazy, x: Lazy, *, approximate: Approximation) -> Lazy:
    return gelu(gate, approximate=approximate) * x
