"""Ensembles of decision trees. Every sample goes down every tree at once, a level at a time."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clflow.ops.declare.registry import onnx_op
from clflow.ops.errors import OpError, describe_shape
from clflow.ops.onnx.activations import sigmoid
from clflow.ops.onnx.normalisation import softmax
from clflow.ops.primitives.indexing import gather, take
from clflow.ops.primitives.lazy import BOOL, INT32, Lazy, arange, constant
from clflow.ops.primitives.reduction import neutral, reduce
from clflow.ops.primitives.scope import full_precision

Array = NDArray[Any]

_MOST_LEVELS = 512
_MEMBER = 6
# For each mode, a bit for each outcome that takes the true branch: less, equal, greater. A member counts as equal.
_OUTCOMES = np.array([0b011, 0b001, 0b110, 0b100, 0b010, 0b101, 0b010], INT32)


@onnx_op("ai.onnx.ml.TreeEnsemble")
def tree_ensemble(
    x: Lazy,
    *,
    aggregate_function: Literal[0, 1, 2, 3],
    post_transform: Literal[0, 1, 2],
    tree_roots: list[int],
    nodes_featureids: list[int],
    nodes_modes: Array,
    nodes_splits: Array,
    nodes_truenodeids: list[int],
    nodes_trueleafs: list[int],
    nodes_falsenodeids: list[int],
    nodes_falseleafs: list[int],
    leaf_targetids: list[int],
    leaf_weights: Array,
    n_targets: int = 1,
    nodes_missing_value_tracks_true: list[int] | None = None,
    membership_values: Array | None = None,
    nodes_hitrates: Array | None = None,
) -> Lazy:
    """`nodes_hitrates` is only a hint for speed."""
    if x.rank != 2:
        raise OpError(f"expected samples × features, not {describe_shape(x.shape)}", "X")
    count, leaves = len(nodes_featureids), leaf_weights.size
    features = _checked("nodes_featureids", nodes_featureids, count, x.shape[1])
    modes = _checked("nodes_modes", nodes_modes, count, len(_OUTCOMES))
    missing = _checked("nodes_missing_value_tracks_true", nodes_missing_value_tracks_true or [0] * count, count, 2)
    targets = _checked("leaf_targetids", leaf_targetids, leaves, n_targets)
    roots = _checked("tree_roots", tree_roots, len(tree_roots), count)
    if nodes_splits.size != count:
        raise OpError(f"expected {count} splits, not {nodes_splits.size}", "nodes_splits")
    # Leaves are numbered after the nodes, and lead to themselves.
    branches = np.repeat(np.arange(count + leaves, dtype=INT32)[:, None], 2, 1)
    branches[:count, 0] = _children("nodes_false", nodes_falsenodeids, nodes_falseleafs, count, leaves)
    branches[:count, 1] = _children("nodes_true", nodes_truenodeids, nodes_trueleafs, count, leaves)

    with full_precision():
        samples = x.widened()
        splits = constant(nodes_splits.ravel()).cast(samples.dtype)
        sets = constant(_members(modes, membership_values)).cast(samples.dtype)
        places = constant(roots).expand((x.shape[0], roots.size))
        for _ in range(_levels(roots, branches, count)):
            seen = gather(samples, [0, take(constant(features), 0, places)], places.shape)
            split = take(splits, 0, places)
            outcome = (seen < split).where(places.like(1), (seen > split).where(places.like(4), 2))
            if sets.size:
                is_member = reduce(take(sets, 0, places).equal(seen.along(0, 3)), "maximum", [2], keep=False)
                by_set = take(constant(modes == _MEMBER), 0, places)
                outcome = by_set.where(is_member.cast(INT32) + 1, outcome)
            taken = (take(constant(_OUTCOMES[modes]), 0, places) & outcome).cast(BOOL).cast(INT32)
            taken = seen.equal(seen).where(taken, take(constant(missing), 0, places))
            places = gather(constant(branches), [places, taken], places.shape)

        weights = take(constant(leaf_weights.ravel()).cast(samples.dtype), 0, places - count).along(0, 3)
        counts = take(constant(targets), 0, places - count).along(0, 3).equal(arange(n_targets))
        y = _aggregated(weights, counts, aggregate_function)
        y = softmax(y, axis=1, opset=13) if post_transform == 1 else sigmoid(y) if post_transform == 2 else y
    return y.cast(x.dtype)


def _aggregated(weights: Lazy, counts: Lazy, how: int) -> Lazy:
    """The mean, sum, minimum or maximum over the trees. A target that no leaf is for gets 0."""
    function = ("add", "add", "minimum", "maximum")[how]
    total = reduce(counts.where(weights, neutral(function, weights.dtype)), function, [1], keep=False)
    total = total / weights.shape[1] if how == 0 else total
    return reduce(counts, "maximum", [1], keep=False).where(total, 0)


def _checked(name: str, given: Any, count: int, end: int) -> Array:
    numbers = np.ravel(given)
    if numbers.size != count or not count or not 0 <= numbers.min() <= numbers.max().item() < min(end, 1 << 31):
        raise OpError(f"{name} must be {count or 'some'} numbers from 0 to {end - 1}", name)
    return numbers.astype(INT32)


def _children(side: str, ids: list[int], flags: list[int], count: int, leaves: int) -> Array:
    is_leaf = _checked(f"{side}leafs", flags, count, 2)
    numbers = _checked(f"{side}nodeids", ids, count, max(count, leaves))
    if (numbers >= np.where(is_leaf, leaves, count)).any():
        raise OpError(f"{side}nodeids names a node or a leaf that there is not", f"{side}nodeids")
    return np.asarray(numbers + count * is_leaf)


def _levels(roots: Array, branches: Array, count: int) -> int:
    reached = roots
    for level in range(_MOST_LEVELS + 1):
        if reached.min() >= count:
            return level
        reached = np.unique(branches[reached])
    raise OpError(f"a tree is deeper than the limit of {_MOST_LEVELS}; does a node lead back to itself?")


def _members(modes: Array, listed: Array | None) -> Array:
    """A row for each node, filled out with NaN, as the sets are ended in `listed`."""
    values = np.ravel([] if listed is None else listed).astype(float)
    sets = [each[~np.isnan(each)] for each in np.split(values, np.flatnonzero(np.isnan(values)) + 1)]
    nodes = np.flatnonzero(modes == _MEMBER)
    if len(sets) < nodes.size:
        raise OpError(f"{nodes.size} nodes need a set, and there are {len(sets)}", "membership_values")
    rows = np.full((modes.size, max(1, *map(len, sets)) if nodes.size else 0), np.nan)
    for node, members in zip(nodes, sets, strict=False):
        rows[node, : members.size] = members
    return rows if listed is not None and listed.dtype == np.float64 else rows.astype(np.float32)
