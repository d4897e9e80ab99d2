"""Open a workflow's source nodes, and line up their items."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from clflow.dataflow.compiler.frame import Frame, UnknownError
from clflow.dataflow.errors import Problem, Problems, RunError, describe
from clflow.dataflow.runtime.feeds import feeds_of
from clflow.dataflow.workflow.graph import Graph, Node
from clflow.dataflow.workflow.inputs import locate
from clflow.ops.binding import bind
from clflow.ops.errors import OpError
from clflow.ops.ports import Item, Source


@dataclass(frozen=True)
class Label:
    """An item's name, and what the paths written for it are made from."""

    name: str
    index: int
    stem: str
    file_name: str
    folder: Path = Path()


@dataclass(frozen=True)
class Read:
    """One item's value for each source node, and the colour profile of the first that has one."""

    values: dict[str, Any]
    profile: bytes | None


# For each steady source node, which state of which file it last read, and the result.
SteadyCache = dict[str, tuple[str, Any]]


def host_ports(node: Node, graph: Graph, values: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """The values of some of a node's ports, or of all, from the workflow's inputs alone."""
    frame = Frame(Graph(graph.file, graph.inputs, (), {}), "", values, ())
    return {name: frame.resolve(value) for name, value in node.ports.items() if name in names or not names}


class Items:
    """The items of one run. The first source with several names them; one with a single item is repeated."""

    def __init__(self, graph: Graph, values: Mapping[str, Any], steady: SteadyCache, problems: Problems):
        self._graph, self._steady = graph, dict[str, Any]()
        self.sources: dict[str, tuple[Node, Source]] = {}
        for node in graph.with_role("source"):
            with problems.at(graph.file, node.line_of("path"), node.name), suppress(UnknownError):
                ports = host_ports(node, graph, values)
                source = node.op.call(bind(node.op, ports | {"path": locate(ports["path"], graph.file)}), (), None)
                self.sources[node.name] = (node, source)
                if source.steady:
                    self._steady[node.name] = _read_steady(node.name, source.items[0], ports, steady)
        counts = {name: len(source.items) for name, (_, source) in self.sources.items() if len(source.items) > 1}
        if len(set(counts.values())) > 1:
            listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
            problems.append(Problem(f"sources need equal counts of items, or just one: {listed}", str(graph.file)))
        ranked = sorted(
            (source for _, source in self.sources.values()),
            key=lambda each: (len(each.items) == 1, each.steady),
        )
        self.labels = _labels(ranked[0]) if ranked else [Label(graph.file.name, 0, graph.file.stem, graph.file.name)]
        self.skipped = sum(source.skipped for source in ranked)
        self.files = {item.path.resolve() for source in ranked for item in source.items}

    def read(self, index: int) -> Read:
        values, profile = dict(self._steady), None
        for name, (node, source) in self.sources.items():
            if not source.steady:
                try:
                    loaded = source.items[min(index, len(source.items) - 1)].read()
                except (OpError, OSError) as error:
                    raise RunError(Problem(describe(error), str(self._graph.file), node.line, name)) from error
                values[name], profile = feeds_of(loaded.value), profile or loaded.profile
        return Read(values, profile)


def _read_steady(name: str, item: Item, ports: Mapping[str, Any], cache: SteadyCache) -> Any:
    status = item.path.stat()
    identity = repr((item.path, ports, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    if name not in cache or cache[name][0] != identity:
        cache[name] = (identity, feeds_of(item.read().value, identity))
    return cache[name][1]


def _labels(source: Source) -> list[Label]:
    def stem(item: Item, base: str) -> str:
        return base if item.page is None else f"{base}#{item.page + 1}"

    # a.jpg beside a.png keep their endings in {stem}, so that their results differ.
    uses = Counter((item.folder, stem(item, item.path.stem).casefold()) for item in source.items)
    labels = []
    for index, item in enumerate(source.items):
        alone = uses[item.folder, stem(item, item.path.stem).casefold()] == 1
        own = stem(item, item.path.stem if alone else item.path.name)
        labels.append(Label(item.name, index, own, stem(item, item.path.stem) + item.path.suffix, item.folder))
    return labels
