"""Have a read node take an array as it would a file with those values."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.ports import Loaded
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.io import audio_reading, images, stacks, tensors, text
from clflow.ops.io.paths import Reader
from clflow.ops.io.pictures import Picture, check_size
from clflow.ops.primitives.types import TEXT, dtype_name

Settings = Mapping[str, Any]  # a node's ports

_MOST_CHANNELS = 4
_MOST_SOUND_CHANNELS = 64  # more are samples along the wrong axis


def readers_of(arrays: tensors.Arrays, op: str, settings: Settings) -> list[Reader]:
    """One for each item."""
    if op == "io.ReadTensor":
        return _one(tensors.chosen(arrays, settings["name"], "what was given"))
    if isinstance(arrays, Mapping):
        raise OpError(f"{op} takes one array, not several by name")
    if not arrays.size:
        raise OpError(f"the array is empty: its shape is {describe_shape(arrays.shape)}")
    return _READERS[op](arrays, settings)


def ending_for(arrays: tensors.Arrays, op: str) -> str:
    """That of a file that could hold them."""
    if op == "io.ReadImage" and isinstance(arrays, np.ndarray) and arrays.dtype in (np.uint8, np.uint16, bool):
        return ".png"
    return _ENDINGS[op]


def is_frame(value: object, op: str) -> bool:
    """Whether it is one frame of a video, rather than a whole one."""
    return op == "io.ReadVideo" and isinstance(value, np.ndarray) and value.ndim < 4


def _one(loaded: Loaded) -> list[Reader]:
    return [(None, lambda: loaded)]


def _refusal(array: NDArray[Any], wanted: str) -> OpError:
    hint = "; give a file's content as bytes" if array.ndim == 1 and array.dtype == np.uint8 else ""
    return OpError(f"expected {wanted}, not {dtype_name(array.dtype)} {describe_shape(array.shape)}{hint}")


def _levels(array: NDArray[Any], *, stored: bool = False) -> NDArray[Any]:
    """A mask is read as a picture of one bit is."""
    if array.dtype.kind not in "biuf":
        raise _refusal(array, "pixels of integers, floats or booleans")
    return array * np.uint8(1 if stored else 255) if array.dtype == bool else array


def _image(array: NDArray[Any], settings: Settings) -> list[Reader]:
    if array.ndim not in (2, 3) or np.atleast_3d(array).shape[2] > _MOST_CHANNELS:
        raise _refusal(array, "a picture of height × width, or height × width × 1 to 4 channels")
    check_size(array.shape[1], array.shape[0])
    picture = Picture(np.atleast_3d(_levels(array, stored=settings["mode"] == "index")))
    return [(None, partial(images.loaded, picture, settings["mode"], settings["background"]))]


def _stack(array: NDArray[Any], settings: Settings) -> list[Reader]:
    if array.ndim not in (2, 3, 4):
        raise _refusal(array, "a stack of depth × height × width, with or without channels, or a picture")
    if array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= _MOST_CHANNELS):
        array = array[None]
    pixels = _levels(array if array.ndim == 4 else array[..., None])
    check_size(pixels.shape[2], pixels.shape[1])
    return [(None, partial(stacks.calibrated, pixels, settings["pixel_size"], settings["z_step"], "an array"))]


def _video(array: NDArray[Any], settings: Settings) -> list[Reader]:
    frames = array if array.ndim == 4 else np.atleast_3d(array)[None]
    if array.dtype != np.uint8 or array.ndim not in (2, 3, 4) or frames.shape[3] > _MOST_CHANNELS:
        raise _refusal(array, "a frame of uint8, as height × width × 1 to 4 channels, or frames × that")
    check_size(frames.shape[2], frames.shape[1])

    def read(number: int) -> Loaded:
        return images.loaded(Picture(frames[number]), "rgb", None)

    if array.ndim < 4:
        return [(None, partial(read, 0))]
    numbers = range(len(frames))[settings["start"] : settings["stop"] : settings["step"]]
    if not numbers:
        raise OpError(f"none of the {len(frames):,} frames lies between start and stop")
    return [(number, partial(read, number)) for number in numbers]


def _audio(array: NDArray[Any], settings: Settings) -> list[Reader]:
    is_sound = array.dtype.kind == "f" or array.dtype in (np.int16, np.int32)
    if not is_sound or array.ndim not in (1, 2) or array[0].size > _MOST_SOUND_CHANNELS:
        raise _refusal(array, "samples, or samples × channels, of floats, int16 or int32")
    if settings["rate"] is None:
        raise OpError("an array does not say its rate; set the node's rate to it, or give a file's bytes", "rate")
    samples = array.reshape(len(array), -1).astype(np.float32, copy=False)
    if array.dtype.kind == "i":
        samples /= -float(np.iinfo(array.dtype).min)
    return audio_reading.pieces_of(samples, settings["rate"], settings["seconds"], settings["leeway"], settings["mono"])


def _text(array: NDArray[Any], settings: Settings) -> list[Reader]:
    if array.dtype != TEXT or array.ndim > 1:
        raise _refusal(array, "text, or a row of texts")
    # As in a table's column, blank ones stay, so that the results line up with the array.
    return text.in_batches(array.reshape(-1), settings["batch"], settings["order"], keeps_blanks=True)


_READERS: dict[str, Callable[[NDArray[Any], Settings], list[Reader]]] = {
    "io.ReadImage": _image,
    "io.ReadStack": _stack,
    "io.ReadVideo": _video,
    "io.ReadAudio": _audio,
    "io.ReadText": _text,
}
_ENDINGS = {
    "io.ReadImage": ".tif",
    "io.ReadStack": ".tif",
    "io.ReadVideo": ".mp4",
    "io.ReadAudio": ".wav",
    "io.ReadText": ".txt",
    "io.ReadTensor": ".npy",
}
