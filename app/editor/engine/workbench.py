"""Read the document in a child process: as much of it as works, with its inputs and the item to show."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from clflow.app.editor.core import (
    Graph,
    InvariantCache,
    Items,
    Label,
    Library,
    Problem,
    Problems,
    RunError,
    Settings,
    UnknownError,
    WorkflowError,
    feeds_of,
    host_ports,
    read_partly,
    resolve_inputs,
    stamp,
    with_streams_given,
)
from clflow.app.editor.engine.messages import Subject


@dataclass
class LoadedDocument:
    """`marks` change whenever the `values` do. The graph is `whole` if nothing is wrong or left out."""

    problems: Problems
    graph: Graph | None = None
    settings: Settings | None = None
    whole: bool = False
    needs_consent: bool = False
    values: dict[str, Any] = field(default_factory=dict)
    marks: dict[str, str] = field(default_factory=dict)
    items: int = 1
    label: Label | None = None


def without(graph: Graph, names: Collection[str]) -> Graph:
    return replace(graph, nodes=tuple(node for node in graph.nodes if node.name not in names))


class Workbench:
    """Keeps the files that were read, so that an edit reads none again."""

    def __init__(self) -> None:
        self.invariant: InvariantCache = {}
        self.library = Library(allow_code=False)
        self.generation = 0  # counts the changes of the library's files
        self._allowed = False
        self._inputs: dict[str, Any] = {}
        self._items: tuple[object, Items, Problems] | None = None
        self._item: tuple[object, dict[str, Any]] | None = None

    def forget_sources(self) -> None:
        self._items = None

    def load(self, subject: Subject, *, reads_streams: bool = True) -> LoadedDocument:
        """Only one process may read streams, since a camera serves one at a time."""
        if subject.allow_code != self._allowed or any(stamp(x) != then for x, then in self.library.stamps.items()):
            self.library = Library(subject.allow_code)
            self._allowed = subject.allow_code
            self.generation = self.generation + 1
        try:
            graph, problems = read_partly(subject.text.encode(errors="replace"), subject.file, subject.allow_code)
        except WorkflowError as error:
            return LoadedDocument(Problems(error.problems))
        graph = with_streams_given(graph) if subject.allow_streams else graph
        loaded = LoadedDocument(problems)
        for file in graph.files:
            self.library.noted(file)
        if not subject.allow_code:
            coded = [
                node.name for node in graph.nodes if any(x.op.runs_code for x in (node, *_inner_nodes(node.ports)))
            ]
            loaded.needs_consent = bool(coded or graph.unloaded)
            graph = without(graph, coded)
        for _ in range(2):  # the second time without the nodes whose device is absent
            try:
                loaded.settings = Settings.chosen(graph, allow_code=subject.allow_code)
                break
            except WorkflowError as error:
                problems += error.problems
                graph = without(graph, {str(each.node) for each in error.problems})
        loaded.graph = graph
        self._read_inputs(graph, loaded)
        self._read_item(graph, subject, loaded, reads_streams)
        loaded.whole = not problems and not loaded.needs_consent
        return loaded

    def _read_inputs(self, graph: Graph, loaded: LoadedDocument) -> None:
        found = {}
        for name, declared in graph.inputs.items():
            is_file = isinstance(declared.default, str) and len(declared.default) < 4096
            mark = repr(
                (
                    replace(declared, line=None),
                    is_file and (graph.file.parent, stamp(graph.file.parent / declared.default)),
                )
            )
            with loaded.problems.at(graph.file):
                alone = replace(graph, inputs={name: declared})
                found[mark] = (
                    self._inputs[mark] if mark in self._inputs else feeds_of(resolve_inputs(alone, {}, partial=True))
                )
                loaded.values |= found[mark]
                loaded.marks[name] = mark
        self._inputs = found

    def _read_item(self, graph: Graph, subject: Subject, loaded: LoadedDocument, reads_streams: bool) -> None:
        sources: dict[str, object] = {}
        for node in graph.with_role("source"):
            with loaded.problems.at(graph.file, node.line, node.name), suppress(UnknownError):
                ports = host_ports(node, graph, loaded.values)
                sources[node.name] = (
                    node.op.name,
                    ports,
                    graph.file.parent,
                    subject.allow_streams,
                    stamp(graph.file.parent / str(ports["path"])),
                )
        if self._items is None or self._items[0] != sources:
            found = Problems()
            self._items = (sources, Items(graph, loaded.values, self.invariant, found), found)
        _, items, problems = self._items
        label = loaded.label = items.labels[min(subject.item, len(items.labels) - 1)]
        loaded.problems += problems
        loaded.items = len(items.labels)
        if items.is_stream and not reads_streams:
            return
        marks = {name: repr((sources[name], x.path, x.page, stamp(x.path))) for name, x in items.parts(label).items()}
        try:
            if self._item is None or self._item[0] != marks:
                self._item = (marks, items.read(label).values)
            loaded.values |= self._item[1]
            loaded.marks |= marks
        except RunError as error:
            loaded.problems.append(Problem(error.message, str(graph.file), None, error.node))


def _inner_nodes(ports: Mapping[str, Any]) -> list[Any]:
    return [node for x in ports.values() if isinstance(x, Graph) for body in x.with_bodies() for node in body.nodes]
