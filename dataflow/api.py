"""The Workflow class, which joins reading a file to running it."""

from collections.abc import Iterable
from os import PathLike
from typing import Self

from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.executable import Executable
from clflow.dataflow.loading import load_graph, runnable
from clflow.dataflow.workflow.graph import Graph
from clflow.devices.discovery import DeviceChoice


class Workflow:
    """A workflow that has been read and checked. It is immutable; make one with `load`."""

    def __init__(self, _graph: Graph):
        self._graph = _graph

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read a workflow file, an ONNX model, a bundle, or an example by name."""
        return cls(load_graph(str(path)))

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self._graph.inputs)

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self._graph.outputs)

    def compile(
        self,
        device: DeviceChoice | None = None,
        *,
        precision: str | None = None,
        mode: str | None = None,
        optimize: bool = True,
        keep: Iterable[str] = (),
        profile: bool = False,
        allow_code: bool = False,
        _without: Iterable[str] = (),
        _family: str | None = None,
    ) -> Executable:
        """Choose how to run. A device, precision or mode given here overrides every choice in the file.

        Kernels are built when the first inputs show their shapes. For tests and debugging, `_without` names
        passes to switch off and `_family` forces the "cpu" or "gpu" kernels.
        """
        graph = runnable(self._graph, allow_code)
        settings = Settings.chosen(
            graph,
            device,
            precision,
            mode=mode,
            optimize=optimize,
            keep=keep,
            profile=profile,
            without=_without,
            family=_family,
            allow_code=allow_code,
        )
        return Executable(graph, settings)
