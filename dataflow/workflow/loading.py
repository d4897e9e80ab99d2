"""Open whatever a user names as a workflow: a YAML file, an ONNX model, or a bundled example."""

from importlib.resources import files
from pathlib import Path

from clflow.dataflow.errors import Problems
from clflow.dataflow.workflow.graph import Graph
from clflow.dataflow.workflow.onnx_import import read_model
from clflow.dataflow.workflow.reader import read_workflow
from clflow.ops.errors import OpError, suggest
from clflow.ops.io import paths


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted(Path(str(files("clflow.workflows"))).glob("*.yaml"))}


def load_graph(name: str) -> Graph:
    problems = Problems()
    with problems.at(""):
        path = paths.locate(name, Path.cwd())
        if not path.is_file() and name.lower() in examples():
            path = examples()[name.lower()]
        elif not path.exists() and name.isidentifier():
            raise OpError(f'there is no file or example "{name}"{suggest(name, examples())}')
        graph = read_graph(path)
    problems.refuse()
    return graph


def read_graph(path: Path) -> Graph:
    return (read_model if paths.require_file(path).suffix.lower() == ".onnx" else read_workflow)(path)
