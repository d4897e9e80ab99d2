"""List all that is public: Python names, commands with their flags, and ops with their ports.

python -m tests.release.surface prints the lines that surface.txt lacks.
"""

import importlib
import inspect
from dataclasses import fields
from pathlib import Path

import typer

from clflow.app.cli import main, reference
from clflow.dataflow import RunError, WorkflowError
from clflow.dataflow.compiler.report import NodeReport, OutputReport
from clflow.dataflow.errors import Problem
from clflow.dataflow.jobs.job import Result
from clflow.devices import Stream, Tensor
from clflow.devices.discovery import select_device
from clflow.ops.declare.registry import find_op, op_names

MODULES = ("clflow.dataflow", "clflow.dataflow.onnx_backend", "clflow.devices", "clflow.ops")


def _public(names):
    return sorted(name for name in names if not name.startswith("_"))


def _parameters(function):
    given = inspect.signature(function).parameters.values()
    kept = [x.replace(annotation=x.empty) for x in given if x.name != "self" and not x.name.startswith("_")]
    return str(inspect.Signature(kept))


def python_names():
    device = select_device()
    samples = (device, Tensor([1]), Stream(device), WorkflowError([]), RunError(Problem("")))
    attributes = {type(each): vars(each) for each in samples}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            found = getattr(module, name)
            failure = inspect.isclass(found) and issubclass(found, Exception)
            yield f"{module.__name__}.{name}{'' if failure else _parameters(found)}"
            ours = [x for x in getattr(found, "__mro__", ()) if x.__module__.startswith("clflow")]
            for member in _public({*attributes.get(found, ()), *(name for each in ours for name in vars(each))}):
                method = getattr(found, member, None)
                yield f"{module.__name__}.{name}.{member}{_parameters(method) if callable(method) else ''}"
    for returned in (NodeReport, OutputReport, Problem, Result):
        yield from (f"{returned.__name__}.{name}" for name in _public(each.name for each in fields(returned)))


def flags():
    group = typer.main.get_command(main.clflow)
    commands = {"run-workflow": typer.main.get_command(main.run_workflow), "clflow": group}
    for name, command in (commands | {f"clflow {name}": each for name, each in group.commands.items()}).items():
        yield name
        yield from (f"{name} {each.opts[0]}" for each in command.params)


def ops():
    """ONNX's are fixed by its own schemas."""
    for op in (find_op(name) for name in op_names() if "." in name):
        yield f"{op.name} -> {reference.outputs(op)}"
        yield from (
            f"{op.name} {port.name}: {reference.accepts(port)} = {reference.default(port)}" for port in op.ports
        )


def surface():
    return [*python_names(), *flags(), *ops()]


if __name__ == "__main__":
    recorded = Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines()
    print("\n".join(line for line in surface() if line not in recorded))  # noqa: T201
