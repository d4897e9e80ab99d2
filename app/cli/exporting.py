"""The export command."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from clflow.app.cli.arguments import assignments
from clflow.app.cli.terminal import console, counted, say, table
from clflow.dataflow.export.model import data_file, export, save
from clflow.dataflow.export.record import OPSETS
from clflow.dataflow.loading import load_graph, runnable
from clflow.devices.memory import describe_size
from clflow.ops.declare.schemas import dtype_numbered
from clflow.ops.errors import OpError
from clflow.ops.io.paths import real
from clflow.ops.primitives.types import dtype_name


def export_(
    file: str, out: Path, words: Sequence[str], starts: Sequence[str], ends: Sequence[str], allow_code: bool
) -> None:
    if out.suffix.lower() != ".onnx":
        raise OpError(f'"{out}" is the model to write, which ends in .onnx')
    graph = runnable(load_graph(file), allow_code)
    exported = export(graph, assignments(words), starts, ends, allow_code=allow_code)
    paths = [path for path in (out, data_file(exported, out)) if path]
    for path in paths:
        if real(path.absolute()) in map(real, exported.files):
            raise OpError(f"the workflow reads {path}; choose another name")
    save(exported, out)
    body = exported.model.graph
    rows = [
        (role, each.name, _form(each))
        for role, values in (("input", body.input), ("output", body.output))
        for each in values
    ]
    console().print(table(("", "Name", "Tensor"), rows), "")
    for limit in exported.limits:
        say(f"Limit: {limit}.")
    size = describe_size(sum(path.stat().st_size for path in paths))
    written = " and ".join(map(str, paths))
    say(f"Wrote {written}: {counted(len(body.node), 'node')} of opset {OPSETS['']}, {size}", "bold")


def _form(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    sizes = (str(x.dim_value) if x.HasField("dim_value") else x.dim_param or "?" for x in tensor.shape.dim)
    return f"{dtype_name(dtype_numbered(tensor.elem_type))} [{', '.join(sizes)}]"
