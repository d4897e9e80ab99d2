"""Find the document's problems and shapes, without running it."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from clflow.app.editor.core import (
    MOST_NODES,
    TEXT,
    Assumptions,
    Code,
    Given,
    Graph,
    Problem,
    Reference,
    RunError,
    assuming,
    attempt,
    body_outputs,
    describe_size,
    find_op,
    free_slot,
    is_supplied,
    list_devices,
    numbered,
    plugin_ops,
    stand_in,
)
from clflow.app.editor.engine.answers import Checked, Devices, Glimpse, Listed, SourcesChanged
from clflow.app.editor.engine.forms import Form, form_of
from clflow.app.editor.engine.previewing import item_thumbnail
from clflow.app.editor.engine.reel import FileReel
from clflow.app.editor.engine.requests import Glance, Subject
from clflow.app.editor.engine.workbench import LoadedDocument, Workbench

# How many of a body's first inputs its op supplies, where that is not none; the rest are for `args`.
_SUPPLIED = {"flow.ForEach": 1, "flow.Tiled": 1, "Loop": MOST_NODES, "Scan": MOST_NODES, "SequenceMap": MOST_NODES}


class Checker:
    """It opens no stream, since a camera serves one reader at a time."""

    def __init__(self, bench: Workbench, say: Callable[[object], None]):
        self._bench, self._say = bench, say
        self._listed = 0
        self._opening = 0

    def check(self, subject: Subject) -> Checked:
        bench = self._bench
        loaded = bench.load(subject)
        reel = loaded.reel
        if reel is not None and (bench.listings, subject.opening) != (self._listed, self._opening):
            self._listed, self._opening = bench.listings, subject.opening
            named = reel.items.sources and not reel.items.is_stream
            self._say(
                Listed(subject.opening, [x.name for x in reel.items.labels] if named else (), reel.items.is_stream)
            )
        if isinstance(reel, FileReel):
            index = reel.label(subject.item).index
            while reel.items.ordered and index and reel.label(index - 1).file == reel.label(index).file:
                index -= 1  # a video's frames are all alike, and its first is the quickest to read
            bench.read_item(loaded, index)
        sizes: list[int] = []
        with assuming(Assumptions(sizes)):
            return _check(bench, subject, loaded, sizes)

    def poll(self) -> SourcesChanged | None:
        changed = self._bench.changed_sources()
        return SourcesChanged(any(path.is_file() for path in changed)) if changed else None

    def glance(self, request: Glance, interrupted: threading.Event) -> None:
        reel, opening = self._bench.reel, self._opening
        for index in request.items:
            if interrupted.is_set() or not isinstance(reel, FileReel) or index >= len(reel):
                return
            label = reel.label(index)
            pixels = None
            with suppress(RunError):
                pixels = item_thumbnail(reel.items.read(label).values, list(reel.items.sources))
            self._say(Glimpse(opening, label.name, pixels))


def _check(bench: Workbench, subject: Subject, loaded: LoadedDocument, sizes: list[int]) -> Checked:
    graph = loaded.graph
    problems = list(loaded.problems)
    plugins = {name: replace(op, call=print) for name, op in plugin_ops().items()}  # a closure cannot be sent
    if graph is None or loaded.settings is None:
        return Checked(subject, problems, needs_consent=loaded.needs_consent, plugins=plugins)
    slots = numbered(loaded.values, [], sizes)
    missing = {name: stand_in(declared) for name, declared in graph.inputs.items() if name not in slots}
    assumed = {name: free_slot(-1, *form, sizes) for name, form in missing.items() if form}
    traced, found = attempt(graph, Given(slots | assumed), loaded.settings, bench.library, None)
    refused = [each for each in found if each.code == Code.CODE_NOT_ALLOWED]
    problems += [each for each in found if each not in refused]
    forms = {name: {"value": form_of(value)} for name, value in (slots | assumed).items() if name in graph.inputs}
    devices = {}
    for origin, outputs in traced.nodes.items():
        op = find_op(origin.op)
        forms[origin.name] = {port: form_of(value) for port, value in (outputs or {}).items()}
        text = any(form.dtype == TEXT for form in forms[origin.name].values())
        devices[origin.name] = "host" if op.role != "device" or op.host or text else str(origin.device)
    bodies: dict[str, Any] = {}
    ops = {origin.name: find_op(origin.op) for origin in traced.nodes}
    for (name, _), body in traced.bodies.items():
        wanted = list(body.inputs)[_SUPPLIED.get(ops[name].name, 0) :]
        if ops[name].name == "text.Generate":
            wanted = [each for each in wanted if not is_supplied(each)]
        bodies[name] = (
            list(dict.fromkeys([*bodies.get(name, [()])[0], *wanted])),
            list(body_outputs(ops[name], body)),
        )
    for name, inputs in traced.body_inputs.items():
        forms.setdefault(name, {"value": form_of(inputs)})
    inner = traced.bodies.get(subject.trail[-1]) if subject.trail else None
    return Checked(
        subject=subject,
        problems=_in_order(problems),
        forms=forms,
        devices=devices,
        assumed=frozenset(assumed),
        precisions={x.name: x.precision for x in traced.nodes if devices[x.name] != "host"},
        wants={name: _wanted(body) for (name, _), body in traced.bodies.items() if body.is_model},
        needs_consent=loaded.needs_consent or bool(refused),
        plugins=plugins,
        bodies=bodies,
        inner=_as_section(inner.with_defaults()) if inner else None,
        notes=traced.notes,
    )


def _wanted(model: Graph) -> dict[str, Form]:
    """A size that is free is 0 in the shape."""
    return {
        name: Form(
            "tensor",
            declared.dtype,
            tuple(size if isinstance(size, int) else 0 for size in declared.shape),
            named=tuple("?" if size is None else size for size in declared.shape),
        )
        for name, declared in model.inputs.items()
        if declared.shape is not None
    }


def _in_order(problems: list[Problem]) -> list[Problem]:
    """An empty workflow is only unfinished."""
    return sorted({x: None for x in problems if x.code != Code.NO_NODES}, key=lambda each: each.line or 0)


def _as_section(graph: Graph) -> dict[str, Any]:
    """As a file would have it, but with its own names, and words in place of weights."""

    def shown(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(shown, value))
        if isinstance(value, dict):
            return {key: shown(item) for key, item in value.items()}
        if isinstance(value, np.ndarray):
            return (
                value.tolist()
                if value.size <= 4 and value.dtype.kind in "bi"
                else str(Form.of(value.dtype, value.shape))
            )
        return value if isinstance(value, Reference | int | float | str | None) else getattr(value, "name", str(value))

    nodes = {x.name: {"op": x.op.name, "with": shown(dict(x.ports)), "args": shown(x.args or [])} for x in graph.nodes}
    inputs = {name: {"type": declared.type} for name, declared in graph.inputs.items()}
    return {"opset": graph.opset, "inputs": inputs, "nodes": nodes, "outputs": shown(dict(graph.outputs))}


def list_all_devices() -> Devices:
    rows = [
        (
            str(each),
            each.name,
            each.engine,
            describe_size(each.memory),
            ", ".join(f"{name} (storage)" if how == "storage" else name for name, how in each.precisions.items()),
            "yes" if each.valid else f"no: {each.reason}",
        )
        for each in list_devices()
    ]
    return Devices(rows, [str(each) for each in list_devices() if each.valid])
