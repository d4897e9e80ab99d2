"""Activations, and products with an activation or a transposition built in."""

from collections.abc import Callable
from typing import Literal

from clflow.ops.declare.ports import Floats
from clflow.ops.declare.registry import microsoft_op
from clflow.ops.errors import OpError
from clflow.ops.onnx import activations
from clflow.ops.onnx.conv import AutoPad, conv
from clflow.ops.onnx.linear import gemm, matmul
from clflow.ops.primitives.lazy import Lazy

Activation = Literal["", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "HardSigmoid", "HardSwish", "Clip"]

# Each function, and how many parameters it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Lazy], int]] = {
    "": (lambda x: x, 0),
    "Relu": (activations.relu, 0),
    "Tanh": (lambda x: x.apply("tanh"), 0),
    "Sigmoid": (activations.sigmoid, 0),
    "LeakyRelu": (lambda x, alpha: activations.leaky_relu(x, alpha=alpha), 1),
    "HardSigmoid": (lambda x, alpha, beta: activations.hard_sigmoid(x, alpha=alpha, beta=beta), 2),
    "HardSwish": (activations.hard_swish, 0),
    "Clip": (Lazy.clip, 2),
}


def _activated(x: Lazy, name: Activation, parameters: list[float]) -> Lazy:
    function, count = _ACTIVATIONS[name]
    if len(parameters) < count:
        raise OpError(f"{name} needs {count} parameters, not {len(parameters)}", "activation")
    return function(x, *parameters[:count])


@microsoft_op("Gelu")
def gelu(x: Floats) -> Lazy:
    """Gelu, by the error function."""
    return activations.gelu(x, approximate="none")


@microsoft_op("BiasGelu")
def bias_gelu(a: Floats, b: Floats) -> Lazy:
    """Gelu of a sum."""
    return gelu(a + b.expand(a.shape))


@microsoft_op("FastGelu")
def fast_gelu(x: Floats, bias: Floats | None = None) -> Lazy:
    """Gelu, by tanh."""
    return activations.gelu(x if bias is None else x + bias.expand(x.shape), approximate="tanh")


@microsoft_op("QuickGelu")
def quick_gelu(x: Floats, alpha: float = 1.702) -> Lazy:
    """Gelu, by a sigmoid."""
    return activations.swish(x, alpha=alpha)


@microsoft_op("FusedConv")
def fused_conv(
    x: Floats,
    w: Floats,
    b: Floats | None = None,
    z: Floats | None = None,
    activation: Activation = "",
    activation_params: list[float] | None = None,
    auto_pad: AutoPad = "NOTSET",
    group: int = 1,
    dilations: list[int] | None = None,
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Lazy:
    """Conv, plus `z`, through an activation."""
    y = conv(
        x,
        w,
        b,
        auto_pad=auto_pad,
        group=group,
        dilations=dilations,
        kernel_shape=kernel_shape,
        pads=pads,
        strides=strides,
    )
    return _activated(y if z is None else y + z.expand(y.shape), activation, activation_params or [])


@microsoft_op("FusedGemm")
def fused_gemm(
    a: Floats,
    b: Floats,
    c: Floats | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    activation: Activation = "",
    activation_alpha: float | None = None,
    activation_beta: float | None = None,
) -> Lazy:
    """Gemm through an activation."""
    y = gemm(a, b, c, alpha=alpha, beta=beta, trans_a=trans_a, trans_b=trans_b)
    return _activated(y, activation, [each for each in (activation_alpha, activation_beta) if each is not None])


@microsoft_op("FusedMatMul")
def fused_matmul(
    a: Floats,
    b: Floats,
    alpha: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
    trans_batch_a: int = 0,
    trans_batch_b: int = 0,
) -> Lazy:
    """MatMul, scaled, of operands that may be transposed."""

    def arranged(x: Lazy, transposed: int, batch_second: int) -> Lazy:
        x = x.move_axis(0, -2) if batch_second else x
        return x.move_axis(-2, -1) if transposed and x.rank > 1 else x

    y = matmul(arranged(a, trans_a, trans_batch_a), arranged(b, trans_b, trans_batch_b))
    return y if alpha == 1 else y * alpha
