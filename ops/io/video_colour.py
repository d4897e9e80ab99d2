"""Turn a decoded frame into 8-bit RGB of BT.709's primaries, as a player on an ordinary screen shows it."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Matrices, transfers and primaries have the numbers of ITU-T H.273, as in FFmpeg.
BT709 = 1
BT601 = 6
_BT2020 = 9
_PQ = 16
_HLG = 18
HDR_TRANSFERS = {_PQ: "PQ", _HLG: "HLG"}

_CONVERTED_MATRICES = (BT709, 4, 5, BT601, 7, _BT2020)  # the others say nothing, or are refused by swscale
_D65 = (0.3127, 0.3290)
_BT709_CORNERS = ((0.640, 0.330), (0.300, 0.600), (0.150, 0.060))
_P3_CORNERS = ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060))
_WIDE_CORNERS = {_BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)), 11: _P3_CORNERS, 12: _P3_CORNERS}

_WHITE_NITS = 203  # what SDR's white is shown at in HDR, by ITU-R BT.2408
_HLG_PEAK_NITS = 1000
_GAMMA = 2.4  # of an SDR screen, by BT.1886
_KNEE = 0.8  # light up to this share of white is kept, and all that is brighter is fitted in the rest
_CODES = 4096
_FULL_CODE = 4080  # swscale's white in 12 bits
_LEVELS = 65_535
_STRIP_PIXELS = 32_768  # so that a strip's floats stay in the processor's cache


def usual_matrix(width: int, height: int) -> int:
    """What players take a video that states none for."""
    return BT709 if width >= 1280 or height > 576 else BT601


def to_rgb(frame: Any, width: int, height: int) -> NDArray[np.uint8]:
    is_hdr = frame.color_trc in HDR_TRANSFERS
    primaries = frame.color_primaries
    if is_hdr and primaries != BT709 and primaries not in _WIDE_CORNERS:
        primaries = _BT2020
    if not frame.format.is_rgb and frame.colorspace not in _CONVERTED_MATRICES:
        frame.colorspace = _BT2020 if primaries == _BT2020 else usual_matrix(frame.width, frame.height)
    if is_hdr or primaries in _WIDE_CORNERS:
        return _mapped(frame.reformat(width, height, "gbrp12le", interpolation="BICUBIC"), frame.color_trc, primaries)
    pixels: NDArray[np.uint8] = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="BICUBIC")
    return pixels


def _mapped(frame: Any, transfer: int, primaries: int) -> NDArray[np.uint8]:
    """Through linear light. swscale's own colour management takes seconds to start, and is slower after that."""
    green, blue, red = (np.frombuffer(plane, "<u2").reshape(frame.height, -1) for plane in frame.planes)
    to_xyz = _to_xyz(_WIDE_CORNERS.get(primaries, _BT709_CORNERS))
    to_bt709 = np.linalg.solve(_to_xyz(_BT709_CORNERS), to_xyz).astype(np.float32)
    luminance = to_xyz[1].astype(np.float32)
    pixels = np.empty((frame.height, frame.width, 3), np.uint8)
    rows = max(1, _STRIP_PIXELS // frame.width)
    for top in range(0, frame.height, rows):
        codes = np.stack([plane[top : top + rows, : frame.width].ravel() for plane in (red, green, blue)])
        light = _light_of_codes(transfer).take(codes, mode="clip")
        if transfer == _HLG:  # from the scene's light to the screen's, by BT.2100
            light *= (luminance @ light) ** 0.2 * (_HLG_PEAK_NITS / _WHITE_NITS)
        light = to_bt709 @ light
        if transfer in HDR_TRANSFERS:
            light *= _compression(light.max(axis=0))
        levels = (light * _LEVELS + 0.5).astype(np.intp)
        for channel in range(3):
            strip = _codes_of_light().take(levels[channel], mode="clip")
            pixels[top : top + rows, :, channel] = strip.reshape(-1, frame.width)
    return pixels


def _compression(brightest: NDArray[np.float32]) -> NDArray[np.float32]:
    """Reinhard's curve above the knee, as one factor for all three channels, which keeps the hue."""
    brightest = np.maximum(brightest, _KNEE)
    room = 1 - _KNEE
    compressed = 1 - room * room / (brightest - _KNEE + room)
    return np.asarray(compressed / brightest, np.float32)


def _to_xyz(corners: tuple[tuple[float, float], ...]) -> NDArray[np.float64]:
    points = np.array([(x / y, 1, (1 - x - y) / y) for x, y in (*corners, _D65)]).T
    matrix: NDArray[np.float64] = points[:, :3] * np.linalg.solve(points[:, :3], points[:, 3])
    return matrix


@cache
def _light_of_codes(transfer: int) -> NDArray[np.float32]:
    """In units of SDR's white; but for HLG, the scene's light from 0 to 1. The constants are BT.2100's."""
    signal = np.minimum(np.arange(_CODES) / _FULL_CODE, 1)
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light = nits / _WHITE_NITS
    elif transfer == _HLG:
        light = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12)
    else:
        light = signal**_GAMMA
    return np.asarray(light, np.float32)


@cache
def _codes_of_light() -> NDArray[np.uint8]:
    return np.asarray(np.rint(255 * np.linspace(0, 1, _LEVELS + 1) ** (1 / _GAMMA)), np.uint8)
