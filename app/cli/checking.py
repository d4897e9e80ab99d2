"""The check command."""

import textwrap
from collections import defaultdict
from collections.abc import Collection, Sequence

from clflow.app.cli.arguments import assignments
from clflow.app.cli.terminal import console, counted, say, table
from clflow.dataflow import Workflow
from clflow.dataflow.compiler.report import NodeReport, OutputReport
from clflow.dataflow.jobs.preview import preview
from clflow.devices.memory import describe_size
from clflow.ops.declare.registry import find_op
from clflow.ops.errors import describe_shape
from clflow.ops.primitives.types import dtype_name


def check(
    file: str,
    words: Sequence[str],
    *,
    device: str | None,
    precision: str | None,
    allow_code: bool,
    inner: bool,
    explain: bool,
    without: Sequence[str],
) -> None:
    inputs = assignments(words)
    executable = Workflow.load(file).compile(device, precision=precision, allow_code=allow_code, _without=without)
    found = preview(executable._engine, inputs, explain=explain)
    headings = ("Node", "Op", "Outputs", "Layout", "FLOPs", "Workspace", "Device")
    nodes = found.nodes if inner else _outside_models(found.nodes, found.models)
    screen = console()
    for stage, graph in found.stages:
        say(f"== After {stage} ==", "bold", screen)
        screen.out(graph, end="\n\n")
    screen.print(table(headings, map(_row, nodes), numeric=("FLOPs", "Workspace")), "")
    for name, stand_in in found.assumed.items():
        say(f"Assumed {name}: {stand_in}", on=screen)
    unknown = sum(node.outputs is None for node in nodes)
    rest = f" The shapes of {unknown:,} depend on data, and are checked in a run." if unknown else ""
    if hidden := len(found.nodes) - len(nodes):
        say(f"Also checked: {counted(hidden, 'node')} inside models, which --inner lists.", on=screen)
    say(f"No problems in {counted(len(nodes), 'node')}.{rest}", "bold", screen)


def _outside_models(nodes: Sequence[NodeReport], models: Collection[str]) -> list[NodeReport]:
    prefixes = tuple(f"{name}/" for name in models)
    return [node for node in nodes if not node.name.startswith(prefixes)]


def _row(node: NodeReport) -> tuple[str, ...]:
    device = node.device if node.precision == "float32" else f"{node.device} {node.precision}"
    if node.outputs is None:
        return (node.name, node.op, "?", "", "", "", device)
    tensors = dict(node.outputs)
    tables = defaultdict[str, list[str]](list)
    for port in node.outputs:
        if "." in port and not find_op(node.op).takes_args:
            tables[port.partition(".")[0]].append(port.partition(".")[2])
            del tensors[port]
    forms = {
        port: f"{dtype_name(each.dtype)} {describe_shape(each._named or each.shape)}" for port, each in tensors.items()
    }
    forms |= {port: textwrap.fill(f"table of {', '.join(columns)}", 44) for port, columns in tables.items()}
    outputs = [f"{port}: {form}" if len(forms) > 1 and port != "table" else form for port, form in forms.items()]
    layouts = map(_layout, tensors.values())
    workspace = describe_size(node.workspace) if node.workspace else ""
    return (node.name, node.op, "\n".join(outputs), "\n".join(layouts), _short(node.flops), workspace, device)


def _layout(output: OutputReport) -> str:
    if output.layout is None:
        return "not stored"
    axes = [axis for axis in output.layout if output.shape[axis] != 1]
    if axes == sorted(axes):
        return "row-major"
    return "channels-last" if axes == [*sorted(axes[:-1]), 1] else f"axes {describe_shape(output.layout)}"


def _short(count: int) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= size:
            return f"{count / size:.1f} {suffix}"
    return str(count or "")
