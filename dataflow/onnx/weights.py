"""Read a model's tensors: inline, sparse, or in a file beside it."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from clflow.dataflow.onnx.mapped_files import mapped
from clflow.ops.declare import schemas
from clflow.ops.errors import OpError
from clflow.ops.io import hub
from clflow.ops.io.paths import stays_inside
from clflow.ops.primitives.shapes import MOST_ELEMENTS
from clflow.ops.primitives.types import NARROW

_MAPPED_BYTES = 1 << 16  # smaller weights are copied


def read_weights(weights: onnx.TensorProto | onnx.SparseTensorProto, folder: Path) -> NDArray[Any]:
    if isinstance(weights, onnx.SparseTensorProto):
        return _dense(weights, folder)
    dtype = schemas.dtype_numbered(weights.data_type)
    try:
        if onnx.external_data_helper.uses_external_data(weights):
            data = _external(weights, folder)
            if len(data) >= _MAPPED_BYTES and dtype.kind in "fiu" and dtype not in NARROW:
                return np.frombuffer(data, dtype).reshape(weights.dims)
            weights = onnx.TensorProto(
                name=weights.name, dims=weights.dims, data_type=weights.data_type, raw_data=bytes(data)
            )
        return onnx.numpy_helper.to_array(weights)
    except ValueError as error:
        raise OpError(f'the weights "{weights.name}" are damaged or cut short: {error}') from None


def _external(weights: onnx.TensorProto, folder: Path) -> memoryview:
    """onnx's own loader refuses links, which the hub's cache is made of."""
    info = onnx.external_data_helper.ExternalDataInfo(weights)
    if not stays_inside(folder, info.location):
        raise OpError(f'the weights file "{info.location}" is outside the model\'s folder')
    hub.fetch_beside(folder, info.location)
    path = folder / info.location
    if not path.is_file():
        raise OpError(f"the model's weights file is missing: {path}")
    return memoryview(mapped(path)).toreadonly()[info.offset or 0 :][: info.length or None]


def _dense(sparse: onnx.SparseTensorProto, folder: Path) -> NDArray[Any]:
    values, places = read_weights(sparse.values, folder), read_weights(sparse.indices, folder)
    if math.prod(sparse.dims) > MOST_ELEMENTS:
        raise OpError(f'the weights "{sparse.values.name}" are over the limit of {MOST_ELEMENTS:,} elements')
    try:
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        dense[tuple(places.T) if places.ndim == 2 else np.unravel_index(places, dense.shape)] = values
    except (IndexError, ValueError) as error:
        raise OpError(f'the weights "{sparse.values.name}" are damaged: {error}') from None
    return dense
