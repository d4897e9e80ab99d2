"""Read and write tensor files: npy, npz, safetensors and ONNX's pb."""

import zipfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from clflow.devices.tensor import native_form
from clflow.ops.errors import OpError, suggest
from clflow.ops.io.paths import models_extra, require_file
from clflow.ops.ports import Destination, Item, Loaded, Sink, Source
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.types import NARROW, TEXT, dtype_named
from clflow.ops.registry import op

SUFFIXES = (".npy", ".npz", ".safetensors", ".pb")

Arrays = NDArray[Any] | Mapping[str, NDArray[Any]]


@op("io.ReadTensor", output="tensor")
def read_tensor(path: Path, name: str | None = None) -> Source:
    """Read a tensor. A file of several gives the one called `name`, or without it a bundle of them all."""
    _suffix(require_file(path))
    return Source([Item(path.name, path, partial(_read, path, name))], steady=True)


@op("io.WriteTensor", collects=True)
def write_tensor(tensor: Lazy, path: Destination, when: Lazy | None = None) -> Sink:
    """Write a tensor. Items that share a path are joined along the first axis."""
    _suffix(Path(path))
    return Sink(tensor, path, save, when)


def _suffix(path: Path) -> str:
    if path.suffix.lower() not in SUFFIXES:
        raise OpError(f"{path.name} is not a tensor file, which ends in {', '.join(SUFFIXES)}", "path")
    return path.suffix.lower()


def usable(values: Any) -> NDArray[Any]:
    """An array as the engine takes it: numbers in a device's form, or text as Python strings."""
    array = np.asarray(values)
    if array.dtype.names and len(array.dtype.names) == 1:  # see `_tagged`
        return native_form(array.view(dtype_named(array.dtype.names[0])))
    if array.dtype.kind not in "OSTU":
        return native_form(array)
    items = [each.decode() if isinstance(each, bytes) else each for each in array.ravel().tolist()]
    if not all(isinstance(each, str) for each in items):
        raise TypeError("a tensor holds booleans, integers, floats or text, not other Python objects")
    return np.array(items, TEXT).reshape(array.shape)


def _tagged(array: NDArray[Any]) -> NDArray[Any]:
    """A form that NumPy's files keep whole: a dtype that they lack becomes the name of a record's one field."""
    if array.dtype in NARROW:
        return array.view([(array.dtype.name, f"<u{array.itemsize}")])
    return array.astype(str) if array.dtype == TEXT else array


def load(path: Path) -> Arrays:
    """A file's one tensor, or its several by name."""
    suffix = _suffix(require_file(path))
    try:
        if suffix == ".pb":
            return usable(onnx.numpy_helper.to_array(onnx.load_tensor(path), str(path.parent)))
        found = models_extra("safetensors.numpy").load_file(path) if suffix == ".safetensors" else np.load(path)
        if isinstance(found, np.ndarray):
            return usable(found)
        return {name: usable(array) for name, array in found.items()}
    except OpError:
        raise
    except Exception as error:  # each format's reader has its own errors
        reason = "it holds pickled Python objects, or is damaged" if "pickle" in str(error) else error
        raise OpError(f"cannot read {path.name} as a tensor: {reason}") from None


def _read(path: Path, name: str | None) -> Loaded:
    found = load(path)
    if name is None:
        return Loaded(found)
    names = found if isinstance(found, Mapping) else {}
    if name not in names:
        raise OpError(f'{path.name} has no tensor "{name}"{suggest(name, names)}', "name")
    return Loaded(names[name])


def save(loaded: Loaded, path: Path) -> None:
    array, suffix = loaded.value, _suffix(path)
    assert isinstance(array, np.ndarray)
    if suffix == ".pb":
        onnx.save_tensor(onnx.numpy_helper.from_array(array, "tensor"), path)
        return
    array = _tagged(array.astype(NARROW.get(array.dtype, array.dtype), copy=False))
    if suffix == ".safetensors":
        if array.dtype.kind == "U":
            raise OpError("safetensors cannot hold text; write npy, npz or pb")
        models_extra("safetensors.numpy").save_file({"tensor": array}, path)
    else:
        with path.open("wb") as stream:  # given a name, NumPy would add .npy to .NPY
            np.savez(stream, tensor=array) if suffix == ".npz" else np.save(stream, array)


def save_bundle(arrays: Mapping[str, NDArray[Any]], path: Path) -> None:
    """An npz file that keeps every dtype. np.savez would take some names for its own arguments."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.save(stream, _tagged(array))
