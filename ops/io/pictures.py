"""What every decoder of pictures gives, and the limits that they share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.errors import OpError

MOST_PIXELS = 500_000_000
MOST_PICTURES = 1_000_000  # planes or frames in one file

DAMAGED = "it is cut short or damaged"

Dpi = tuple[float, float]  # across and down


@dataclass(frozen=True)
class Picture:
    """Height × width × channels as they are stored, and the EXIF `orientation` that says how to turn them upright."""

    pixels: NDArray[Any]
    profile: bytes | None = None
    dpi: Dpi | None = None
    orientation: int = 1


@dataclass(frozen=True)
class Contents:
    """The pictures of one file, which `read` decodes by their number from 0.

    `missing` says why there should be more. An `animated` file's pictures are frames, and its `still` stands for all.
    """

    count: int
    read: Callable[[int], Picture]
    missing: str | None = None
    animated: bool = False
    still: int = 0


def check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise OpError(f"{width} × {height} is over the limit of {MOST_PIXELS:,} pixels")


def check_count(count: int) -> None:
    if count > MOST_PICTURES:
        raise OpError(f"it is over the limit of {MOST_PICTURES:,} planes or frames in a file")


def vips() -> Any:
    import pyvips  # slow to load, and a model alone does not need it

    pyvips.cache_set_max(0)
    return pyvips


def to_srgb(pixels: NDArray[Any], space: str, profile: bytes | None) -> NDArray[np.uint8]:
    """From the colour `space` of that name in libvips. Further channels are kept."""
    image = vips().Image.new_from_array(pixels, interpretation=space).copy()
    if profile:
        image.set_type(vips().GValue.blob_type, "icc-profile-data", profile)
    return np.atleast_3d(image.colourspace("srgb").numpy())
