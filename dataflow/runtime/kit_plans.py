"""Keep a bundle's plans in its kit, under names that hold on any machine with the same clflow and a like device."""

import json
from pathlib import Path

from clflow.dataflow import cache_files
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.loading import Library
from clflow.dataflow.runtime.stored_plans import PlanStore
from clflow.dataflow.workflow.graph import Graph, Node
from clflow.devices import Device, kits


class KitPlans(PlanStore):
    """Wherever a plan names the folder that the bundle is unpacked in, the stored one has a mark in its place."""

    _fewest_steps = 0

    def __init__(self, graph: Graph, settings: Settings, library: Library, kit: Path):
        assert graph.bundle is not None
        super().__init__(graph, settings, library)
        self._root = kit / "plans"
        self._home = graph.bundle.home
        self._mark = f"<bundle {graph.bundle.manifest.digest}>"

    def _portable(self, text: str) -> str:
        for form in (json.dumps(str(self._home))[1:-1], str(self._home), self._home.as_posix()):
            text = text.replace(form, self._mark)
        return text

    def _local(self, text: str) -> str:
        return text.replace(self._mark, json.dumps(str(self._home))[1:-1])

    def _circumstances(self, bodies: list[Graph]) -> str:
        """Only what the choices come to counts, so that naming the device that is chosen anyway changes nothing."""
        settings = self._settings
        parts: list[Graph | Node] = [*bodies, *(node for body in bodies for node in body.nodes)]
        wishes = sorted({part.device for part in parts if part.device})
        devices = [settings.device if settings.device_forced else settings.device_for(wish) for wish in wishes]
        overrules = settings.precision_forced and any(x.precision not in (None, settings.precision) for x in parts)
        unforced = self._choices(without=("device_forced", "precision_forced", "allow_code"))
        described = [self._described(device) for device in (settings.device, *devices)]
        return repr((cache_files.portable_code_identity(), described, overrules, unforced))

    def _tuning(self, device: Device) -> object:
        """A kit's plans keep the tuning of the machine that made them."""
        return None


def plan_store(graph: Graph, settings: Settings, library: Library) -> PlanStore:
    """A kit's plans hold kernels' code, so they are used only where code is allowed."""
    if kit := kits.to_fill(settings.device):
        return KitPlans(graph, settings, library, kit)
    store = PlanStore(graph, settings, library)
    if graph.bundle and settings.allow_code and (shipped := graph.bundle.kit_for(settings.device)).is_dir():
        store.shipped = KitPlans(graph, settings, library, shipped)
    return store
