"""Open whatever a user names as a workflow: a YAML file, an ONNX model, a bundle, or an example."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clflow.dataflow import outlines
from clflow.dataflow.cache_files import identity_of, name_for
from clflow.dataflow.errors import Problem, Problems, WorkflowError
from clflow.dataflow.workflow.graph import Graph
from clflow.dataflow.workflow.inputs import locate
from clflow.ops.declare.registry import plugin_ops
from clflow.ops.errors import Code, OpError, suggest
from clflow.ops.io import hub, paths

if TYPE_CHECKING:
    from clflow.dataflow.bundles.unpacking import Bundle


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("clflow.workflows"))).glob("*.yaml"))}


def load_graph(name: str, allow_code: bool = False, outline_for: Collection[str] | None = None) -> Graph:
    """To run a model on the inputs `outline_for`, its outline may do, which `Library.whole` fills in when it must."""
    problems = Problems()
    with problems.at(""):
        path = paths.locate(name, Path.cwd())
        if not path.is_file() and name.lower() in examples():
            path = examples()[name.lower()]
        elif not path.exists() and name.isidentifier():
            raise OpError(f'there is no file or example "{name}"{suggest(name, examples())}')
        if path.suffix.lower() == paths.BUNDLE_SUFFIX:
            from clflow.dataflow.bundles.unpacking import open_bundle

            graph = read_bundled(open_bundle(path, allow_code), allow_code, outline_for)
        else:
            graph = _outline_or_graph(path, allow_code, outline_for)
    problems.refuse()
    return graph


def _outline_or_graph(
    path: Path, allow_code: bool, outline_for: Collection[str] | None, kits: Sequence[Path] = ()
) -> Graph:
    if outline_for is not None and _is_model(path):
        for kit in (None, *kits):
            if (outline := outlines.recalled(path, kit)) and outline.inputs.keys() >= set(outline_for):
                return outline
    graph = read_graph(path, allow_code)
    if outline_for is not None and graph.is_model:
        outlines.remember(graph)
    return graph


def read_bundled(bundle: "Bundle", allow_code: bool, outline_for: Collection[str] | None = None) -> Graph:
    manifest = bundle.manifest
    given = None if outline_for is None else [*outline_for, *manifest.defaults]
    graph = _outline_or_graph(bundle.workflow, allow_code, given, bundle.kits if allow_code else ())
    declared = {**graph.inputs, **graph.initialized}
    defaults = {name: replace(declared[name], default=x) for name, x in manifest.defaults.items() if name in declared}
    return replace(
        graph,
        inputs={**graph.inputs, **defaults},
        initialized={name: each for name, each in graph.initialized.items() if name not in defaults},
        precision=manifest.precision or graph.precision,
        digest=manifest.digest,
        bundle=bundle,
    )


def _is_model(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


def read_graph(path: Path, allow_code: bool = False) -> Graph:
    """Plugins are loaded only with `allow_code`."""
    model = _is_model(paths.require_file(path))
    before = identity_of(path)
    if model:
        from clflow.dataflow.onnx.importer import read_model

        graph = read_model(path)
    else:
        from clflow.dataflow.workflow.reader import read_workflow

        graph = read_workflow(path, allow_code)
    ops = [node.op for body in graph.with_bodies() for node in body.nodes]
    if graph.unloaded or any(op.runs_code or op.name in plugin_ops() for op in ops):
        return graph
    return replace(graph, identity=name_for(before, *map(identity_of, graph.files)))


def runnable(graph: Graph, allow_code: bool) -> Graph:
    """The graph with its plugins loaded, or an error if it names code that is not allowed."""
    if allow_code and graph.bundle:
        graph.bundle.allow_code()
        return read_bundled(graph.bundle, allow_code=True) if graph.unloaded else graph
    if allow_code or graph.file in examples().values():
        return read_graph(graph.file, allow_code=True) if graph.unloaded else graph
    problems = Problems()
    file = str(graph.file)
    advice = "runs code; if you trust the file, pass --allow-code (in Python, allow_code=True)"
    if graph.unloaded:
        problems.append(Problem(f"loading them {advice}", file, graph.unloaded, "plugins", Code.CODE_NOT_ALLOWED))
    for node in (node for body in graph.with_bodies() for node in body.nodes if node.op.runs_code):
        problems.append(Problem(f"{node.op.name} {advice}", file, node.line, node.name, Code.CODE_NOT_ALLOWED))
    problems.refuse()
    return graph


class Library:
    """The files that tracing opens. `stamps` has the state in which each was first seen."""

    def __init__(self, allow_code: bool):
        self._allow_code = allow_code
        self._whole: Graph | None = None
        self._fetched: dict[str, Path] = {}
        self.graphs: dict[Path, Graph] = {}
        self.stamps: dict[Path, str] = {}

    def located(self, given: Any, file: Path) -> Path:
        """The hub is asked about each of its files once, and not in every trace."""
        if not isinstance(given, str) or not given.startswith(hub.SCHEME):
            return locate(given, file)
        if given not in self._fetched or not self._fetched[given].exists():
            self._fetched[given] = locate(given, file)
        return self._fetched[given]

    def noted(self, path: Path) -> Path:
        self.stamps.setdefault(path, paths.stamp(path))
        return path

    def graph(self, path: Path) -> Graph:
        if path not in self.graphs:
            graph = self.graphs[path] = runnable(read_graph(self.noted(path), self._allow_code), self._allow_code)
            for file in graph.files:
                self.noted(file)
        return self.graphs[path]

    def whole(self, graph: Graph) -> Graph:
        if not graph.is_outline:
            return graph
        self._whole = self._whole or read_graph(graph.file)
        if self._whole.identity != graph.identity:
            raise WorkflowError([Problem("the model changed while it was being loaded; run it again", str(graph.file))])
        return self._whole
