"""Decide which of an earlier run's items still hold, and record this run's for the next."""

import hashlib
import os
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import astuple
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from clflow.dataflow.compiler.tracing.traced import replaced
from clflow.dataflow.errors import Problem
from clflow.dataflow.jobs import templates
from clflow.dataflow.jobs.items import Label
from clflow.dataflow.jobs.journal import Journal
from clflow.dataflow.jobs.stages import Outcome, Piece, Stages
from clflow.dataflow.workflow.graph import Graph
from clflow.dataflow.workflow.inputs import Typed
from clflow.ops.io.paths import is_address, real, stamp
from clflow.ops.io.streams import Address


def _digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(errors="replace"), digest_size=8).hexdigest()


def job_tag(graph: Graph, inputs: Mapping[str, Any]) -> str:
    """One workflow on one set of sources. Other jobs may share its output folder, and keep journals of their own."""
    read = {name for node in graph.with_role("source") for name in node.needs_of("path")}
    return _digest([graph.file.name, sorted((x, _place(inputs[x])) for x in read & inputs.keys())])


def _place(given: Any) -> str:
    """Not even a hash of a stream's password is stored."""
    return str(Address(given)) if isinstance(given, str) and is_address(given) else str(os.path.realpath(given))


def earlier_results(journal: Journal, folder: Path) -> set[Path]:
    return {real(folder / path) for path in journal.facts("written")}


class Record:
    """`holding` has the entries that still hold, by the item's index; without `resume`, none."""

    def __init__(self, journal: Journal, stages: Stages, folder: Path, *, resume: bool):
        self._journal, self._stages, self._folder = journal, stages, folder
        self._source_stamp = cache(stamp)
        self._numbered = any("index" in templates.placeholders(each) for each in stages.templates.values())
        self._read: dict[str, str] = {}  # the stamps of the files that tracing read
        self._paths: set[str] = set()  # of this run's results
        self._written = set(journal.facts("written"))
        self._started = False
        self._through = -1
        self._fingerprint = _fingerprint(stages)
        self._identities: list[str] = []
        self._previous: str | None = None  # the name of the item that was recorded last
        # The items of a video can only be done again together.
        self._videos: dict[Path, list[int]] = defaultdict(list)
        self.expect(stages.items.labels)
        self._continues = resume and self._same_work()
        self.holding: dict[int, Any] = self._holding() if self._continues else {}
        self.has_all_rows = self._continues and not journal.damaged

    def expect(self, labels: Iterable[Label]) -> None:
        """Take note of those that are new, as a watched folder's are."""
        labels = [label for label in labels if label.index >= len(self._identities)]
        self._source_stamp.cache_clear()
        self._identities += map(self._identity, labels)
        for name, template in self._stages.templates.items():
            collector = self._stages.sinks[name].op.collector
            if collector and not collector.resumable:
                for label in labels:
                    self._videos[self._folder / templates.filled(template, label, collects=True)].append(label.index)

    def _identity(self, label: Label) -> str:
        parts = [(x.path, x.page, self._source_stamp(x.path)) for x in self._stages.items.parts(label).values()]
        return _digest([parts, label.stem, self._stages.several, self._numbered and label.index])

    def _same_work(self) -> bool:
        fingerprint, read = self._journal.facts("run").get("recipe", (None, {}))
        changed = [path for path, then in read.items() if stamp(Path(path)) != then]
        if fingerprint and (changed or fingerprint != self._fingerprint):
            cause = changed[0] if changed else "the workflow or an input"
            warnings.warn(f"{cause} has changed, so every item is done again", stacklevel=1)
        if fingerprint != self._fingerprint or changed:
            return False
        self._read = read
        return True

    def _holding(self) -> dict[int, Any]:
        labels = self._stages.items.labels
        entries = self._journal.facts("item")
        videos = self._journal.facts("video")
        holding = {
            label.index: entry
            for label in labels
            if (entry := entries.get(label.name)) and entry["identity"] == self._identities[label.index]
            if all(then is None or _written(self._folder / path) == then for _, path, _, then in entry["pieces"])
        }
        done = set(holding)
        for path, members in self._videos.items():
            needed = any(
                self._folder / x[1] == path for each in members if each in done for x in holding[each]["pieces"]
            )
            if needed and videos.get(str(path.resolve())) != self._video_state(path):
                done.discard(members[0])
        groups = [(f"{path} cannot be resumed, as no video can", members) for path, members in self._videos.items()]
        if carriers := next((entry["carries"] for entry in holding.values() if entry["carries"]), None):
            spans_files = any(entry.get("spans_files") for entry in holding.values())
            by_file = defaultdict(list)
            for label, before in zip(labels, [None, *labels], strict=False):
                by_file[label.series if spans_files else label.file].append(label.index)
                # A picture may have been taken out from before it.
                follows = holding.get(label.index, {}).get("follows")
                if spans_files and not label.part and follows != (before and before.name):
                    done.discard(label.index)
            groups += [(f"{carriers[0]} carries state through {file.name}", each) for file, each in by_file.items()]
        while broken := [group for group in groups if not done.issuperset(group[1])]:
            groups = [group for group in groups if done.issuperset(group[1])]
            for reason, members in broken:
                if count := sum(holding.pop(each, None) is not None for each in members):
                    warnings.warn(f"{reason}; {count:,} finished items are done again", stacklevel=1)
                done.difference_update(members)
        return holding

    def _video_state(self, path: Path) -> list[str]:
        return [_written(path), _digest([self._identities[each] for each in self._videos[path]])]

    def recalled(self, label: Label) -> Outcome:
        entry = self.holding[label.index]
        contents = self._journal.contents("item", label.name)
        pieces = [
            Piece(node, Path(path), contents.get(place), collected, self._is_confined(node))
            for place, (node, path, collected, _) in enumerate(entry["pieces"])
        ]
        return Outcome(label, pieces=pieces, rejections=[Problem(*each) for each in entry["rejections"]])

    def _is_confined(self, node: str) -> bool:
        """By the workflow, not by the journal, which is only a file in the output folder."""
        template = self._stages.templates.get(node)
        return template is not None and templates.is_confined(template)

    def start(self, outcome: Outcome) -> None:
        """Before an item's files are written, so that a kill leaves none that the next run would take for a source."""
        if not self._started:
            self._started = True
            if not self._continues:
                self._journal.clear("item", "video")
            self._journal.store("run", "recipe", (self._fingerprint, self._read))
            self._journal.store("run", "open", True)
        for piece in outcome.pieces:
            name = str(piece.path)
            if name not in self._written and real(self._folder / name) not in self._stages.items.files:
                self._written.add(name)
                self._journal.store("written", name, True)

    def add(self, outcome: Outcome) -> None:
        label = outcome.label
        self._through = label.index
        stamps = {str(path): then for path, then in outcome.stamps.items()}
        if not stamps.items() <= self._read.items():
            self._read |= stamps
            # As one entry, so that neither is lost alone.
            self._journal.store("run", "recipe", (self._fingerprint, self._read))
        self._paths.update(str(piece.path) for piece in outcome.pieces)
        if label.index not in self.holding:
            entry = {
                "identity": None if outcome.error else self._identities[label.index],
                "pieces": [
                    (x.node, str(x.path), x.collected, None if x.collected else _written(self._folder / x.path))
                    for x in outcome.pieces
                ],
                "rejections": list(map(astuple, outcome.rejections)),
                "carries": outcome.carries,
                "spans_files": outcome.spans_files,
                "follows": self._previous,
            }
            rows = {n: x.content for n, x in enumerate(outcome.pieces) if x.collected and isinstance(x.content, bytes)}
            self._journal.store("item", label.name, entry, rows)
        self._previous = label.name

    def name_leftovers(self) -> None:
        earlier = self._journal.facts("written").keys() - self._paths
        if left := sorted(self._folder / path for path in earlier if (self._folder / path).exists()):
            others = f" and {len(left) - 1:,} more" if len(left) > 1 else ""
            warnings.warn(
                f"an earlier run wrote {left[0]}{others}, and this one did not; delete what is outdated", stacklevel=1
            )

    def collected(self, path: Path) -> None:
        if path in self._videos and self._through >= self._videos[path][-1]:
            self._journal.store("video", str(path.resolve()), self._video_state(path))


def _written(path: Path) -> str:
    """Size and time only, so that a result whose owner or rights have changed still holds."""
    return stamp(path).rpartition(" ")[0]


def _fingerprint(stages: Stages) -> str:
    """All that the results follow from, but for the items and the files that tracing reads."""
    graph, settings = stages.engine.graph, stages.engine.settings
    places = {
        name: os.path.realpath(value)
        for name, value in stages.inputs.items()
        if isinstance(value, Typed) and graph.inputs[name].type == "path"
    }
    values = replaced(stages.inputs | places, np.ndarray, lambda x: (x.dtype, x.shape, _digest_of(x)))
    files = [(file, stamp(file)) for file in graph.files]
    return _digest([version("clflow"), graph.digest, files, values, settings.precision, list(stages.save)])


def _digest_of(array: Any) -> str:
    return _digest(array.tolist()) if array.dtype.hasobject else hashlib.sha256(array.tobytes()).hexdigest()
