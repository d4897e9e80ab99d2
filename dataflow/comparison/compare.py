"""Run one item on two backends, and compare them, node by node and then as whole runs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from clflow.dataflow.comparison.backends import OnnxRuntimeBackend, OwnBackend
from clflow.dataflow.comparison.differences import Difference, difference
from clflow.dataflow.comparison.originals import fitted, own_differences, pairs
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.errors import Problem, WorkflowError
from clflow.dataflow.jobs.preview import stand_in
from clflow.dataflow.jobs.stages import Stages
from clflow.dataflow.runtime.engine import Engine
from clflow.dataflow.workflow.graph import PRECISIONS, Graph
from clflow.devices.discovery import list_devices, matching_devices
from clflow.ops.errors import describe_shape, suggest
from clflow.ops.onnx.random import RANDOM_OPS
from clflow.ops.primitives.types import computing

TOLERANCE = 1e-3
MIXED_TOLERANCE = 1e-2
_WORST = 5
FLOAT16_MAX = float(np.finfo(np.float16).max)


@dataclass(frozen=True)
class Row:
    """A node's output, or with no `op`, an output of the whole run. Either side may store it `halved`, as float16.

    `own` is its error when it is given the original model's values.
    """

    name: str
    op: str | None
    port: str | None
    difference: Difference
    halved: bool = False
    own: float | None = None

    @property
    def overflows(self) -> bool:
        return self.halved and self.difference.peak > FLOAT16_MAX


@dataclass(frozen=True)
class Comparison:
    """`unmatched` counts the nodes that only one of the backends shows."""

    backend: str
    reference: str
    tolerance: float
    nodes: list[Row]
    outputs: list[Row]
    unmatched: int
    involves_float16: bool

    def past(self, rows: Sequence[Row]) -> list[Row]:
        return [row for row in rows if row.difference.error > self.tolerance]

    @property
    def worst(self) -> list[Row]:
        """The nodes that add the most error of their own, of those past the tolerance."""
        return sorted((row for row in self.nodes if (row.own or 0) > self.tolerance), key=lambda row: -(row.own or 0))[
            :_WORST
        ]

    @property
    def first_nan(self) -> Row | None:
        rows = (*self.nodes, *self.outputs)
        return next((row for row in rows if row.difference.nan or row.difference.reference_nan), None)


def reference_backend(
    own: OwnBackend, changes: Sequence[str], device: str | None, precision: str | None
) -> OwnBackend | OnnxRuntimeBackend:
    """The backend that `changes` make of the first: each is onnxruntime, unoptimized, a precision or a device."""
    words = [word.strip().lower() for word in changes]
    optimize = True
    if "onnxruntime" in words:
        if len(words) > 1:
            raise WorkflowError([Problem("onnxruntime cannot be combined with another change", node="--against")])
        return OnnxRuntimeBackend(own.graph)
    for word in words:
        if word in ("unoptimized", "unoptimised"):
            optimize = False
        elif word in PRECISIONS:
            precision = word
        elif matching_devices(word):
            device = word
        else:
            choices = ["onnxruntime", "unoptimized", *PRECISIONS, *map(str, list_devices())]
            raise WorkflowError([Problem(f'"{word}" is no way to run{suggest(word, choices)}', node="--against")])
    allowed = own.settings.allow_code
    other = OwnBackend(own.graph, Settings.chosen(own.graph, device, precision, optimize=optimize, allow_code=allowed))
    if str(other) == str(own):
        raise WorkflowError([Problem(f"both ways are {own}, so there is nothing to compare", node="--against")])
    return other


def compare(
    backend: OwnBackend,
    reference: OwnBackend | OnnxRuntimeBackend,
    inputs: Mapping[str, Any],
    tolerance: float | None = None,
    *,
    isolate: bool = False,
) -> Comparison:
    """With `isolate`, each node reads the reference's results, so an error is its own; whole runs are left out."""
    values = _first_item(backend, with_random(backend.graph, inputs))
    whole = {} if isolate else backend.outputs(values)  # first, so that a misfit is reported in our own words
    theirs = reference.inner(values)
    expected = theirs.values
    # Another runtime draws other numbers. Its draws are taken over, so that the nodes that follow can be compared.
    drawn = [name for name, op in theirs.ops.items() if op in RANDOM_OPS and not isinstance(reference, OwnBackend)]
    ours = backend.inner(values, {key: value for key, value in expected.items() if isolate or key[0] in drawn})
    found = ours.values
    halved = ours.halved | theirs.halved
    nodes = [
        Row(name, ours.ops[name], port, difference(value, expected[name, port]), (name, port) in halved)
        for (name, port), value in found.items()
        if (name, port) in expected and name not in drawn
    ]
    unmatched = len({name for name, _ in (*found, *expected)} - {row.name for row in nodes}) - len(drawn)
    if drawn:
        message = f"{drawn[0]} is random: nodes are compared on {reference}'s draws, and whole runs on their own"
        warnings.warn(message, stacklevel=1)
    wanted = reference.outputs(values) if whole else {}
    outputs = [Row(name, None, None, difference(value, wanted[name])) for name, value in whole.items()]
    precisions = {each.settings.precision for each in (backend, reference) if isinstance(each, OwnBackend)}
    halves = any(getattr(value, "dtype", None) == np.float16 for value in found.values())
    mixed = halves or bool(halved) or "float16" in precisions
    if tolerance is None:
        tolerance = MIXED_TOLERANCE if mixed else TOLERANCE
    return Comparison(
        backend=str(backend),
        reference=str(reference),
        tolerance=tolerance,
        nodes=nodes,
        outputs=outputs,
        unmatched=unmatched,
        involves_float16=mixed,
    )


def compare_with_original(
    backend: OwnBackend,
    original: OwnBackend,
    inputs: Mapping[str, Any],
    tolerance: float | None = None,
    *,
    isolate: bool = False,
) -> Comparison:
    """Rows have the names of the original's nodes. With `isolate`, their only error is their own."""
    files = backend.graph.file.name, original.graph.file.name
    if not backend.graph.is_model or backend.graph.inputs.keys() != original.graph.inputs.keys():
        raise WorkflowError([Problem(f"{files[0]} must be a model with the inputs of {files[1]}", node="--against")])
    values = _first_item(backend, with_random(backend.graph, inputs))
    same_values = fitted(values, original.graph)
    found, theirs = backend.inner(values).values, original.inner(same_values)
    expected = theirs.values
    paired = pairs(backend.graph, original.graph, found, expected)
    if not paired:
        raise WorkflowError([Problem(f"no tensor of {files[0]} has the name of one in {files[1]}", node="--against")])
    nodes = []
    for pair, own in zip(paired, own_differences(backend, values, paired, found, expected), strict=True):
        name, port = pair.original
        name = next((x for x in (pair.maker, pair.maker.removesuffix("_quant")) if x in theirs.ops), name)
        nodes.append(
            Row(name, theirs.ops[name], port, own if isolate else pair.difference(found, expected), own=own.error)
        )
    whole, wanted = ({}, {}) if isolate else (backend.outputs(values), original.outputs(same_values))
    outputs = [
        Row(name, None, None, difference(_as_float32(x), _as_float32(wanted[name])))
        for name, x in whole.items()
        if name in wanted
    ]
    return Comparison(
        backend=f"{files[0]} ({backend})",
        reference=files[1],
        tolerance=TOLERANCE if tolerance is None else tolerance,
        nodes=nodes,
        outputs=outputs,
        unmatched=len(theirs.ops.keys() - {row.name for row in nodes}),
        involves_float16=False,
    )


def _as_float32(value: Any) -> Any:
    return value.astype(np.float32) if isinstance(value, np.ndarray) and computing(value.dtype).kind == "f" else value


def _first_item(backend: OwnBackend, inputs: Mapping[str, Any]) -> dict[str, Any]:
    job = Stages(Engine(backend.graph, backend.settings), {}, inputs, writes=False)
    labels = job.items.labels
    if len(labels) > 1:
        warnings.warn(f"comparing {labels[0].name}, the first of {len(labels):,} items", stacklevel=1)
    return job.values | job.items.read(labels[0]).values


def with_random(graph: Graph, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """Seeded values for the tensors that have none: normal floats, and otherwise ones, which suit masks and indices."""
    filled = dict(inputs)
    random = np.random.default_rng(0)
    for name, declared in graph.inputs.items():
        if name not in inputs and declared.default is None and (form := stand_in(declared)):
            dtype, shape = form
            floats = computing(dtype).kind == "f"
            filled[name] = np.asarray(random.standard_normal(shape) if floats else np.ones(shape)).astype(dtype)
            what = "random values" if floats else "ones"
            warnings.warn(f"{name} has no value, so it is {what} of {dtype} {describe_shape(shape)}", stacklevel=1)
    return filled
