"""Read and write tensor files: npy, npz, safetensors and ONNX's pb."""

import io
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.literals import usable
from clflow.ops.declare.ports import Destination, Item, ItemSource, Loaded, Occasion, Sink
from clflow.ops.declare.registry import op
from clflow.ops.errors import OpError, describe_shape, suggest
from clflow.ops.io.paths import OWN_FILES, extra, require_file
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.types import NARROW, TEXT

SUFFIXES = (".npy", ".npz", ".safetensors", ".pb")

Arrays = NDArray[Any] | Mapping[str, NDArray[Any]]


class _Joined:
    """Joins the items' tensors along their first axis, on disk."""

    resumable = True
    can_grow = False

    def __init__(self, draft: Path, suffix: str, *, live: bool):
        self._draft, self._suffix = draft, suffix
        # On Windows it has a name, and a watched folder would show it.
        self._rows = tempfile.TemporaryFile(prefix=OWN_FILES, dir=draft.parent)  # noqa: SIM115  (closed by finish)
        self._empty: NDArray[Any] | None = None
        self._count = 0

    def _array(self, piece: bytes) -> NDArray[Any]:
        found = _parsed(io.BytesIO(piece), self._suffix)
        array = np.atleast_1d(found["tensor"] if isinstance(found, Mapping) else found)
        advice = "put {index} in the path for a file per item"
        first = self._empty
        if array.dtype == TEXT:
            raise OpError(f"text cannot be joined in a tensor file; use io.WriteTable, or {advice}")
        if (
            first is not None
            and self._count
            and len(array)
            and (array.dtype, array.shape[1:]) != (first.dtype, first.shape[1:])
        ):
            earlier = f"{first.dtype} {describe_shape(['...', *first.shape[1:]])}"
            raise OpError(f"{array.dtype} {describe_shape(array.shape)} cannot join {earlier}; {advice}")
        return array

    def check(self, piece: bytes) -> None:
        self._array(piece)

    def add(self, piece: bytes) -> None:
        array = self._array(piece)
        if not self._count:
            self._empty = np.empty((0, *array.shape[1:]), array.dtype)
        self._rows.write(array.tobytes())
        self._count += len(array)

    def finish(self) -> None:
        with self._rows:
            if self._empty is not None:
                self._rows.flush()
                shape = (self._count, *self._empty.shape[1:])
                dtype = self._empty.dtype
                rows = np.memmap(self._rows, dtype, "r", shape=shape) if self._rows.tell() else np.empty(shape, dtype)
                with self._draft.open("wb") as stream:
                    _save(rows, stream, self._suffix)

    def discard(self) -> None:
        with suppress(OSError):
            self._rows.close()


def _suffix(path: Path | str) -> str:
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise OpError(f"{path.name} is not a tensor file, which ends in {', '.join(SUFFIXES)}", "path")
    return path.suffix.lower()


@op("io.ReadTensor", output="tensor", has_parts=True)
def read_tensor(path: Path, name: str | None = None) -> ItemSource:
    """Read a tensor. A file of several gives the one called `name`, or without it a bundle of them all."""
    _suffix(require_file(path))
    return ItemSource([Item(path.name, path, partial(_read, path, name))], invariant=True)


@op("io.WriteTensor", collector=_Joined, check_path=_suffix)
def write_tensor(tensor: Lazy, path: Destination, when: Lazy | None = None) -> Sink:
    """Write a tensor. Items that share a path are joined along the first axis."""
    _suffix(path)
    return Sink(tensor, path, encode, when)


def _tagged(array: NDArray[Any]) -> NDArray[Any]:
    """A form that NumPy's files keep whole: a dtype that they lack becomes the name of a record's one field."""
    if array.dtype in NARROW:
        return array.view([(array.dtype.name, f"<u{array.itemsize}")])
    return array.astype(str) if array.dtype == TEXT else array


def load(path: Path) -> Arrays:
    """A file's one tensor, or its several by name."""
    suffix = _suffix(require_file(path))
    try:
        with path.open("rb") as stream:
            return _parsed(stream, suffix, path.parent)
    except OpError:
        raise
    except Exception as error:  # each format's reader has its own errors
        reason = "it holds pickled Python objects, or is damaged" if "pickle" in str(error) else error
        raise OpError(f"cannot read {path.name} as a tensor: {reason}") from None


def _parsed(stream: BinaryIO, suffix: str, folder: Path = Path()) -> Arrays:
    if suffix == ".pb":
        import onnx

        return usable(onnx.numpy_helper.to_array(onnx.load_tensor(stream, "protobuf"), str(folder)))
    if suffix == ".safetensors":  # whose reader has another order in each process, so no stored plan would be found
        found = dict(sorted(extra("safetensors.numpy", "models").load(stream.read()).items()))
    else:
        found = np.load(stream)
    return usable(found) if isinstance(found, np.ndarray) else {name: usable(array) for name, array in found.items()}


def _read(path: Path, name: str | None) -> Loaded:
    return chosen(load(path), name, path.name)


def chosen(found: Arrays, name: str | None, holder: str) -> Loaded:
    if name is None:
        return Loaded(found)
    names = found if isinstance(found, Mapping) else {}
    if name not in names:
        raise OpError(f'{holder} has no tensor "{name}"{suggest(name, names)}', "name")
    return Loaded(names[name])


def encode(array: NDArray[Any], occasion: Occasion) -> bytes:
    stream = io.BytesIO()
    _save(array, stream, occasion.suffix)
    return stream.getvalue()


def _save(array: NDArray[Any], stream: BinaryIO, suffix: str) -> None:
    if suffix == ".pb":
        import onnx

        onnx.save_tensor(onnx.numpy_helper.from_array(array, "tensor"), stream, "protobuf")
        return
    array = _tagged(array.astype(NARROW.get(array.dtype, array.dtype), copy=False))
    if suffix == ".npz":
        np.savez(stream, tensor=array)
    elif suffix == ".npy":
        # Given a real file, NumPy writes through C's stdio, and misses an error in the last block.
        np.lib.format.write_array(SimpleNamespace(write=stream.write), array)
    elif array.dtype.kind == "U":
        raise OpError("safetensors cannot hold text; write npy, npz or pb")
    else:
        stream.write(extra("safetensors.numpy", "models").save({"tensor": array}))


def save_bundle(arrays: Mapping[str, NDArray[Any]], path: Path) -> None:
    """An npz file that keeps every dtype. np.savez would take some names for its own arguments."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                np.save(stream, _tagged(array))
