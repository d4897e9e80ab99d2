"""The commands that list things: devices, ops and examples."""

from typing import Any

from clflow.app.cli import reference
from clflow.app.cli.terminal import FAILED, console, print_json, say, table
from clflow.dataflow.export.support import exports
from clflow.dataflow.loading import examples, read_graph
from clflow.devices import Device, list_devices
from clflow.devices.cures import cures, how_to_get_a_device
from clflow.devices.memory import describe_size
from clflow.ops import can_infer, can_train
from clflow.ops.declare.registry import find_op, installed_ops, is_operator, op_names


def show_devices(as_json: bool) -> None:
    devices = list_devices()
    screen = console()
    for device in devices:
        device._retest()
    if as_json:
        print_json([_facts(device) for device in devices])
    else:
        for device in devices:
            precisions = ", ".join(
                f"{name} (storage only)" if how == "storage" else name for name, how in device.precisions.items()
            )
            abilities = (
                f"inference {'yes' if can_infer(device) else 'no'}, training {'yes' if can_train(device) else 'no'}"
            )
            say(f"{device}  {device.name}", "bold", screen)
            say(f"  Engine      {device.engine}", on=screen)
            say(f"  Memory      {describe_size(device.memory)}", on=screen)
            say(f"  Precisions  {precisions}; default {device.default_precision}", on=screen)
            say(f"  Works       {f'yes: {abilities}' if device.valid else f'no: {device.reason}'}\n", on=screen)
    if not any(device.valid for device in devices):
        say(f"There is no working OpenCL device. {how_to_get_a_device()}", "red")
        raise SystemExit(FAILED)
    if not as_json and not any(device.type == "gpu" for device in devices):
        say(f"No GPU was found. If there is one, {cures().gpu}.", on=screen)


def _facts(device: Device) -> dict[str, Any]:
    names = (
        "name",
        "full_name",
        "engine",
        "type",
        "index",
        "memory",
        "valid",
        "reason",
        "precisions",
        "default_precision",
    )
    abilities = {"can_infer": can_infer(device), "can_train": can_train(device)}
    return {"id": str(device)} | {name: getattr(device, name) for name in names} | abilities


def show_ops() -> None:
    own = [*(find_op(name) for name in op_names() if not is_operator(name)), *installed_ops()]
    screen = console()
    screen.print(table(("Op", "What it does"), ((op.name, op.help.partition("\n")[0]) for op in own)), "")
    screen.print("ONNX operators", style="bold")
    screen.print(", ".join(sorted(filter(is_operator, op_names()))), width=min(screen.width, 120))
    screen.print("\nclflow ops NAME shows an op's ports.")


def show_op(name: str) -> None:
    op = find_op(name)
    screen = console()
    screen.print(op.name, style="bold")
    screen.print(f"{op.help}\n")
    rows = [(port.name, reference.accepts(port), reference.default(port)) for port in op.ports]
    screen.print(table(("Port", "Takes", "Default"), rows), "")
    screen.print(f"Outputs: {reference.outputs(op)}")
    screen.print(f"Exports: {exports(op)}")


def show_examples() -> None:
    screen = console()
    for name, path in examples().items():
        graph = read_graph(path)
        say(name, "bold", screen)
        say(f"  {graph.description}", on=screen)
        for declared in graph.inputs.values():
            value = declared.type.upper() if declared.default is None else declared.default
            say(f"  {declared.name}={value}  {declared.help}".rstrip(), on=screen)
        say(f"  File: {path}\n", on=screen)
    say("run-workflow NAME runs one.", on=screen)
