"""Run the document: one item with every value kept, computing only what has changed; or the whole job."""

import itertools
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from clflow.app.editor.core import (
    METADATA,
    Code,
    Computed,
    Empty,
    Engine,
    Feed,
    Graph,
    Job,
    Outputs,
    OwnBackend,
    Problem,
    Reference,
    Resources,
    RunError,
    Settings,
    Strings,
    Table,
    Tensor,
    TensorSequence,
    WorkflowError,
    difference,
    feeds_of,
    list_devices,
    on_host,
    plugin_ops,
    reference_backend,
    tensors_in,
    with_random,
)
from clflow.app.editor.engine.checking import form_of
from clflow.app.editor.engine.inspection import Inspection, thumbnail
from clflow.app.editor.engine.marks import marks_of
from clflow.app.editor.engine.measuring import measured
from clflow.app.editor.engine.messages import (
    Compared,
    Form,
    Key,
    Measured,
    Preview,
    Previewed,
    RunAll,
    Said,
    Started,
    Subject,
    Thumbnail,
)
from clflow.app.editor.engine.progress import follow
from clflow.app.editor.engine.workbench import LoadedDocument, Workbench, without

_ENGINES_KEPT = 4  # and with them the weights that they packed


@dataclass
class _Kept:
    """A node's results, and those of the nodes in its open body. Constants are traced again, not `fed` back."""

    mark: str
    values: dict[Key, Any]
    thumbnails: dict[Key, tuple[int, Thumbnail | None]]
    fed: bool
    rejections: dict[str, str]
    metadata: Mapping[str, str] | None = None  # of a model


class Runner:
    def __init__(self, bench: Workbench, inspection: Inspection, say: Callable[[object], None]):
        self._bench, self._inspection, self._say = bench, inspection, say
        self._resources = Resources(profile=True)
        self._engines = deque[Engine](maxlen=_ENGINES_KEPT)
        self._kept: dict[str, _Kept] = {}
        self._carried: dict[object, dict[str, Feed]] = {}  # by the file and index of the item that left it
        self._random: dict[str, Any] = {}
        self._measured = Measured()
        self._versions = itertools.count(1)
        self.halted = threading.Event()

    def preview(self, request: Preview) -> None:
        loaded = self._load(request.subject)
        if loaded.graph is None or loaded.settings is None:
            return
        graph, settings = self._preview(request.subject, loaded, loaded.graph, loaded.settings)
        if request.against:
            other = reference_backend(OwnBackend(graph, settings), [request.against], None, None)
            assert isinstance(other, OwnBackend)
            exposing = replace(other.settings, expose=True, scopes=settings.scopes)
            found = self._compute(graph, exposing, loaded.values, self._earlier(loaded))[1].exposed
            errors: dict[str, float] = defaultdict(float)
            for key in found.keys() & self._inspection.values.keys():
                error = difference(on_host(found[key]), on_host(self._inspection.values[key])).error
                errors[key[0]] = max(errors[key[0]], error)
            self._say(Compared(dict(errors)))

    def _load(self, subject: Subject) -> LoadedDocument:
        """A tensor input with no value gets random ones."""
        loaded = self._bench.load(subject)
        if loaded.graph:
            for name, declared in loaded.graph.inputs.items():
                if loaded.graph and name not in loaded.values and name in loaded.marks:
                    mark = loaded.marks[name]
                    loaded.whole = False
                    if mark not in self._random:
                        self._random[mark] = feeds_of(with_random(replace(loaded.graph, inputs={name: declared}), {}))
                    loaded.values |= self._random[mark]
        return loaded

    def _earlier(self, loaded: LoadedDocument) -> dict[str, Feed]:
        return self._carried.get((loaded.label.file, loaded.label.index - 1), {}) if loaded.label else {}

    def _preview(
        self, subject: Subject, loaded: LoadedDocument, graph: Graph, settings: Settings
    ) -> tuple[Graph, Settings]:
        """Returns the graph of the nodes that work."""
        scopes = ("", *(f"{name}/" for name, _ in subject.trail))
        settings = replace(settings, expose=True, scopes=scopes)
        problems: list[Problem] = []
        earlier = self._earlier(loaded)
        graph = replace(without(graph, [node.name for node in graph.with_role("sink")]), outputs={})
        marks = marks_of(graph, loaded, scopes, earlier, self._bench.generation)
        built = _kernels_built()
        self._kept = {name: kept for name, kept in self._kept.items() if marks.get(name) == kept.mark}
        for name in loaded.marks.keys() & loaded.values.keys() - self._kept.keys():
            node = next((each for each in graph.nodes if each.name == name), None)
            read = loaded.values[name]
            outputs = read if isinstance(read, Outputs) else {node.op.outputs[0] if node else "value": read}
            self._keep(name, marks[name], {(name, port): value for port, value in outputs.items()}, fed=False)
        again = None
        while stale := self._stale(graph):
            given = {name: _fed(name, kept) for name, kept in self._kept.items() if kept.fed and name not in stale}
            part = replace(graph, nodes=tuple(node for node in graph.nodes if node.name in stale))
            try:
                engine, computed = self._compute(part, settings, loaded.values | given, earlier)
            except (WorkflowError, RunError) as error:
                found = error.problems if isinstance(error, WorkflowError) else error.args
                failed = {str(each.node).partition("/")[0] for each in found} & stale
                problems += [each for each in found if each.code != Code.CODE_NOT_ALLOWED]
                graph = without(graph, failed or stale)
                continue
            self._keep_all(engine, computed, marks, loaded)
            self._add_times(engine)
            if _kernels_built() > built:
                again = partial(self._run_again, engine, loaded.values | given, earlier)
            break
        self._publish(subject, problems, sorted(stale), _kernels_built() - built)
        if again:
            with suppress(RunError):  # there may be no room for a second set of values
                self._add_times(again())
        return graph, settings

    def _stale(self, graph: Graph) -> set[str]:
        """The nodes to compute: those that changed, and the constants and sources that they read."""
        stale = {node.name for node in graph.nodes if node.name not in self._kept}
        for node in reversed(graph.nodes):
            if node.name in stale:
                stale.update(
                    x for x in node.needs if x not in graph.inputs and not (x in self._kept and self._kept[x].fed)
                )
        return stale

    def _compute(
        self, graph: Graph, settings: Settings, values: Mapping[str, Any], earlier: Mapping[str, Feed]
    ) -> tuple[Engine, Computed]:
        self._say(Started(_suspects(graph)))
        engine = Engine(graph, settings, self._resources, self._bench.library)
        self._resources.spans = []
        computed = engine.compute(values, None, earlier)
        computed.verify()
        self._resources.drain()
        self._engines.append(engine)
        return engine, computed

    def _keep_all(self, engine: Engine, computed: Computed, marks: Mapping[str, str], loaded: LoadedDocument) -> None:
        grouped: dict[str, dict[Key, Any]] = defaultdict(dict)
        for key, value in computed.exposed.items():
            grouped[key[0].partition("/")[0]][key] = value
        for origin, outputs in engine.last_trace.nodes.items():
            if outputs is not None and origin.name in marks and origin.name not in loaded.marks:
                whole = all((origin.name, port) in computed.exposed for port in outputs)
                constant = all(each.is_known for each in tensors_in(outputs))
                self._keep(origin.name, marks[origin.name], grouped[origin.name], fed=whole and not constant)
                self._kept[origin.name].metadata = next((x.origin.metadata for x in tensors_in(outputs)), None)
        for problem, passed in computed.checks:
            if not passed.numpy() and (outer := str(problem.node).partition("/")[0]) in self._kept:
                self._kept[outer].rejections[str(problem.node)] = problem.message
        if computed.carried and loaded.label:
            self._carried = dict(list(self._carried.items())[-2:])
            self._carried.setdefault((loaded.label.file, loaded.label.index), {}).update(computed.carried)

    def _keep(self, name: str, mark: str, values: dict[Key, Any], *, fed: bool) -> None:
        pictured = {key: value for key, value in values.items() if form_of(value).pictured}
        thumbnails = {key: (next(self._versions), thumbnail(on_host(value))) for key, value in pictured.items()}
        self._kept[name] = _Kept(mark, values, dict(thumbnails), fed, {})

    def _run_again(self, engine: Engine, values: Mapping[str, Any], earlier: Mapping[str, Feed]) -> Engine:
        """For its times: a first run's include loading the kernels."""
        self._resources.spans = []
        engine.compute(values, None, earlier)
        self._resources.drain()
        return engine

    def _add_times(self, engine: Engine) -> None:
        before = self._measured
        latest = measured(engine)
        self._measure(Measured({**before.reports, **latest.reports}, latest.bars, {**before.kernels, **latest.kernels}))

    def _measure(self, found: Measured) -> None:
        self._measured = found
        self._say(found)

    def _publish(self, subject: Subject, problems: list[Problem], computed: list[str], built: int) -> None:
        forms: dict[str, dict[str, Form]] = defaultdict(dict)
        for kept in self._kept.values():
            for (name, port), value in kept.values.items():
                forms[name][port] = form_of(
                    value,
                    table=all(isinstance(x, Tensor | Strings) for x in value.values())
                    if isinstance(value, dict)
                    else False,
                )
        kept_all = self._kept.values()
        self._inspection.values = {key: value for kept in kept_all for key, value in kept.values.items()}
        thumbnails = {key: each for kept in kept_all for key, each in kept.thumbnails.items()}
        rejections = {name: message for kept in kept_all for name, message in kept.rejections.items()}
        self._say(
            Previewed(
                subject=subject,
                problems=problems,
                forms=dict(forms),
                thumbnails=thumbnails,
                rejections=rejections,
                computed=computed,
                kernels_built=built,
            )
        )

    def run_all(self, request: RunAll) -> Said:
        """Show the item, time it as it really runs, fused, and then do the job."""
        self.halted.clear()
        self._bench.forget_sources()
        loaded = self._load(request.subject)
        if loaded.graph is None or loaded.settings is None:
            return Said("Nothing ran: see Problems.", failed=True)
        graph, settings = loaded.graph, loaded.settings
        working = self._preview(request.subject, loaded, graph, settings)[0]
        unreadable = loaded.items > 1 and all(
            x.node in {n.name for n in graph.with_role("source")} for x in loaded.problems
        )
        if loaded.needs_consent or (loaded.problems and not unreadable):
            return Said(
                "No file was written: see Problems." if loaded.problems else "Allow the file's code first.", failed=True
            )
        if len(working.nodes) == len(graph.nodes) - len(graph.with_role("sink")) and not loaded.problems:
            ends = {x.name: Reference(x.name) for x in graph.nodes if not graph.outputs and not graph.with_role("sink")}
            engine = self._compute(replace(graph, outputs=graph.outputs or ends), settings, loaded.values, {})[0]
            self._measure(measured(self._run_again(engine, loaded.values, {})))
        if not loaded.whole and not unreadable:
            return Said("Ran on random values. Give each input a value to write files.")
        return self._job(graph, settings, request)

    def _job(self, graph: Graph, settings: Settings, request: RunAll) -> Said:
        self._say(Started(_suspects(graph)))
        with closing(Engine(graph, settings, library=self._bench.library)) as engine:
            save = [] if graph.with_role("sink") else list(graph.outputs)
            job = Job(engine, self._bench.invariant, {}, request.out, save, "new")
            return follow(job, request.out, self._say, self.halted)


def _fed(name: str, kept: _Kept) -> Outputs:
    def fed(value: Any) -> Any:
        if isinstance(value, dict):
            return Table({column: fed(each) for column, each in value.items()})
        if isinstance(value, list):
            return TensorSequence(map(fed, value))
        return Empty.EMPTY if value is None else Feed(value.numpy() if isinstance(value, Strings) else value)

    outputs = Outputs({port: fed(value) for (node, port), value in kept.values.items() if node == name})
    if kept.metadata:
        outputs[METADATA] = dict(kept.metadata)
    return outputs


def _suspects(graph: Graph) -> list[str]:
    nodes = (node for body in graph.with_bodies() for node in body.nodes)
    return [node.name for node in nodes if node.op.runs_code or node.op.name.lower() in plugin_ops()]


def _kernels_built() -> int:
    return sum(len(device._context().kernels) for device in list_devices() if device.is_open)
