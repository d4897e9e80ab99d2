"""Tell the sources that a run is about, which a bundle leaves out, from the templates and weights that it holds."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from clflow.dataflow.compiler.tracing.environment import UnknownError
from clflow.dataflow.errors import Problems
from clflow.dataflow.jobs.items import Items, host_ports
from clflow.dataflow.packing.layout import Layout
from clflow.dataflow.workflow.graph import Graph, Node
from clflow.dataflow.workflow.inputs import locate
from clflow.ops.errors import OpError
from clflow.ops.io import paths

MOST_SAMPLE_BYTES = 16 << 20

_MOST_SAMPLE_FILES = 1000
_RECORDINGS = ("io.ReadVideo", "io.ReadAudio")
_REFERENCE_PORTS = ("template", "flat", "dark", "overlay")


def main_sources(graph: Graph, values: Mapping[str, Any]) -> set[str]:
    """Every folder, glob, video and recording. Without one, the first that is no template or flat field."""
    nodes = [node for node in graph.with_role("source") if node.op.name != "io.ReadTensor"]
    main = {node.name for node in nodes if node.op.name in _RECORDINGS or _has_many_files(node, graph, values)}
    references = {name for node in graph.nodes for port in _REFERENCE_PORTS for name in node.needs_of(port)}
    inputs = list(graph.inputs)

    def rank(node: Node) -> tuple[bool, int]:
        places = [inputs.index(name) for name in node.needs_of("path") if name in inputs]
        return node.name in references, min(places, default=len(inputs))

    return main or {node.name for node in sorted(nodes, key=rank)[:1]}


def _has_many_files(node: Node, graph: Graph, values: Mapping[str, Any]) -> bool:
    with suppress(UnknownError, OpError):
        path = locate(host_ports(node, graph, values, "path")["path"], graph.file)
        return path.is_dir() or (not path.exists() and any(sign in str(path) for sign in "*?["))
    return False


def packed_sample(text: str, node: Node, graph: Graph, values: Mapping[str, Any], layout: Layout) -> str | None:
    """The path in the bundle of what a source reads by default; or None, if that is large, live or not there."""
    if paths.is_address(text):
        return None
    path = locate(text, graph.file)
    if path.is_file():
        return layout.add(path) if path.stat().st_size <= MOST_SAMPLE_BYTES else None
    root = paths.nearest(path, Path.is_dir)
    pattern = path.relative_to(root).as_posix()
    alone = replace(graph, nodes=(replace(node, ports={**node.ports, "path": text}),))
    sources = Items(alone, values, {}, Problems()).sources
    files = {item.path for _, source in sources.values() for item in source.items}
    if not 0 < len(files) <= _MOST_SAMPLE_FILES or not paths.is_plainly_inside(pattern):
        return None
    if not all(map(Path.is_file, files)) or sum(file.stat().st_size for file in files) > MOST_SAMPLE_BYTES:
        return None
    goes_down = node.ports.get("recursive") or "/" in pattern
    if goes_down and paths.real(root) == layout.root:  # it would find what is packed from elsewhere too
        return None
    layout.add_under(root, files)
    return str(layout.folder(root) / pattern)
