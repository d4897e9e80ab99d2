"""Open a workflow's source nodes, and line up their items."""

from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from clflow.dataflow.compiler.tracing.environment import Environment, UnknownError
from clflow.dataflow.compiler.tracing.traced import Outputs
from clflow.dataflow.errors import Problem, Problems, RunError, WorkflowError, failing_at, problem_of
from clflow.dataflow.jobs.watching import Watcher
from clflow.dataflow.runtime.feeds import feeds_of
from clflow.dataflow.workflow.graph import Graph, Node
from clflow.dataflow.workflow.inputs import INPUT_TYPES, Typed, locate
from clflow.ops.declare.binding import bind
from clflow.ops.declare.ports import Item, ItemSource, Loaded, Metadata
from clflow.ops.errors import Code, OpError
from clflow.ops.io.file_names import FileSet
from clflow.ops.io.paths import is_address, real, stamp
from clflow.ops.io.streams import Address


@dataclass(frozen=True)
class Label:
    """An item's name, and what the paths written for it are made from. `part` is #N where its file holds several.

    Among an iterable's items, state passes between those of one `sequence`, whatever their files.
    """

    name: str
    index: int
    file: Path
    stem: str
    part: str = ""
    folder: Path = Path()
    dropped: int = 0
    sequence: int | None = None

    @property
    def series(self) -> Path:
        """What an op's own state lasts for: a file of several items, or the folder of files that hold one each."""
        return self.file if self.part else self.file.parent


@dataclass(frozen=True)
class Read:
    """One item's value for each source node, and the first metadata of each kind among them."""

    values: dict[str, Any]
    metadata: Metadata


# For each invariant source node, which state of which file it last read, and the result.
InvariantCache = dict[str, tuple[str, Any]]


def host_ports(node: Node, graph: Graph, values: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """The values of some of a node's ports, or of all, from the workflow's inputs alone."""
    frame = Environment(Graph(graph.file, graph.inputs, (), {}), "", values, ())
    return {name: frame.resolve(value) for name, value in node.ports.items() if name in names or not names}


class Items:
    """The items of one run. The first source with several names them; one with a single item is repeated.

    Files in `results` are an earlier run's, and are not taken for pictures or videos of a folder. With `watch`, a
    folder is a live source, as a stream is. A live one names the items, and `labels` are those that came last.
    """

    def __init__(
        self,
        graph: Graph,
        values: Mapping[str, Any],
        invariant: InvariantCache,
        problems: Problems,
        results: Collection[Path] = (),
        *,
        watch: bool = False,
    ):
        self.results = FileSet(results)
        self._watch = watch
        self._first = 0  # the index of the first label
        self._namesakes: dict[object, set[str]] = defaultdict(set)
        self._graph = graph
        self._invariant: dict[str, Any] = {}
        self._repeated: dict[str, Loaded] = {}
        self.sources: dict[str, tuple[Node, ItemSource]] = {}
        self.left_out: set[Path] = set()
        for node in graph.with_role("source"):
            with problems.at(graph.file, node.line_of("path"), node.name), suppress(UnknownError):
                ports = host_ports(node, graph, values)
                source = self._open(node, ports)
                self.sources[node.name] = (node, self._without(source) if results else source)
                if source.invariant:
                    self._invariant[node.name] = _read_invariant(node.name, source.items[0], ports, invariant)
        counts = {name: len(source.items) for name, (_, source) in self.sources.items() if len(source.items) > 1}
        live = [name for name, (_, source) in self.sources.items() if source.arrivals]
        self.is_live = bool(live)
        self.is_stream = any(source.is_stream for _, source in self.sources.values())
        self.is_repeatable = not self.is_stream  # whether its results could be made again from files
        self.files_grow = self.is_live  # whether tables and videos are written in place, rather than as drafts
        if live and (others := [name for name in (*live, *counts) if name != live[0]]):
            message = f"{live[0]} is live, so each other source must be a single item, and {others[0]} is not"
            problems.append(Problem(message, str(graph.file)))
        elif watch and not live and not problems:
            problems.append(Problem("--watch needs a source that is a folder or a glob", str(graph.file)))
        elif len(set(counts.values())) > 1:
            listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
            problems.append(Problem(f"sources need equal counts of items, or just one: {listed}", str(graph.file)))
        self.sources = dict(sorted(self.sources.items(), key=lambda entry: self._rank(entry[0], values)))
        ranked = [source for _, source in self.sources.values()]
        if ranked and not self._is_auxiliary(next(iter(self.sources))):
            self.labels = self._labels(ranked[0].items)
        else:
            self.labels = [Label(graph.file.name, 0, graph.file, graph.file.stem)]
        self.skipped = sum(source.skipped for source in ranked)
        self.ordered = any(source.ordered for source in ranked)

    def close(self) -> None:
        """Let go of what it keeps for the sources."""

    def _open(self, node: Node, ports: Mapping[str, Any]) -> ItemSource:
        bound = bind(node.op, {**ports, "path": _located(node, ports["path"], self._graph.file)})
        opened: Callable[[], ItemSource] = partial(node.op.call, bound, (), None)
        if self._watch and "recursive" in bound and isinstance(bound["path"], Path) and not bound["path"].is_file():
            return Watcher(bound["path"], bound["recursive"], opened, self.results).source()
        return opened()

    def _has_arrivals(self, name: str) -> bool:
        return self.sources[name][1].arrivals is not None

    @cached_property
    def files(self) -> FileSet:
        """Those that are read, with their links followed."""
        return FileSet(map(real, {item.path for _, source in self.sources.values() for item in source.items}))

    def batches(self) -> Generator[list[Label], None, None]:
        """The labels; and for a live source, each time that more have come, those."""
        if self.is_stream:
            self.labels = []
        else:
            yield self.labels
        for name, (node, source) in list(self.sources.items()):
            if source.arrivals is None:
                continue
            try:
                with closing(source.arrivals()) as arrivals:
                    for items in arrivals:
                        self.files.update(real(item.path) for item in items if not self.is_stream)
                        self._first += len(self.labels)
                        self.sources[name] = (node, replace(source, items=items))
                        self.labels = self._labels(items)
                        yield self.labels
            except OpError as error:
                problem = problem_of(error, self._graph.file, node.line_of("path"), name)
                raise RunError(problem) if self.labels else WorkflowError([problem]) from None

    def _labels(self, items: Sequence[Item]) -> list[Label]:
        # a.jpg beside a.png keep their endings in {stem}, so that their results differ.
        namesakes = [self._namesakes[item.folder, item.path.stem.casefold()] for item in items]
        for item, names in zip(items, namesakes, strict=True):
            names.add(item.path.name)
        labels = []
        for index, (item, names) in enumerate(zip(items, namesakes, strict=True), self._first):
            stem = item.path.stem if len(names) == 1 else item.path.name
            part = "" if item.page is None else f"#{item.page + 1}"
            labels.append(Label(item.name, index, item.path, stem, part, item.folder, item.dropped))
        return labels

    def _rank(self, name: str, values: Mapping[str, Any]) -> tuple[bool, ...]:
        """Lowest for the source that the run is about, rather than a template, a flat field or weights."""
        node, source = self.sources[name]
        if self._has_arrivals(name):
            return ()
        if len(source.items) > 1:
            return (False,)
        is_bundle = isinstance(self._invariant.get(node.name), dict)
        given = any(isinstance(values.get(need), Typed) for need in node.needs_of("path"))
        return True, source.invariant, is_bundle, not given, not node.needs_of("path")

    def _is_auxiliary(self, name: str) -> bool:
        """Whether a source is a tensor file that the workflow keeps beside the data, which comes through its inputs."""
        node, source = self.sources[name]
        has_data = any(INPUT_TYPES[declared.type] is None for declared in self._graph.inputs.values())
        return (
            source.invariant and has_data and (not node.needs_of("path") or isinstance(self._invariant.get(name), dict))
        )

    def _without(self, source: ItemSource) -> ItemSource:
        own = {path for path in {item.path for item in source.items} if real(path) in self.results}
        if not (kept := [item for item in source.items if item.path not in own]):
            return source
        self.left_out |= set(map(real, own))
        return replace(source, items=kept)

    def parts(self, label: Label) -> dict[str, Item]:
        """What each source node gives to an item."""
        place = label.index - self._first
        return {name: x.items[min(place, len(x.items) - 1)] for name, (_, x) in self.sources.items()}

    def read(self, label: Label) -> Read:
        values = dict(self._invariant)
        metadata = Metadata()
        for name, item in self.parts(label).items():
            node, source = self.sources[name]
            if not source.invariant:
                with failing_at(self._graph.file, node.line, name):
                    loaded = self._repeated.get(name) or item.read()
                if not self._has_arrivals(name) and (self.is_live or len(source.items) < len(self.labels)):
                    self._repeated[name] = loaded
                values[name] = feeds_of(loaded.value)
                if isinstance(loaded.value, tuple):
                    values[name] = Outputs(zip(node.op.outputs, values[name], strict=True))
                metadata = metadata.filled_from(loaded.metadata)
        return Read(values, metadata)


def _read_invariant(name: str, item: Item, ports: Mapping[str, Any], cache: InvariantCache) -> Any:
    identity = repr((item.path, ports, stamp(item.path)))
    if name not in cache or cache[name][0] != identity:
        cache[name] = (identity, feeds_of(item.read().value, identity))
    return cache[name][1]


def with_streams_given(graph: Graph, logins: Mapping[str, str]) -> Graph:
    """As if the user had typed the addresses that it holds, or those that `logins` has in their place."""

    def given(value: Any) -> Any:
        return Typed.here(logins.get(value, value)) if isinstance(value, str) and is_address(value) else value

    inputs = {name: replace(each, default=given(each.default)) for name, each in graph.inputs.items()}
    nodes = [
        replace(node, ports={**node.ports, "path": given(node.ports.get("path"))}) if node.op.role == "source" else node
        for node in graph.nodes
    ]
    return replace(graph, inputs=inputs, nodes=tuple(nodes))


def _located(node: Node, given: Any, file: Path) -> Path | Address:
    """A workflow from somebody else must not switch on a camera, or call a server."""
    if not (isinstance(given, str) and is_address(given) and node.op.name == "io.ReadVideo"):
        return locate(given, file)
    address = Address(given)
    if not isinstance(given, Typed):
        message = f"{address} is opened only if it is given for the run, as NAME=VALUE for an input of type path"
        raise OpError(message, "path", code=Code.STREAM_NOT_ALLOWED)
    return address
