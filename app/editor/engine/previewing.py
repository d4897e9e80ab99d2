"""Live: compute one item with every value kept, and only what has changed."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from clflow.app.editor.core import (
    Code,
    Computed,
    Engine,
    Graph,
    OpError,
    OwnBackend,
    Problem,
    Resources,
    RunError,
    Settings,
    Span,
    WorkflowError,
    difference,
    feeds_of,
    list_devices,
    on_host,
    plugin_ops,
    reference_backend,
    with_random,
)
from clflow.app.editor.engine.answers import Compared, Measured, Shown, Started, Thumbnail
from clflow.app.editor.engine.feeding import with_fed_regions
from clflow.app.editor.engine.inspection import Inspection
from clflow.app.editor.engine.keeping import Results
from clflow.app.editor.engine.marks import marks_of, may_keep_state, meanings_of
from clflow.app.editor.engine.measuring import measured
from clflow.app.editor.engine.miniatures import ITEM, thumbnail
from clflow.app.editor.engine.originals import own_errors
from clflow.app.editor.engine.past import Past, SupersededError
from clflow.app.editor.engine.requests import Preview, Subject
from clflow.app.editor.engine.workbench import LoadedDocument, Workbench, without

_ENGINES_KEPT = 4  # and with them the weights that they packed
_CARDS_INTERVAL = 0.3  # seconds between two reports to the cards, while items follow each other
_LULL = 0.1  # seconds without a request, after which times are worked out


@dataclass(frozen=True)
class _Part:
    """Nodes that were computed together, with what they were given and when their steps ran."""

    engine: Engine
    values: Mapping[str, Any]
    spans: Sequence[Span]


@dataclass
class Pass:
    """A preview. `graph` has the nodes that work."""

    graph: Graph
    earlier: Mapping[str, Any]
    parts: list[_Part] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    kernels_built: int = 0


class Previewer:
    """`interrupted` is set while a newer request waits."""

    def __init__(
        self, bench: Workbench, inspection: Inspection, say: Callable[[object], None], interrupted: threading.Event
    ):
        self._bench, self._inspection, self._say, self._interrupted = bench, inspection, say, interrupted
        self._resources = Resources(profile=True)
        self._engines: dict[object, Engine] = {}
        self._results = Results()
        self._past = Past(say, interrupted.is_set)
        self._random: dict[str, Any] = {}
        self._measured = Measured()
        self._meanings: Mapping[str, str] = {}
        self._opening = 0
        self._told = 0.0

    def load(self, subject: Subject, *, ahead: bool = False) -> LoadedDocument:
        """A tensor input with no value gets random ones."""
        if subject.opening != self._opening:
            self._opening = subject.opening
            self._results, self._engines, self._measured = Results(), {}, Measured()
            self._inspection.take({}, {}, {})
        loaded = self._bench.load(subject)
        self._bench.read_item(loaded, subject.item, self._interrupted.is_set, ahead=ahead)
        if graph := loaded.graph:
            for name in graph.inputs.keys() & loaded.marks.keys() - loaded.values.keys():
                mark = loaded.marks[name]
                loaded.whole = False
                if mark not in self._random:
                    self._random[mark] = feeds_of(with_random(replace(graph, inputs={name: graph.inputs[name]}), {}))
                loaded.values |= self._random[mark]
        return loaded

    def preview(self, request: Preview) -> None:
        loaded = self.load(request.subject, ahead=request.playing)
        try:
            done = self.show(request.subject, loaded, briefly=request.playing)
        except SupersededError:
            return
        if done is None or request.playing:
            return
        if done.parts and not self._interrupted.wait(_LULL):
            with suppress(RunError):  # there may be no room for a second set of values
                self._measure(done)
        if request.against and loaded.settings:
            self._compare(request, done, loaded, loaded.settings)

    def _measure(self, done: Pass) -> None:
        found = self._measured
        for part in done.parts:
            spans = part.spans
            if done.kernels_built:  # a first run's times include loading them
                self.compute(part.engine, part.values, done.earlier)
                spans = self._resources.spans or []
            latest = measured(part.engine, spans)
            found = Measured({**found.reports, **latest.reports}, latest.bars, {**found.kernels, **latest.kernels})
        self.report(found)

    def _compare(self, request: Preview, done: Pass, loaded: LoadedDocument, settings: Settings) -> None:
        if str(request.against).lower().endswith(".onnx"):
            self._say(Compared(own_errors(request, done.graph, settings, loaded.values)))
            return
        other = reference_backend(OwnBackend(done.graph, settings), [str(request.against)], None, None)
        assert isinstance(other, OwnBackend)
        engine = self.engine_for(done.graph, _exposing(other.settings, request.subject))
        found = self.compute(engine, loaded.values, done.earlier).exposed
        errors: dict[str, float] = defaultdict(float)
        for key in found.keys() & self._inspection.values.keys():
            error = difference(on_host(found[key]), on_host(self._inspection.values[key])).error
            errors[key[0]] = max(errors[key[0]], error)
        self._say(Compared(dict(errors)))

    def show(
        self,
        subject: Subject,
        loaded: LoadedDocument,
        *,
        briefly: bool = False,
        in_job: Mapping[str, Any] | None = None,
    ) -> Pass | None:
        """`in_job` is the state that a running job had before this item."""
        if loaded.graph is None or loaded.settings is None:
            return None
        bench, results, past = self._bench, self._results, self._past
        settings = _exposing(loaded.settings, subject)
        graph, regions = with_fed_regions(loaded.graph)
        loaded.values |= regions
        loaded.marks |= {name: repr(on_host(feed).tolist()) for name, feed in regions.items()}
        meanings = meanings_of(graph, bench.generation)
        graph = replace(without(graph, [node.name for node in graph.with_role("sink")]), outputs={})
        built = _kernels_built()
        past.follow(graph, loaded, meanings, bench.listings)
        earlier = past.before(loaded, bench.library) if in_job is None else in_job
        marks = marks_of(graph, loaded, meanings, settings.scopes or (), past.key)
        results.renew(graph, loaded, marks)
        done = Pass(graph, earlier)
        self._compute_stale(done, loaded, settings, meanings, marks, keeps_state=in_job is None)
        done.kernels_built = _kernels_built() - built
        trails = past.trails(loaded.label.index) if loaded.label and in_job is None else {}
        self._inspection.take(results.values, results.marks, trails)
        self._say(self._shown(subject, loaded, in_job=in_job is not None))
        if not briefly or time.monotonic() > self._told + _CARDS_INTERVAL:
            unread = [each for each in loaded.problems if each.line is None and each.node]
            computed = sorted({node.name for part in done.parts for node in part.engine.graph.nodes})
            facts = replace(results.described(), subject=subject, problems=done.problems + unread)
            self._say(replace(facts, computed=computed, kernels_built=done.kernels_built))
            self._told = time.monotonic()
        return done

    def _compute_stale(
        self,
        done: Pass,
        loaded: LoadedDocument,
        settings: Settings,
        meanings: Mapping[str, str],
        marks: Mapping[str, str],
        *,
        keeps_state: bool,
    ) -> None:
        """Just one node that was edited goes first and alone, so that through a drag the rest replay their plans."""
        results, label = self._results, loaded.label
        edited = [name for name, meaning in meanings.items() if self._meanings.get(name, meaning) != meaning]
        self._meanings = meanings
        while stale := results.stale(done.graph):
            nodes = [node for node in done.graph.nodes if node.name in stale]
            first = [node for node in nodes if node.name in edited or node.op.role == "source"]
            is_ready = not any(need in stale and need not in loaded.values for node in first for need in node.needs)
            is_split = len(edited) == 1 and edited[0] in stale and is_ready and len(first) < len(nodes)
            is_split = is_split and not any(map(may_keep_state, nodes))
            part = replace(done.graph, nodes=tuple(first if is_split else nodes))
            edited = []
            values = loaded.values | results.given(part)
            engine = self._recent_engine(part, settings, meanings)
            try:
                computed = self.compute(engine, values, done.earlier, label.index if label else 0)
            except (WorkflowError, RunError) as error:
                found = error.problems if isinstance(error, WorkflowError) else error.args
                failed = {str(each.node).partition("/")[0] for each in found} & stale
                done.problems += [each for each in found if each.code != Code.CODE_NOT_ALLOWED]
                done.graph = without(done.graph, failed or stale)
                continue
            done.parts.append(_Part(engine, values, self._resources.spans or []))
            results.add(engine, computed, marks, loaded)
            if label and loaded.read and keeps_state and not done.problems:
                self._past.note(label, computed)
            if not is_split:
                return

    def _shown(self, subject: Subject, loaded: LoadedDocument, *, in_job: bool) -> Shown:
        label, reel, read = loaded.label, loaded.reel, loaded.read
        if label is None or reel is None:
            return Shown(subject, 0, "", is_last=reel is None or reel.has_ended)
        moment = read and read.metadata.moment
        return Shown(
            subject=subject,
            index=label.index,
            name=label.name,
            pixels=item_thumbnail(read.values, list(reel.items.sources)) if read and moment else None,
            first=reel.first,
            dropped=label.dropped,
            duration=float(moment.duration) if moment else None,
            since=self._past.since,
            in_job=in_job,
            is_last=reel.has_ended and label.index == len(reel) - 1,
        )

    def _recent_engine(self, part: Graph, settings: Settings, meanings: Mapping[str, str]) -> Engine:
        """The next item has the same nodes to compute, and so only replays their plans."""
        declared = [replace(each, line=None) for each in part.inputs.values()]
        key = (tuple((meanings[node.name], node.line) for node in part.nodes), settings.scopes, repr(declared))
        self._engines[key] = self._engines.pop(key) if key in self._engines else self.engine_for(part, settings)
        self._engines = dict(list(self._engines.items())[-_ENGINES_KEPT:])
        return self._engines[key]

    def engine_for(self, graph: Graph, settings: Settings) -> Engine:
        return Engine(graph, settings, self._resources, self._bench.library)

    def compute(
        self, engine: Engine, values: Mapping[str, Any], earlier: Mapping[str, Any], number: int = 0
    ) -> Computed:
        self._say(Started(suspects_in(engine.graph)))
        self._resources.spans = []
        computed = engine.compute(values, None, earlier, number)
        computed.verify()
        self._resources.drain()
        return computed

    def report(self, found: Measured) -> None:
        self._measured = found
        self._say(found)


def item_thumbnail(values: Mapping[str, Any], sources: list[str]) -> Thumbnail | None:
    """Of the source that names the items."""
    value = values.get(sources[0]) if sources else None
    value = next(iter(value.values())) if isinstance(value, dict) and value else value
    with suppress(OpError):
        return None if value is None else thumbnail(on_host(value), ITEM)
    return None


def _exposing(settings: Settings, subject: Subject) -> Settings:
    return replace(settings, expose=True, scopes=("", *(f"{name}/" for name, _ in subject.trail)))


def suspects_in(graph: Graph) -> list[str]:
    nodes = (node for body in graph.with_bodies() for node in body.nodes)
    return [node.name for node in nodes if node.op.runs_code or node.op.name.lower() in plugin_ops()]


def _kernels_built() -> int:
    return sum(len(device._context().kernels) for device in list_devices() if device.is_open)
