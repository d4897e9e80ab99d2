"""Keep plans on disk, with their packed weights, so that a later start neither plans nor packs.

A plan's folder is named by all that it could depend on, so a stale or foreign one is never found.
"""

import json
from collections.abc import Hashable, Sequence
from dataclasses import fields
from typing import Any

from clflow.dataflow import cache_files
from clflow.dataflow.cache_files import name_for
from clflow.dataflow.compiler.codegen import tuning
from clflow.dataflow.compiler.codegen.families import family_name
from clflow.dataflow.compiler.plan import Plan
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.steps import Step, Storage
from clflow.dataflow.loading import Library
from clflow.dataflow.runtime.plain_data import NotPlainError, flattened, rebuilt
from clflow.dataflow.runtime.segment import End, Segment
from clflow.dataflow.workflow.graph import Graph
from clflow.devices import Device, transfer
from clflow.devices.discovery import select_device
from clflow.ops.primitives.scope import Origin
from clflow.ops.primitives.sizes.formula import formula

_MOST_RIVALS = 16  # plans with one key; past that a size is pinned, and each would be used once
_MOST_KEPT = 256  # by one executable; past that a value differs in each run, and no plan would be used again
_INLINE_BYTES = 1 << 14  # of a constant that needs no file of its own
_FEWEST_STEPS = 8  # in an executable's plans; fewer are made about as quickly as they are read
_TRIM_BYTES = 1 << 20  # that are written between looks at the cache's size
_DEFAULT = ""


class PlanStore:
    """What it lacks may be among the plans that were `shipped` with the workflow."""

    _fewest_steps = _FEWEST_STEPS

    def __init__(self, graph: Graph, settings: Settings, library: Library):
        self._graph, self._settings, self._library = graph, settings, library
        self.shipped: PlanStore | None = None
        self._root = cache_files.FOLDER
        self._saved: set[str] = set()
        self._waiting: list[tuple[str, Segment]] = []
        self._steps = 0
        self._untrimmed = 0
        self._offered = 0

    def find(self, key: Hashable, sizes: Sequence[int], *, whole: bool = False) -> tuple[Plan, End | None] | None:
        """A plan whose guards hold, and its end if that is plain data. `whole` leaves out those where it is not."""
        folder = self._folder(key)
        for name in self._rivals(folder) if folder else ():
            data = cache_files.load(f"{folder}/{name}", self._root) if name.endswith(".whole") or not whole else None
            if data is None:
                continue
            guards, weights, body = self._local(data.tobytes().decode()).split("\n")
            if formula(rebuilt(json.loads(guards), self._device_named), [])(sizes) is None:
                continue
            arrays = {each: cache_files.load(each, self._root) for each in json.loads(weights)}
            if all(array is not None for array in arrays.values()):
                self._saved |= arrays.keys()
                self._steps = _FEWEST_STEPS
                plan, end = rebuilt(json.loads(body), self._device_named)
                for storage in {read for step in plan.steps for read in step.reads}:
                    if storage.content_key and storage.slot is None and storage.array is None:
                        storage.array = arrays[self._weights_name(storage)]
                return plan, end
        return self.shipped.find(key, sizes, whole=whole) if self.shipped else None

    def keep(self, key: Hashable, segment: Segment) -> None:
        self._offered += 1
        if self._offered <= _MOST_KEPT and (folder := self._folder(key)):
            self._waiting.append((folder, segment))
            self._steps += len(segment.bound.plan.steps)
        if self._steps >= self._fewest_steps:
            for folder, each in self._waiting:
                if len(self._rivals(folder)) < _MOST_RIVALS:
                    self._write(folder, each)
        self._waiting = self._waiting[-_FEWEST_STEPS:] if self._steps < self._fewest_steps else []
        if self._untrimmed > _TRIM_BYTES:
            cache_files.trim()
            self._untrimmed = 0

    def _write(self, folder: str, segment: Segment) -> None:
        contents = {}
        weights = set()
        for storage, buffer in segment.bound.invariants.items():
            name = self._weights_name(storage)
            if storage.nbytes <= _INLINE_BYTES:
                contents[storage] = transfer.read(storage.device._context(), buffer, storage.nbytes).tobytes()
                continue
            weights.add(name)
            if name not in self._saved and cache_files.load(name, self._root) is None:
                packed = transfer.read(storage.device._context(), buffer, storage.nbytes)
                if not cache_files.save(name, packed, self._root):
                    return
                self._untrimmed += storage.nbytes
            self._saved.add(name)

        def changes(record: Any) -> dict[str, Any]:
            if isinstance(record, Storage):
                return {"array": contents.get(record)}
            if isinstance(record, Step):  # its work is for reports, which make the plan again
                return {"nodes": {record.origin: 0}, "overwritable": None}
            if isinstance(record, Origin):
                return {"metadata": None}
            return {"once": [], "analysis": None} if isinstance(record, Plan) else {}

        plan = segment.bound.plan
        try:
            body, kind = flattened((plan, segment.end), self._device_name, changes), "whole"
        except NotPlainError:
            body, kind = flattened((plan, None), self._device_name, changes), "plan"
        guards = flattened(plan.guards, self._device_name, changes)
        text = "\n".join(json.dumps(part, separators=(",", ":")) for part in (guards, sorted(weights), body))
        cache_files.save(f"{folder}/{name_for(guards)}.{kind}", self._portable(text).encode(), self._root)
        self._untrimmed += len(text)

    def _portable(self, text: str) -> str:
        """As it is stored, or as it goes into a name."""
        return text

    def _local(self, text: str) -> str:
        return text

    def _rivals(self, folder: str) -> list[str]:
        return sorted(path.name for path in (self._root / folder).glob("*"))

    def _folder(self, key: Hashable) -> str | None:
        """None if the workflow runs its user's code, which may depend on anything, or is in no file."""
        files = [self._graph, *self._library.graphs.values()]
        if not all(file.identity for file in files):
            return None
        circumstances = self._circumstances([body for file in files for body in file.with_bodies()])
        sources = ([file.identity for file in files], sorted(self._library.stamps.items()))
        return name_for(circumstances, self._portable(repr((sources, key))))

    def _circumstances(self, bodies: list[Graph]) -> str:
        settings = self._settings
        wishes = sorted({x for body in bodies for x in (body.device, *(node.device for node in body.nodes)) if x})
        devices = [settings.device, *([] if settings.device_forced else map(settings.device_for, wishes))]
        return repr((cache_files.code_identity(), list(map(self._described, devices)), self._choices()))

    def _choices(self, without: Sequence[str] = ()) -> list[object]:
        names = [each.name for each in fields(self._settings) if each.name not in ("device", "passes", *without)]
        return [*(getattr(self._settings, name) for name in names), sorted(self._settings.passes)]

    def _described(self, device: Device) -> object:
        limits = (device._cores, device._lanes, device._largest_group, device._local_bytes, device._verdict)
        return device.full_name, device is self._settings.device, limits, self._tuning(device)

    def _tuning(self, device: Device) -> object:
        return sorted(tuning.chosen(device, family_name(device, self._settings.family)).items())

    def _weights_name(self, storage: Storage) -> str:
        content = self._portable(str(storage.content_key))
        return f"{name_for(storage.device.full_name, content, storage.nbytes)}.weights"

    def _device_name(self, device: Device) -> str:
        return _DEFAULT if device is self._settings.device else device.full_name

    def _device_named(self, name: str) -> Device:
        return self._settings.device if name == _DEFAULT else select_device(name)
