"""The operators of ai.onnx.ml that pick and encode features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError
from clflow.ops.primitives.evaluate import value
from clflow.ops.primitives.indexing import checked_indices, take
from clflow.ops.primitives.lazy import FLOAT32, INT32, INT64, DType, Lazy, arange, constant
from clflow.ops.primitives.reduction import reduce
from clflow.ops.primitives.types import TEXT

_LISTS = {"floats": FLOAT32, "int64s": INT64, "strings": TEXT, "tensor": None}


@onnx_op("ai.onnx.ml.ArrayFeatureExtractor")
def extract_features(x: Lazy, places: Lazy) -> Lazy:
    last = x.axis(-1)
    taken = take(x, last, checked_indices(places.reshape([places.size]), x.shape[last]))
    return taken.along(1, 2) if x.rank == 1 else taken


@onnx_op("ai.onnx.ml.Binarizer")
def binarize(x: Lazy, *, threshold: float) -> Lazy:
    return ((x if x.is_float else x.cast(FLOAT32)) > threshold).cast(x.dtype)


@onnx_op("ai.onnx.ml.LabelEncoder")
def encode_labels(x: Lazy, **attributes: Any) -> Lazy:
    """Of equal keys the last counts, and a NaN is equal to a NaN."""
    keys, values = _listed(attributes, "keys"), _listed(attributes, "values")
    if keys.size != values.size or keys.dtype != x.dtype:
        raise OpError(f"{keys.size} keys of {keys.dtype} do not fit {values.size} values and an input of {x}")
    table = constant(np.concatenate([_default(attributes, values.dtype), values]))
    if x.dtype == TEXT:
        numbers = {key: number for number, key in enumerate(keys, 1)}
        places = constant([numbers.get(text, 0) for text in value(x).ravel()], INT32).reshape(x.shape)
    else:
        given, known = x.along(0, x.rank + 1), constant(keys)
        found = given.equal(known) | ~(given.equal(given) | known.equal(known))
        places = reduce(found.where(arange(keys.size) + 1, 0), "maximum", [-1], keep=False).maximum(0)
    return constant(value(table)[value(places)], TEXT) if values.dtype == TEXT else take(table, 0, places)


def _listed(attributes: dict[str, Any], kind: str) -> NDArray[Any]:
    given = [
        np.array(attributes[name], dtype) for end, dtype in _LISTS.items() if (name := f"{kind}_{end}") in attributes
    ]
    if len(given) != 1:
        raise OpError(f"give one of {', '.join(f'{kind}_{end}' for end in _LISTS)}")
    return given[0].ravel()


def _default(attributes: dict[str, Any], dtype: DType) -> NDArray[Any]:
    usual = "default_string" if dtype == TEXT else "default_float" if dtype.kind == "f" else "default_int64"
    default = np.array(attributes.get("default_tensor", attributes[usual]), TEXT if dtype == TEXT else None)
    if default.size != 1 or (default.dtype == TEXT) != (dtype == TEXT):
        raise OpError("the default must be one value of the values' type", "default_tensor")
    return default.astype(dtype).ravel()
