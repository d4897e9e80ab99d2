"""The check command."""

from collections.abc import Sequence

from clflow.app.cli.arguments import assignments
from clflow.app.cli.terminal import console, counted, say, table
from clflow.dataflow import Workflow
from clflow.dataflow.compiler.report import NodeReport, OutputReport
from clflow.dataflow.runtime.preview import preview
from clflow.devices.memory import describe_size
from clflow.ops.errors import describe_shape
from clflow.ops.primitives.types import dtype_name


def check(file: str, words: Sequence[str], device: str | None, precision: str | None) -> None:
    inputs = assignments(words)
    found = preview(Workflow.load(file).compile(device, precision=precision)._engine, inputs)
    headings = ("Node", "Op", "Outputs", "Layout", "FLOPs", "Workspace", "Device")
    screen = console()
    screen.print(table(headings, map(_row, found.nodes), numeric=("FLOPs", "Workspace")), "")
    for name, stand_in in found.assumed.items():
        say(f"Assumed {name}: {stand_in}", on=screen)
    say(f"No problems in {counted(len(found.nodes), 'node')}.", "bold", screen)


def _row(node: NodeReport) -> tuple[str, ...]:
    device = node.device if node.precision == "float32" else f"{node.device} {node.precision}"
    if node.outputs is None:
        return (node.name, node.op, "?", "", "", "", device)
    several = len(node.outputs) > 1
    outputs = [
        f"{f'{port}: ' * several}{dtype_name(each.dtype)} {describe_shape(each.shape)}"
        for port, each in node.outputs.items()
    ]
    layouts = map(_layout, node.outputs.values())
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
