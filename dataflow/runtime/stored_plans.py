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
    def __init__(self, graph: Graph, settings: Settings, library: Library):
        self._graph, self._settings, self._library = graph, settings, library
        self._saved: set[str] = set()
        self._waiting: list[tuple[str, Segment]] = []
        self._steps = 0
        self._untrimmed = 0
        self._offered = 0

    def find(self, key: Hashable, sizes: Sequence[int], *, whole: bool = False) -> tuple[Plan, End | None] | None:
        """A plan whose guards hold, and its end if that is plain data. `whole` leaves out those where it is not."""
        folder = self._folder(key)
        for name in self._rivals(folder) if folder else ():
            data = cache_files.load(f"{folder}/{name}") if name.endswith(".whole") or not whole else None
            if data is None:
                continue
            guards, weights, body = data.tobytes().split(b"\n")
            if formula(rebuilt(json.loads(guards), self._device_named), [])(sizes) is None:
                continue
            arrays = {each: cache_files.load(each) for each in json.loads(weights)}
            if all(array is not None for array in arrays.values()):
                self._saved |= arrays.keys()
                self._steps = _FEWEST_STEPS
                plan, end = rebuilt(json.loads(body), self._device_named)
                for storage in {read for step in plan.steps for read in step.reads}:
                    if storage.content_key and storage.slot is None and storage.array is None:
                        storage.array = arrays[self._weights_name(storage)]
                return plan, end
        return None

    def keep(self, key: Hashable, segment: Segment) -> None:
        self._offered += 1
        if self._offered <= _MOST_KEPT and (folder := self._folder(key)):
            self._waiting.append((folder, segment))
            self._steps += len(segment.bound.plan.steps)
        if self._steps >= _FEWEST_STEPS:
            for folder, each in self._waiting:
                if len(self._rivals(folder)) < _MOST_RIVALS:
                    self._write(folder, each)
        self._waiting = self._waiting[-_FEWEST_STEPS:] if self._steps < _FEWEST_STEPS else []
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
            if name not in self._saved and cache_files.load(name) is None:
                if not cache_files.save(name, transfer.read(storage.device._context(), buffer, storage.nbytes)):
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
        cache_files.save(f"{folder}/{name_for(guards)}.{kind}", text.encode())
        self._untrimmed += len(text)

    @staticmethod
    def _rivals(folder: str) -> list[str]:
        return sorted(path.name for path in (cache_files.FOLDER / folder).glob("*"))

    def _folder(self, key: Hashable) -> str | None:
        """None if the workflow runs its user's code, which may depend on anything, or is in no file."""
        settings = self._settings
        files = [self._graph, *self._library.graphs.values()]
        if not all(file.identity for file in files):
            return None
        bodies = [body for file in files for body in file.with_bodies()]
        wishes = sorted({x for body in bodies for x in (body.device, *(node.device for node in body.nodes)) if x})
        devices = [settings.device, *([] if settings.device_forced else map(settings.device_for, wishes))]
        choices = [getattr(settings, each.name) for each in fields(settings) if each.name not in ("device", "passes")]
        sources = ([file.identity for file in files], sorted(self._library.stamps.items()))
        described = list(map(self._described, devices))
        return name_for(cache_files.code_identity(), sources, described, choices, sorted(settings.passes), key)

    def _described(self, device: Device) -> object:
        tuned = tuning.chosen(device, family_name(device, self._settings.family))
        limits = (device._cores, device._lanes, device._largest_group, device._local_bytes, device._verdict)
        return device.full_name, device is self._settings.device, limits, sorted(tuned.items())

    @staticmethod
    def _weights_name(storage: Storage) -> str:
        return f"{name_for(storage.device.full_name, storage.content_key, storage.nbytes)}.weights"

    def _device_name(self, device: Device) -> str:
        return _DEFAULT if device is self._settings.device else device.full_name

    def _device_named(self, name: str) -> Device:
        return self._settings.device if name == _DEFAULT else select_device(name)
