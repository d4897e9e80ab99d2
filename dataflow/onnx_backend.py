"""clflow as an `onnx.backend.base.Backend`. Pass this module wherever a backend is wanted."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from clflow.dataflow.api import Workflow
from clflow.dataflow.onnx.importer import import_model
from clflow.devices import DeviceError
from clflow.devices.discovery import DeviceChoice, select_device
from clflow.ops.declare.registry import DEFAULT_OPSET

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


class _Prepared(BackendRep):
    def __init__(self, workflow: Workflow, device: DeviceChoice, options: Mapping[str, Any]):
        self._workflow = workflow
        self._executable = workflow.compile(device, **options)

    def run(self, inputs: Any, **_: Any) -> tuple[Any, ...]:
        """`inputs` go by name or in order. A sequence is a list, and an empty optional is None."""
        names = self._workflow.inputs
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) > len(names):
                raise ValueError(f"{len(listed)} inputs are too many for {', '.join(names)}")
            inputs = dict(zip(names, listed, strict=False))
        outputs = self._executable.run(inputs)
        results: tuple[Any, ...] = namedtupledict("Outputs", list(outputs))(*map(_on_host, outputs.values()))
        return results


def _on_host(value: Any) -> Any:
    return list(map(_on_host, value)) if isinstance(value, list) else None if value is None else np.array(value)


class _Backend(Backend):
    """A device is chosen as in `compile`. ONNX's name CUDA is none of ours: a GPU is "gpu"."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: Any = "CPU", **options: Any) -> _Prepared:
        # onnx's test runner hands over its own tolerances too.
        options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
        return _Prepared(Workflow(import_model(model, Path.cwd() / "model.onnx")), device, options)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Sequence[Any],
        device: Any = "CPU",
        outputs_info: object = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        given = dict(zip(filter(None, node.input), inputs, strict=True))
        listed = helper.make_sequence_type_proto(onnx.TypeProto())
        declared = [
            helper.make_value_info(name, listed if isinstance(value, list) else onnx.TypeProto())
            for name, value in given.items()
        ]
        graph = helper.make_graph([node], "node", declared, [onnx.ValueInfoProto(name=x) for x in node.output if x])
        opset = helper.make_opsetid("", options.pop("opset_version", DEFAULT_OPSET))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device, **options).run(given)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            return not device.upper().startswith("CUDA") and select_device(device).valid
        except DeviceError:
            return False


is_compatible = _Backend.is_compatible
prepare = _Backend.prepare
supports_device = _Backend.supports_device
run_model = _Backend.run_model
run_node = _Backend.run_node
