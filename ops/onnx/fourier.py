"""Fourier transforms, as products with tables of twiddle factors, and the mel filter bank."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.linear import matmul
from clflow.ops.onnx.reductions import wide
from clflow.ops.primitives.evaluate import number
from clflow.ops.primitives.indexing import concatenate, pad, take
from clflow.ops.primitives.lazy import FLOAT32, INT64, DType, Lazy, arange, constant, full
from clflow.ops.primitives.scope import full_precision
from clflow.ops.primitives.shapes import MOST_ELEMENTS

_MOST_DIRECT = 256  # points; a longer transform is split into two shorter ones


def _turns(numerators: Lazy, length: int, dtype: DType) -> Lazy:
    """exp(-2πi × numerators / length), as [..., 2]. Whole quarter turns are taken off in integers, and so are exact."""
    scaled = 4 * numerators.apply("fmod", length)
    quarters = (scaled + length // 2) / length
    angles = (scaled - quarters * length).cast(dtype) * (math.pi / 2 / length)
    cosine, sine = (angles.apply(function).contiguous().along(0, angles.rank + 1) for function in ("cos", "sin"))
    # -sin(x) is cos(x + a quarter turn), so each part is a cosine.
    turned = quarters.along(0, angles.rank + 1) + arange(2).cast(INT64)
    size = (turned & 1).equal(0).where(cosine, sine)
    return ((turned + 1) & 2).equal(0).where(size, -size).contiguous()


@lru_cache(32)
def _matrix(length: int, parts: int, dtype: DType) -> NDArray[Any]:
    """From points of one or two parts to bins of two."""
    angles = -2 * np.pi * (np.outer(np.arange(length), np.arange(length)) % length) / length
    turns = np.round(np.cos(angles), 15) + 1j * np.round(np.sin(angles), 15)  # exact at the quarter turns
    return np.stack([turns, 1j * turns][:parts], 1).view(np.float64).reshape(length * parts, -1).astype(dtype)


def _times(x: Lazy, factors: Lazy) -> Lazy:
    if x.shape[-1] == 1:
        return x * factors
    real, imaginary = factors.slice(-1, 0, 1), factors.slice(-1, 1)
    return x * real + x.slice(-1, None, None, -1) * (imaginary * constant([-1, 1], x.dtype))


def _conjugate(x: Lazy) -> Lazy:
    return x if x.shape[-1] == 1 else x * constant([1, -1], x.dtype)


def _forward(x: Lazy) -> Lazy:
    """The transform of [..., point, part], as [..., bin, 2]."""
    batch = x.shape[:-2]
    length, parts = map(int, x.shape[-2:])  # its method follows the factors of the length
    if length <= _MOST_DIRECT:
        return matmul(x.reshape((*batch, length * parts)), constant(_matrix(length, parts, x.dtype))).split(
            -1, length, 2
        )
    inner = next(each for each in range(math.isqrt(length), 0, -1) if length % each == 0)
    if inner == 1:
        return _by_convolution(x)
    outer = length // inner  # Cooley and Tukey
    first = _forward(x.split(-2, outer, inner).move_axis(-3, -2))
    products = arange(inner).cast(INT64).along(0, 2) * arange(outer).cast(INT64)
    turned = _times(first, _turns(products, length, x.dtype))
    return _forward(turned.move_axis(-3, -2)).move_axis(-3, -2).reshape((*batch, length, 2))


def _by_convolution(x: Lazy) -> Lazy:
    """Bluestein's way for a prime length: convolve with a chirp, through transforms of a power of two."""
    length = x.shape[-2]
    axis = x.rank - 2
    size = 1 << (2 * length).bit_length()
    places = arange(length).cast(INT64)
    chirp = _turns(places * places, 2 * length, x.dtype)
    gap = full((size - 2 * length + 1, 2), 0, x.dtype)
    wrapped = _conjugate(concatenate([chirp, gap, chirp.slice(0, None, 0, -1)], 0))
    spectrum = _times(_forward(pad(_times(x, chirp), {axis: (0, size - length)})), _forward(wrapped) / size)
    return _times(_conjugate(_forward(_conjugate(spectrum))).slice(axis, 0, length), chirp)


def _require_parts(x: Lazy) -> None:
    if x.rank < 2 or x.shape[-1] not in (1, 2):
        raise OpError(
            f"the last axis holds a real part, or that and an imaginary one, unlike {describe_shape(x.shape)}"
        )


@onnx_op("DFT")
def dft(x: Lazy, length: Lazy | None, axis: Lazy | int | None = None, *, inverse: int, onesided: int) -> Lazy:
    _require_parts(x)
    along = x.axis(-2 if axis is None else axis if isinstance(axis, int) else number(axis))
    last = x.rank - 2
    if along > last:
        raise OpError("the last axis holds the parts of a complex number, and cannot be transformed", "axis")
    halved = inverse and onesided
    count = number(length) if length is not None else 2 * x.shape[along] - 2 if halved else x.shape[along]
    if count < 1:
        raise OpError(f"a transform cannot have {count} points")
    if count > MOST_ELEMENTS:
        raise OpError(f"a transform of {count:,} points is over the limit of {MOST_ELEMENTS:,}")
    with full_precision():
        points = wide(x).move_axis(along, last)
        used = count // 2 + 1 if halved else count
        points = pad(points.slice(last, 0, used), {last: (0, max(0, used - x.shape[along]))})
        if halved:  # the other bins are these, mirrored and conjugated
            bins = arange(count)
            mirrored = take(points, last, bins.minimum(count - bins))
            points = (bins < used).along(0, 2).where(mirrored, _conjugate(mirrored))
        y = _conjugate(_forward(_conjugate(points))) / count if inverse else _forward(points)
        y = y.slice(-1, 0, 1) if halved else y.slice(last, 0, count // 2 + 1) if onesided else y
        return y.move_axis(last, along).cast(x.dtype)


@onnx_op("STFT")
def stft(signal: Lazy, step: Lazy, window: Lazy | None, length: Lazy | None, *, onesided: int) -> Lazy:
    signal = signal.along(0, 3) if signal.rank == 2 else signal  # as torch exports it
    _require_parts(signal)
    hop = number(step)
    size = number(length) if length is not None else signal.shape[1] if window is None else window.size
    if signal.rank != 3 or hop < 1 or not 0 < size <= signal.shape[1]:
        raise OpError(f"frames of {size}, {hop} apart, do not fit a signal of {describe_shape(signal.shape)}")
    frames = wide(signal).windows(1, size, hop).move_axis(3, 2)
    frames = frames if window is None else frames * wide(window).reshape([size, 1])
    return dft(frames, None, inverse=0, onesided=onesided).cast(signal.dtype)


@onnx_op("MelWeightMatrix")
def mel_weights(bands: Lazy, length: Lazy, rate: Lazy, lowest: Lazy, highest: Lazy, *, output_datatype: DType) -> Lazy:
    count, points = number(bands), number(length)
    if count < 0 or points < 0:
        raise OpError(f"{count} bands of a transform of {points} points make no matrix")
    with full_precision():
        low, high = ((edge.reshape(()).cast(FLOAT32) / 700).apply("log1p") for edge in (lowest, highest))
        hertz = 700 * (low + arange(count + 2).cast(FLOAT32) * ((high - low) / (count + 2))).apply("expm1")
        edges = ((points + 1) * hertz / rate.reshape(()).cast(FLOAT32)).apply("floor")
        left, centre, right = (edges.slice(0, start, start + count) for start in range(3))
        bins = arange(points // 2 + 1).cast(FLOAT32).along(0, 2)
        slope = (bins < centre).where((bins - left) / (centre - left), (right - bins) / (right - centre))
        return bins.equal(centre).where(1, slope.maximum(0)).cast(output_datatype)
