"""The spectra that speech models take."""

import math
from functools import lru_cache
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Floats, Range
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError
from clflow.ops.primitives.indexing import pad
from clflow.ops.primitives.lazy import FLOAT32, Lazy, constant, full
from clflow.ops.primitives.reduction import contract, reduce
from clflow.ops.primitives.scope import full_precision

_FLOOR = 1e-10
_DECADES = 8  # that are kept below the loudest value
# Slaney's scale has a mel for each 200 / 3 Hz up to the knee, and above it 27 for each factor of 6.4.
_KNEE_HZ, _KNEE_MELS, _LOG_STEP = 1000, 15, math.log(6.4) / 27


@op("audio.LogMel", output="features")
def log_mel(
    audio: Floats,
    rate: Annotated[int, Range(1000, 1_000_000)] = 16000,
    mels: Annotated[int, Range(1, 1024)] = 80,
    window: Annotated[int, Range(16, 4096)] = 400,
    hop: Annotated[int, Range(1, 4096)] = 160,
    seconds: Annotated[float, Range(0, 86_400)] = 30.0,
) -> Lazy:
    """Make batch × mels × frames of samples, or of a batch of them, as Whisper takes it. Its large-v3 has 128 `mels`.

    The sound is filled out with silence to `seconds`; with 0, it keeps its length.
    """
    if audio.rank not in (1, 2):
        raise OpError(f"expected samples, or a batch of them, not {audio}", "audio")
    samples = audio.cast(FLOAT32).along(2 - audio.rank, 2)
    length = round(seconds * rate) or samples.shape[1]
    if samples.shape[1] > length:
        advice = "give io.ReadAudio this rate, and seconds to cut it into pieces"
        raise OpError(f"{samples.shape[1]:,} samples are more than {seconds:g} s at {rate:,} Hz; {advice}", "audio")
    frames = length // hop
    if frames == 0 or samples.shape[0] == 0:
        return full((samples.shape[0], mels, frames), 0, FLOAT32)
    with full_precision():
        samples = pad(samples, {1: (0, length - samples.shape[1])})
        windows = pad(samples, {1: (window // 2, window // 2)}, "reflect").windows(1, window, hop).slice(1, 0, frames)
        parts = contract(windows, constant(_fourier_basis(window)), batch=0, depth=1).split(2, 2, window // 2 + 1)
        powers = contract(reduce(parts * parts, "add", [2], keep=False), constant(_filters(rate, mels, window)), 0, 1)
        decades = powers.maximum(_FLOOR).apply("log") * (1 / math.log(10))
        decades = decades.maximum(reduce(decades, "maximum", [1, 2]) - _DECADES)
        return ((decades + 4) / 4).move_axis(1, 2)


@lru_cache(4)
def _fourier_basis(window: int) -> NDArray[Any]:
    """Cosines and then sines, under a periodic Hann window."""
    angles = 2 * np.pi / window * np.outer(np.arange(window), np.arange(window // 2 + 1))
    return np.asarray(np.hstack([np.cos(angles), np.sin(angles)]) * np.hanning(window + 1)[:-1, None], FLOAT32)


@lru_cache(4)
def _filters(rate: int, mels: int, window: int) -> NDArray[Any]:
    """Triangles of equal area, evenly spaced in mels up to half the rate, as frequencies × mels."""
    top = rate / 2 / _KNEE_HZ
    steps = np.linspace(0, _KNEE_MELS + math.log(top) / _LOG_STEP if top > 1 else _KNEE_MELS * top, mels + 2)
    corners = _KNEE_HZ * np.where(steps > _KNEE_MELS, np.exp((steps - _KNEE_MELS) * _LOG_STEP), steps / _KNEE_MELS)
    low, middle, high = corners[:-2], corners[1:-1], corners[2:]
    frequencies = np.fft.rfftfreq(window, 1 / rate)[:, None]
    triangles = np.minimum((frequencies - low) / (middle - low), (high - frequencies) / (high - middle)).clip(0)
    return np.asarray(triangles * 2 / (high - low), FLOAT32)
