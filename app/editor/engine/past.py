"""The state that the items before leave for the one that is shown, as a run would have it."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clflow.app.editor.core import (
    PREVIOUS,
    Computed,
    Engine,
    Feed,
    Graph,
    Label,
    Library,
    Reference,
    RunError,
    State,
    WorkflowError,
    on_host,
    replaced,
)
from clflow.app.editor.engine.answers import CatchingUp
from clflow.app.editor.engine.marks import digest, may_keep_state
from clflow.app.editor.engine.workbench import LoadedDocument, without

TRACK = "vision.Track"

_MOST_BYTES = 256 << 20  # of checkpoints
_MOST_CHECKPOINTS = 2000
_RECENT = 8  # checkpoints that are spared when the rest are thinned out
_TRAIL = 40  # items
_MOST_TRAILS = 100_000
_INTERVAL = 0.1  # seconds between two reports


class SupersededError(Exception):
    """A newer request has come. What was computed so far is kept."""


class _GapError(Exception):
    """A failed item is passed over, so the state is older than it seemed."""


def _behind_state(graph: Graph) -> Graph:
    """The nodes that may keep state, and all that those read."""
    nodes = {node.name: node for node in graph.nodes}
    pending = [node.name for node in graph.nodes if may_keep_state(node)]
    found = set()
    while pending:
        if (name := pending.pop()) in nodes and name not in found:
            found.add(name)
            pending += [*nodes[name].needs, *([carried.name] if (carried := nodes[name].carried) else [])]
    tracks = {name: Reference(name) for name in sorted(found) if nodes[name].op.name == TRACK}
    return replace(without(graph, nodes.keys() - found), outputs=tracks)


def _forms_of(loaded: LoadedDocument) -> object:
    return replaced(loaded.read.values if loaded.read else {}, Feed, lambda feed: (feed.value.dtype, feed.value.shape))


class Past:
    """Checkpoints hold the state after an item. They last until something that the state follows from is edited."""

    def __init__(self, say: Callable[[object], None], is_superseded: Callable[[], bool]):
        self._say, self._is_superseded = say, is_superseded
        self.key = ""
        self.since = 0
        self._whole: Graph | None = None
        self._graph: Graph | None = None  # the part of that which works
        self._pruned_for: object = None  # the forms of the item that the rest did not fit
        self._engine: Engine | None = None
        self._checkpoints: dict[int, State | None] = {}
        self._spacing = 1
        self._centres: dict[int, dict[str, NDArray[Any]]] = {}

    def follow(self, graph: Graph, loaded: LoadedDocument, meanings: Mapping[str, str], listing: int) -> None:
        """Take the document as it is now."""
        part = _behind_state(graph)
        inputs = [loaded.marks.get(need) for node in part.nodes for need in node.needs if need not in meanings]
        key = digest(([meanings[node.name] for node in part.nodes], inputs, listing))
        if key != self.key:
            self.key = key
            self._whole = part if part.nodes else None
            self._restart()

    def _restart(self) -> None:
        self.since = 0
        self._graph, self._engine, self._pruned_for = self._whole, None, None
        self._checkpoints, self._centres, self._spacing = {}, {}, 1

    def before(self, loaded: LoadedDocument, library: Library) -> Mapping[str, Any]:
        label = loaded.label
        if self._pruned_for not in (None, _forms_of(loaded)):
            self._restart()
        if self._graph is None or label is None or loaded.read is None:
            return {}
        keepers = [node for node in self._graph.nodes if may_keep_state(node)]
        # Without a cycle, each flow.Previous reaches just one item further back.
        is_short = all(node.op.name == PREVIOUS and not node.carried for node in keepers)
        try:
            state = self._caught_up(loaded, library, len(keepers) if is_short else None)
        except _GapError:
            state = self._caught_up(loaded, library, None)
        return state.given_to(label) if state else {}

    def _caught_up(self, loaded: LoadedDocument, library: Library, reach: int | None) -> State | None:
        reel, label = loaded.reel, loaded.label
        assert reel is not None and label is not None
        start = label.index
        while start - 1 not in self._checkpoints and start > reel.first and label.index - start != reach:
            if reel.label(start - 1).series != label.series:
                break
            start -= 1
        is_rooted = start - 1 in self._checkpoints or label.index - start != reach
        if start - 1 not in self._checkpoints and start == reel.first:
            self.since = start
        state = self._checkpoints.get(start - 1)
        told = time.monotonic()
        for index in range(start, label.index):
            if time.monotonic() > told + _INTERVAL:
                if self._is_superseded():
                    raise SupersededError
                self._say(CatchingUp(index - start, label.index - start))
                told = time.monotonic()
            if (engine := self._working(loaded, library)) is None:
                return None
            each = reel.label(index)
            try:
                values = loaded.values | reel.read(each, ahead=True).values
                computed = engine.compute(values, None, state.given_to(each) if state else {}, index)
                computed.verify()
                state = State(each, computed.carried)
                self._note_tracks(index, computed.outputs)
            except (WorkflowError, RunError):
                if not is_rooted:
                    raise _GapError from None
            if is_rooted or index == label.index - 1:
                self._keep(index, state)
        return state

    def _working(self, loaded: LoadedDocument, library: Library) -> Engine | None:
        """For the nodes that fit the item that is shown. The others have no results that could be wrong."""
        while self._engine is None and self._graph and loaded.settings:
            engine = Engine(self._graph, loaded.settings, library=library)
            try:
                keeps_state = bool(engine.compute(loaded.values).carried)
            except WorkflowError as error:
                failed = {str(each.node).partition("/")[0] for each in error.problems}
                self._pruned_for = _forms_of(loaded)
                fewer = without(self._graph, failed)
                self._graph = _behind_state(fewer) if len(fewer.nodes) < len(self._graph.nodes) else None
                continue
            except RunError:
                keeps_state = True
            self._engine, self._graph = (engine, self._graph) if keeps_state else (None, None)
        return self._engine

    def note(self, label: Label, computed: Computed) -> None:
        """Keep the state of the item that was shown, so that the next needs no catching up."""
        if computed.carried and self._pruned_for is None:
            self._keep(label.index, State(label, computed.carried))
            tracks = self._graph.outputs if self._graph else {}
            self._note_tracks(label.index, {name: x for (name, _), x in computed.exposed.items() if name in tracks})

    def _keep(self, index: int, state: State | None) -> None:
        self._checkpoints.pop(index, None)
        self._checkpoints[index] = state
        feeds: list[Feed] = []
        replaced(dict(state.carried) if state else {}, Feed, feeds.append)
        size = sum(int(np.prod(feed.value.shape)) * feed.value.dtype.itemsize for feed in feeds)
        room = max(2 * _RECENT, min(_MOST_CHECKPOINTS, _MOST_BYTES // max(1, size)))
        while len(self._checkpoints) > room:
            odd = [each for each in list(self._checkpoints)[:-_RECENT] if (each + 1) % self._spacing]
            if odd:
                del self._checkpoints[odd[0]]
            else:
                self._spacing *= 2

    def _note_tracks(self, index: int, tables: Mapping[str, Any]) -> None:
        for name, table in tables.items():
            ids, left, top, width, height = (on_host(table[x]) for x in ("id", "left", "top", "width", "height"))
            self._centres.setdefault(index, {})[name] = np.stack([ids, left + width / 2, top + height / 2], 1)
        self._centres.pop(index - _MOST_TRAILS, None)

    def trails(self, index: int) -> dict[str, NDArray[Any]]:
        """For each tracker, the id, x and y of its boxes in the latest items, oldest first."""
        recent = [self._centres.get(each, {}) for each in range(index - _TRAIL, index + 1)]
        return {name: np.concatenate([x[name] for x in recent if name in x]) for name in recent[-1]}
