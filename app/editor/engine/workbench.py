"""Read the document in a child process: as much of it as works, with its inputs and the item to show."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from clflow.app.editor.core import (
    Graph,
    InvariantCache,
    Items,
    Label,
    Library,
    Problem,
    Problems,
    Read,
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
from clflow.app.editor.engine.reel import FileReel, Reel, StreamReel, folders_of
from clflow.app.editor.engine.requests import Subject

_MOST_POLLED = 2000  # items whose files are watched for changes, beside those that have been shown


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
    reel: Reel | None = None
    label: Label | None = None
    read: Read | None = None


@dataclass
class _Sources:
    """`stamps` are those that the files and folders had when they were listed."""

    ports: dict[str, object]
    reel: Reel
    problems: Problems
    stamps: dict[Path, str]


def without(graph: Graph, names: Collection[str]) -> Graph:
    return replace(graph, nodes=tuple(node for node in graph.nodes if node.name not in names))


class Workbench:
    """Keeps the files, so that an edit reads none again, and the graph, so that a step parses nothing."""

    def __init__(self) -> None:
        self.invariant: InvariantCache = {}
        self.library = Library(allow_code=False)
        self.generation = 0  # counts the changes of the library's files
        self.listings = 0  # and those of the sources
        self._allowed = False
        self._inputs: dict[str, Any] = {}
        self._parsed: tuple[object, LoadedDocument] | None = None
        self._sources: _Sources | None = None

    @property
    def reel(self) -> Reel | None:
        return self._sources.reel if self._sources else None

    def forget_sources(self) -> None:
        if self._sources:
            self._sources.reel.close()
        self._sources = None

    def changed_sources(self) -> list[Path]:
        """The files and folders that have changed on disk since this was last asked."""
        stamps = self._sources.stamps if self._sources else {}
        changed = {path: now for path, then in list(stamps.items()) if (now := stamp(path)) != then}
        stamps |= changed
        return list(changed)

    def load(self, subject: Subject) -> LoadedDocument:
        """With its inputs and its list of items, but no item."""
        if subject.allow_code != self._allowed or any(stamp(x) != then for x, then in self.library.stamps.items()):
            self.library = Library(subject.allow_code)
            self._allowed = subject.allow_code
            self.generation = self.generation + 1
        facts = (subject.text, subject.file, subject.allow_streams, subject.logins, self.generation)
        if self._parsed is None or self._parsed[0] != facts:
            self._parsed = (facts, self._parse(subject))
        parsed = self._parsed[1]
        loaded = replace(parsed, problems=Problems(parsed.problems), values={}, marks={})
        if loaded.graph:
            self._read_inputs(loaded.graph, loaded)
            self._list_items(loaded.graph, subject, loaded)
        loaded.whole = not loaded.problems and not loaded.needs_consent
        return loaded

    def _parse(self, subject: Subject) -> LoadedDocument:
        try:
            graph, problems = read_partly(subject.text.encode(errors="replace"), subject.file, subject.allow_code)
        except WorkflowError as error:
            return LoadedDocument(Problems(error.problems))
        graph = with_streams_given(graph, dict(subject.logins)) if subject.allow_streams else graph
        loaded = LoadedDocument(problems)
        for file in graph.files:
            self.library.noted(file)
        if not subject.allow_code:
            coded = [node.name for node in graph.nodes if any(x.op.runs_code for x in (node, *inner_nodes(node.ports)))]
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

    def _list_items(self, graph: Graph, subject: Subject, loaded: LoadedDocument) -> None:
        given: dict[str, dict[str, Any]] = {}
        for node in graph.with_role("source"):
            with loaded.problems.at(graph.file, node.line, node.name), suppress(UnknownError):
                given[node.name] = host_ports(node, graph, loaded.values) | {"op": node.op.name}
        place = (graph.file.parent, subject.allow_streams, subject.opening, subject.listing)
        ports: dict[str, object] = {name: (each, place) for name, each in given.items()}
        if self._sources is None or self._sources.ports != ports:
            self.forget_sources()
            paths = {name: graph.file.parent / Path(str(each["path"])).expanduser() for name, each in given.items()}
            stamps = {path: stamp(path) for path in paths.values()}
            found = Problems()
            items = Items(graph, loaded.values, self.invariant, found)
            for name, path in {} if items.is_stream else paths.items():
                folders = folders_of(path, items, recursive=given[name].get("recursive") is True)
                stamps = {folder: stamp(folder) for folder in folders} | stamps
            files = {label.file for label in items.labels[:_MOST_POLLED]} - {graph.file}
            stamps = {file: stamp(file) for file in files} | stamps
            self._sources = _Sources(ports, StreamReel(items) if items.is_stream else FileReel(items), found, stamps)
            self.listings += 1
        loaded.problems += self._sources.problems
        loaded.reel = self._sources.reel

    def read_item(
        self, loaded: LoadedDocument, index: int, is_superseded: Callable[[], bool] = bool, *, ahead: bool = False
    ) -> None:
        """Add an item's values. For a stream's next frame, this waits until it comes or is no longer wanted."""
        reel = loaded.reel
        if reel is None or loaded.graph is None:
            return
        try:
            if isinstance(reel, StreamReel) and index >= len(reel) and not reel.has_ended:
                reel.advance(is_superseded)
            if len(reel):
                loaded.label = reel.label(index)
                if self._sources and reel.items.sources and loaded.label.file != loaded.graph.file:
                    self._sources.stamps.setdefault(loaded.label.file, stamp(loaded.label.file))
                self.give(loaded, loaded.label, reel.read(loaded.label, ahead=ahead), reel.marks(loaded.label))
        except WorkflowError as error:
            assert self._sources is not None
            self._sources.problems += error.problems  # a stream that cannot be opened
            loaded.problems += error.problems
        except RunError as error:
            loaded.problems.append(Problem(error.message, str(loaded.graph.file), None, error.node))
        loaded.whole = loaded.whole and not loaded.problems

    def give(self, loaded: LoadedDocument, label: Label, read: Read, marks: Mapping[str, object]) -> None:
        loaded.label, loaded.read = label, read
        loaded.values |= read.values
        loaded.marks |= {name: repr((self.listings, mark)) for name, mark in marks.items()}


def inner_nodes(ports: Mapping[str, Any]) -> list[Any]:
    return [node for x in ports.values() if isinstance(x, Graph) for body in x.with_bodies() for node in body.nodes]
