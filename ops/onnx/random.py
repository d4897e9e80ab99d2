"""Random operators. Each element is a hash of its place and a key, so every device draws the same numbers."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.shapes import sizes_of
from clflow.ops.primitives import scope
from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.lazy import BOOL, FLOAT32, INT32, DType, Lazy, arange, constant, full
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.scan_sort import cumulative
from clflow.ops.primitives.tracer import tracer

RANDOM_OPS = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")


def _mixed(x: Lazy) -> Lazy:
    """A bijection on uint32 in which every bit of the result depends on every bit given: MurmurHash3's last step."""
    x = (x ^ x >> 16) * 0x85EBCA6B
    x = (x ^ x >> 13) * 0xC2B2AE35
    return x ^ x >> 16


def _uniform(shape: Sequence[int], seed: float | None, stream: int = 0) -> Lazy:
    """float32 in [0, 1). With a seed every run draws the same; without, each node and each run draws its own."""
    run, *turns = tracer().clocks()
    source = scope.current.get().origin.name if seed is None else float(seed)
    digest = hashlib.blake2b(repr((source, stream)).encode(), digest_size=8).digest()
    first, second = map(constant, np.frombuffer(digest, "<u4"))
    for clock in [run if seed is None else run * 0, *turns]:  # and never a constant, which the host might work out
        first = _mixed(first + clock.cast(np.uint32))
        second = _mixed(second ^ first)
    bits = _mixed(_mixed(arange(math.prod(shape)).cast(np.uint32) ^ first) + second)
    return ((bits >> 8).cast(INT32).cast(FLOAT32) * 2.0**-24).reshape(shape)


@onnx_op("RandomUniform")
def uniform(*, shape: list[int], dtype: DType, low: float, high: float, seed: float | None = None) -> Lazy:
    return (_uniform(sizes_of(shape), seed) * (high - low) + low).cast(dtype)


@onnx_op("RandomNormal")
def normal(*, shape: list[int], dtype: DType, mean: float, scale: float, seed: float | None = None) -> Lazy:
    """By the Box-Muller transform."""
    radius = (-2 * (1 - _uniform(sizes_of(shape), seed)).apply("log")).apply("sqrt")
    return (radius * (2 * math.pi * _uniform(shape, seed, 1)).apply("cos") * scale + mean).cast(dtype)


@onnx_op("RandomUniformLike")
def uniform_like(x: Lazy, *, low: float, high: float, dtype: DType | None = None, seed: float | None = None) -> Lazy:
    return uniform(shape=list(x.shape), dtype=x.dtype if dtype is None else dtype, low=low, high=high, seed=seed)


@onnx_op("RandomNormalLike")
def normal_like(x: Lazy, *, mean: float, scale: float, dtype: DType | None = None, seed: float | None = None) -> Lazy:
    return normal(shape=list(x.shape), dtype=x.dtype if dtype is None else dtype, mean=mean, scale=scale, seed=seed)


@onnx_op("Bernoulli")
def bernoulli(chance: Lazy, *, dtype: DType | None = None, seed: float | None = None) -> Lazy:
    return (_uniform(chance.shape, seed) < chance.cast(FLOAT32)).cast(chance.dtype if dtype is None else dtype)


@onnx_op("Multinomial")
def multinomial(logits: Lazy, *, dtype: DType, sample_size: int, seed: float | None = None) -> Lazy:
    if logits.rank != 2 or logits.shape[1] == 0:
        raise OpError(f"expected a batch of classes, not {describe_shape(logits.shape)}", "input")
    with scope.full_precision():
        values = logits.cast(FLOAT32)
        bounds = cumulative((values - reduce(values, "maximum", [1])).apply("exp"), 1).along(0, 3)
        draws = _uniform(sizes_of([logits.shape[0], 1, sample_size]), seed) * bounds.slice(1, -1)
        return reduce((bounds.slice(1, 0, -1) <= draws).cast(INT32), "add", [1], keep=False).cast(dtype)


@onnx_op("Dropout")
def dropout(
    x: Lazy,
    ratio: Lazy | float | None = None,
    training_mode: Lazy | None = None,
    *,
    opset: int,
    seed: int | None = None,
    is_test: int = 1,
) -> tuple[Lazy, Lazy]:
    if training_mode is None or not number(training_mode):
        return x, full(x.shape, 1, BOOL if opset >= 10 else x.dtype)
    share = ratio.reshape(()).cast(FLOAT32) if isinstance(ratio, Lazy) else constant(0.5, FLOAT32)
    kept = _uniform(x.shape, seed) >= share
    values = x.widened()
    return kept.where(values / (1 - share).cast(values.dtype), 0).cast(x.dtype), kept
