"""The results of the nodes that Live has computed, for later edits and for the window."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from clflow.app.editor.core import (
    METADATA,
    Computed,
    Empty,
    Engine,
    Feed,
    Graph,
    Outputs,
    Strings,
    Table,
    Tensor,
    TensorSequence,
    on_host,
    tensors_in,
)
from clflow.app.editor.engine.answers import Previewed, Thumbnail
from clflow.app.editor.engine.forms import Digest, Form, form_of
from clflow.app.editor.engine.miniatures import digest_of, thumbnail
from clflow.app.editor.engine.requests import Key
from clflow.app.editor.engine.workbench import LoadedDocument


@dataclass
class _Kept:
    """A node's results, and those of the nodes in its open body. Constants are traced again, not `fed` back."""

    mark: str
    values: dict[Key, Any]
    fed: bool
    metadata: Mapping[str, str] | None = None  # of a model
    rejections: dict[str, str] = field(default_factory=dict)
    described: dict[Key, tuple[Form, Digest]] | None = None
    version: int = 0


class Results:
    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}
        self._versions = itertools.count(1)

    def renew(self, graph: Graph, loaded: LoadedDocument, marks: Mapping[str, str]) -> None:
        """Drop what is out of date, and take the inputs and the item."""
        self._kept = {name: kept for name, kept in self._kept.items() if marks.get(name) == kept.mark}
        ports = {node.name: node.op.outputs[0] for node in graph.with_role("source")}
        for name in loaded.marks.keys() & loaded.values.keys() - self._kept.keys():
            read = loaded.values[name]
            outputs = read if isinstance(read, Outputs) else {ports.get(name, "value"): read}
            self._kept[name] = _Kept(marks[name], {(name, port): x for port, x in outputs.items()}, fed=False)

    def stale(self, graph: Graph) -> set[str]:
        """The nodes to compute: those that changed, and the constants and sources that they read."""
        stale = {node.name for node in graph.nodes if node.name not in self._kept}
        for node in reversed(graph.nodes):
            if node.name in stale:
                stale.update(
                    x for x in node.needs if x not in graph.inputs and not (x in self._kept and self._kept[x].fed)
                )
        return stale

    def given(self, part: Graph) -> dict[str, Outputs]:
        """What these nodes read of the others."""
        needs = {need for node in part.nodes for need in node.needs} - {node.name for node in part.nodes}
        return {name: _fed(name, kept) for name, kept in self._kept.items() if kept.fed and name in needs}

    def add(self, engine: Engine, computed: Computed, marks: Mapping[str, str], loaded: LoadedDocument) -> None:
        grouped: dict[str, dict[Key, Any]] = defaultdict(dict)
        for key, value in computed.exposed.items():
            grouped[key[0].partition("/")[0]][key] = value
        for origin, outputs in engine.last_trace.nodes.items():
            name = origin.name
            if outputs is not None and name in marks and name not in loaded.marks:
                tensors = list(tensors_in(outputs))
                whole = all((name, port) in computed.exposed for port in outputs)
                fed = whole and not all(each.is_known for each in tensors)
                self._kept[name] = _Kept(
                    marks[name], grouped[name], fed, next((x.origin.metadata for x in tensors), None)
                )
        for problem, passed in computed.checks:
            if not passed.numpy() and (outer := str(problem.node).partition("/")[0]) in self._kept:
                self._kept[outer].rejections[str(problem.node)] = problem.message

    @property
    def values(self) -> dict[Key, Any]:
        return {key: value for kept in self._kept.values() for key, value in kept.values.items()}

    @property
    def marks(self) -> dict[Key, str]:
        return {key: kept.mark for kept in self._kept.values() for key in kept.values}

    def described(self) -> Previewed:
        forms: dict[str, dict[str, Form]] = defaultdict(dict)
        digests: dict[Key, Digest] = {}
        thumbnails: dict[Key, tuple[int, Thumbnail | None]] = {}
        for kept in self._kept.values():
            is_new = kept.described is None
            if kept.described is None:
                kept.described = {key: _described(value) for key, value in kept.values.items()}
                kept.version = next(self._versions)
            for key, (form, digest) in kept.described.items():
                forms[key[0]][key[1]] = form
                digests[key] = digest
                if form.pictured:
                    thumbnails[key] = (kept.version, thumbnail(on_host(kept.values[key])) if is_new else None)
        rejections = {name: message for kept in self._kept.values() for name, message in kept.rejections.items()}
        return Previewed(forms=dict(forms), thumbnails=thumbnails, digests=digests, rejections=rejections)


def _described(value: Any) -> tuple[Form, Digest]:
    is_table = isinstance(value, dict) and all(isinstance(x, Tensor | Strings) for x in value.values())
    form = form_of(value, table=is_table)
    return form, digest_of(value, form) if is_table or form.dtype is not None else Digest()


def _fed(name: str, kept: _Kept) -> Outputs:
    def fed(value: Any) -> Any:
        if isinstance(value, dict):
            return Table({column: fed(each) for column, each in value.items()})
        if isinstance(value, list):
            return TensorSequence(map(fed, value))
        return Empty.EMPTY if value is None else Feed(value.numpy() if isinstance(value, Strings) else value)

    outputs = Outputs({port: fed(value) for (node, port), value in kept.values.items() if node == name})
    if kept.metadata:
        outputs[METADATA] = dict(kept.metadata)
    return outputs
