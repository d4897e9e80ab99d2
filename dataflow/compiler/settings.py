"""How a workflow is to be compiled and run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from clflow.dataflow.errors import Problems
from clflow.dataflow.workflow.graph import MODES, PRECISIONS, Graph
from clflow.devices import Device
from clflow.devices.discovery import DeviceChoice, select_device
from clflow.ops.declare.literals import choose

PASSES = ("fold_constants", "drop_dead_code", "choose_layouts", "fuse", "reuse_buffers", "special_kernels")


@dataclass(frozen=True)
class Settings:
    """`device` and `precision` are the defaults; one that is forced applies to every node."""

    device: Device
    device_forced: bool
    precision: str
    precision_forced: bool
    mode: str
    passes: frozenset[str]
    keep: tuple[str, ...]
    profile: bool
    family: str | None
    expose: bool = False  # keep every node's results
    scopes: tuple[str, ...] | None = None  # or only those of the graphs with these prefixes
    halved: frozenset[tuple[str, str]] | None = None  # of those, what float16 rounds; by default all
    allow_code: bool = False
    favourite: Device | None = None  # chosen wherever a choice allows it, as a cluster worker's own device is

    def device_for(self, choice: DeviceChoice) -> Device:
        return select_device(choice, self.favourite)

    @classmethod
    def chosen(
        cls,
        graph: Graph,
        device: DeviceChoice | None = None,
        precision: str | None = None,
        mode: str | None = None,
        optimize: bool = True,
        keep: Iterable[str] = (),
        profile: bool = False,
        *,
        without: Iterable[str] = (),
        family: str | None = None,
        allow_code: bool = False,
        favourite: Device | None = None,
    ) -> Self:
        """Check the caller's choices, and that every device that the file names is there."""
        problems = Problems()
        with problems.at("" if device else graph.file, node="device"):
            default = select_device(device or graph.device or "auto", favourite)
        for inner in () if device else graph.with_bodies():
            for node in inner.nodes:
                with problems.at(inner.file, node.line, node.name):
                    if node.device:
                        select_device(node.device)
        with problems.at("", node="precision"):
            exactness = choose(precision or graph.precision or "float32", PRECISIONS)
        with problems.at("", node="mode"):
            mode = choose(mode or graph.mode, MODES)
        problems.refuse()
        passes = frozenset(PASSES if optimize else ()) - {choose(name, PASSES) for name in without}
        kept = (keep,) if isinstance(keep, str) else tuple(keep)
        choices = (default, bool(device), exactness, bool(precision), str(mode), passes, kept, bool(profile), family)
        return cls(*choices, allow_code=allow_code, favourite=favourite)
