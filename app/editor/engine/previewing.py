"""Live: compute one item with every value kept, and only what has changed."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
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
from clflow.app.editor.engine.inspection import Inspection
from clflow.app.editor.engine.keeping import Results
from clflow.app.editor.engine.marks import marks_of, meanings_of
from clflow.app.editor.engine.measuring import measured
from clflow.app.editor.engine.miniatures import ITEM, thumbnail
from clflow.app.editor.engine.past import Past, SupersededError
from clflow.app.editor.engine.requests import Preview, Subject
from clflow.app.editor.engine.workbench import LoadedDocument, Workbench, without

_ENGINES_KEPT = 4  # and with them the weights that they packed
_CARDS_INTERVAL = 0.3  # seconds between two reports to the cards, while items follow each other
_LULL = 0.1  # seconds without a request, after which times are worked out


@dataclass(frozen=True)
class Pass:
    """A preview: the nodes that work, and the engine of those that had to be computed, with what it was given."""

    graph: Graph
    engine: Engine | None
    values: Mapping[str, Any]
    earlier: Mapping[str, Any]
    built_kernels: bool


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
        if done.engine and not self._interrupted.wait(_LULL):
            with suppress(RunError):  # there may be no room for a second set of values
                if done.built_kernels:  # a first run's times include loading them
                    self.compute(done.engine, done.values, done.earlier)
                before, latest = self._measured, measured(done.engine)
                self.report(
                    replace(
                        latest,
                        reports={**before.reports, **latest.reports},
                        kernels={**before.kernels, **latest.kernels},
                    )
                )
        if request.against and loaded.settings:
            self._compare(request, done, loaded, loaded.settings)

    def _compare(self, request: Preview, done: Pass, loaded: LoadedDocument, settings: Settings) -> None:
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
        meanings = meanings_of(loaded.graph, bench.generation)
        graph = replace(without(loaded.graph, [node.name for node in loaded.graph.with_role("sink")]), outputs={})
        built = _kernels_built()
        past.follow(graph, loaded, meanings, bench.listings)
        earlier = past.before(loaded, bench.library) if in_job is None else in_job
        marks = marks_of(graph, loaded, meanings, settings.scopes or (), past.key)
        results.renew(graph, loaded, marks)
        problems: list[Problem] = []
        engine, values, item_failed = None, loaded.values, False
        while stale := results.stale(graph):
            part = replace(graph, nodes=tuple(node for node in graph.nodes if node.name in stale))
            values = loaded.values | results.given(part)
            trying = self._recent_engine(part, settings, meanings)
            try:
                computed = self.compute(trying, values, earlier, loaded.label.index if loaded.label else 0)
            except (WorkflowError, RunError) as error:
                found = error.problems if isinstance(error, WorkflowError) else error.args
                failed = {str(each.node).partition("/")[0] for each in found} & stale
                problems += [each for each in found if each.code != Code.CODE_NOT_ALLOWED]
                graph = without(graph, failed or stale)
                item_failed = item_failed or isinstance(error, RunError)
                continue
            engine = trying
            results.add(engine, computed, marks, loaded)
            if loaded.label and loaded.read and in_job is None and not item_failed:
                past.note(loaded.label, computed)
            break
        trails = past.trails(loaded.label.index) if loaded.label and in_job is None else {}
        self._inspection.take(results.values, results.marks, trails)
        self._say(self._shown(subject, loaded, in_job=in_job is not None))
        if not briefly or time.monotonic() > self._told + _CARDS_INTERVAL:
            problems += [each for each in loaded.problems if each.line is None and each.node]
            facts = results.described()
            built = _kernels_built() - built
            self._say(replace(facts, subject=subject, problems=problems, computed=sorted(stale), kernels_built=built))
            self._told = time.monotonic()
            return Pass(graph, engine, values, earlier, built > 0)
        return None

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
