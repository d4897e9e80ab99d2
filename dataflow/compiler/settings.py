"""How a workflow is to be compiled and run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from clflow.dataflow.compiler.rewrites.rules import RULES
from clflow.dataflow.errors import Problems
from clflow.dataflow.workflow.graph import MODES, PRECISIONS, Graph
from clflow.devices import Device
from clflow.devices.discovery import DeviceChoice, select_device
from clflow.ops.declare.literals import choose

PASSES = (*RULES, "drop_dead_code", "fuse", "choose_layouts", "reuse_buffers")
# Kept with optimize=False. They leave every node its own kernels, and without them a model takes many times as long.
_BASIC_PASSES = ("cpu_strips", "packed_codes", "split_depth", "pack_panels")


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

    @property
    def optimizes(self) -> bool:
        return not self.passes.issubset(_BASIC_PASSES)

    def device_for(self, choice: DeviceChoice) -> Device:
        return select_device(choice, self.favourite)

    @classmethod
    def chosen(
        cls,
        graph: Graph,
        device: DeviceChoice | None = None,
        precision: str | None = None,
        *,
        mode: str | None = None,
        optimize: bool = True,
        keep: Iterable[str] = (),
        profile: bool = False,
        without: Iterable[str] = (),
        family: str | None = None,
        allow_code: bool = False,
        favourite: Device | None = None,
    ) -> Self:
        """Check the caller's choices, and that every device that the file names is there."""
        problems = Problems()
        with problems.at("" if device else graph.file, node="device"):
            default = select_device(device or graph.device or "auto", favourite)
        if not device:
            for inner in graph.with_bodies():
                for node in inner.nodes:
                    with problems.at(inner.file, node.line, node.name):
                        if node.device:
                            select_device(node.device)
        with problems.at("", node="precision"):
            exactness = choose(precision or graph.precision or "float32", PRECISIONS)
        with problems.at("", node="mode"):
            mode = choose(mode or graph.mode, MODES)
        passes = frozenset(PASSES if optimize else _BASIC_PASSES)
        with problems.at("", node="--without"):
            passes -= {choose(name, PASSES) for name in without}
        problems.refuse()
        return cls(
            device=default,
            device_forced=bool(device),
            precision=exactness,
            precision_forced=bool(precision),
            mode=str(mode),
            passes=passes,
            keep=(keep,) if isinstance(keep, str) else tuple(keep),
            profile=bool(profile),
            family=family,
            allow_code=allow_code,
            favourite=favourite,
        )
