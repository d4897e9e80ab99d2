"""What is done to each item short of writing: read it, compute it, and encode its results."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from clflow.dataflow.compiler.tracing.environment import UnknownError
from clflow.dataflow.compiler.tracing.traced import replaced
from clflow.dataflow.errors import Problem, Problems, RunError, WorkflowError, WriteError, failing_at
from clflow.dataflow.jobs import templates
from clflow.dataflow.jobs.items import InvariantCache, Items, Label, Read, host_ports
from clflow.dataflow.jobs.supplied_items import SuppliedItems
from clflow.dataflow.jobs.supply import Supply
from clflow.dataflow.runtime.engine import Computed, Engine
from clflow.dataflow.runtime.feeds import Feed, feeds_of, on_host
from clflow.dataflow.workflow.graph import Node
from clflow.dataflow.workflow.inputs import resolve_inputs
from clflow.ops.declare.ports import Destination, Occasion, Sink, Table
from clflow.ops.errors import OpError
from clflow.ops.io import tensors
from clflow.ops.io.file_names import usable_name


@dataclass(frozen=True)
class Piece:
    """A file's bytes, or if `collected`, what a node adds to a file.

    `path` starts at the output folder, and if `confined`, must stay in it.
    """

    node: str
    path: Path
    content: Any
    collected: bool
    confined: bool = True


@dataclass(frozen=True)
class State:
    """What an item left for the next, by node. See `Given.earlier`."""

    label: Label
    carried: Mapping[str, Any]

    def given_to(self, label: Label) -> Mapping[str, Any]:
        """flow.Previous starts again with each file."""
        if label.sequence is not None:
            return self.carried if label.sequence == self.label.sequence else {}
        if label.file == self.label.file:
            return self.carried
        goes_on = label.series == self.label.series
        return {name: each for name, each in self.carried.items() if goes_on and isinstance(each, dict)}


@dataclass
class Outcome:
    """An item on its way through the stages. A `misfit` is an error that may be the workflow's, not the item's."""

    label: Label
    read: Read | None = None
    computed: Computed | None = None
    outputs: dict[str, Any] = field(default_factory=dict)
    pieces: list[Piece] = field(default_factory=list)
    rejections: list[Problem] = field(default_factory=list)
    error: RunError | None = None
    misfit: WorkflowError | None = None
    carries: list[str] = field(default_factory=list)  # the nodes that keep state for the next item
    spans_files: bool = False  # whether some of that goes on to the next file
    before: State | None = None
    devices: list[str] = field(default_factory=list)
    stamps: dict[Path, str] = field(default_factory=dict)  # of the models and other files that tracing read

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            with failing_at():
                yield
        except WriteError:
            raise
        except RunError as error:
            self.error = error
        except WorkflowError as error:
            self.misfit = error
            self.error = RunError(error.problems[0])
        if self.error:
            self.outputs = {}
            self.pieces = []
            self.rejections = []


class Stages:
    """Making one checks all that can be checked without computing. `save` names outputs to write as .npy."""

    def __init__(
        self,
        engine: Engine,
        invariant: InvariantCache,
        inputs: Mapping[str, Any],
        save: Sequence[str] = (),
        results: Collection[Path] = (),
        *,
        partial_inputs: bool = False,
        writes: bool = True,
        watch: bool = False,
        supply: Supply | None = None,
    ):
        graph = engine.graph
        problems = Problems()
        self.inputs = resolve_inputs(graph, inputs, partial=partial_inputs)
        self.items: Items
        if supply:
            self.items = SuppliedItems(graph, self.inputs, invariant, problems, supply)
        else:
            self.items = Items(graph, self.inputs, invariant, problems, results, watch=watch)
        self.values = {name: feeds_of(value, callers=True) for name, value in self.inputs.items()}
        self.engine = engine
        self.save = save
        self._writes = writes
        self.several = len(self.items.labels) > 1 or self.items.is_live
        self.sinks = {node.name: node for node in graph.with_role("sink") if writes and not node.bypass}
        self.templates: dict[str, str] = {}
        self._clock = engine.next_job()
        self.state: State | None = None
        self.on_computed: Callable[[Label, Read, Mapping[str, Any]], None] | None = None  # with the state before
        for node in self.sinks.values():
            with problems.at(graph.file, node.line_of("path"), node.name):
                self._check_path(node)
        problems.refuse()

    def copy_inputs(self) -> None:
        """For a job that goes on after the caller has its arrays back."""
        self.values = replaced(self.values, Feed, lambda feed: Feed(np.array(feed.value)) if feed.borrowed else feed)

    def _check_path(self, node: Node) -> None:
        if node.op.collector and set(node.needs_of("path")) - self.engine.graph.inputs.keys():
            raise OpError(f"the path of {node.op.name} cannot be computed; use {{stem}}, {{name}} or {{index}}")
        with suppress(UnknownError):
            given = host_ports(node, self.engine.graph, self.inputs, "path")["path"]
            template = self.templates[node.name] = given if isinstance(given, str) else str(given)
            if not templates.placeholders(template) and self.several and not node.op.collector:
                count = "the" if self.items.is_live else len(self.items.labels)
                raise OpError(f'{count} items would all write "{template}"; put {{stem}} in the path')

    def read(self, label: Label) -> Outcome:
        outcome = Outcome(label)
        with outcome.catching():
            outcome.read = self.items.read(label)
        return outcome

    def compute(self, outcome: Outcome) -> Outcome:
        """Start the item's kernels. If it fails later, whoever sees that sets `state` back to its `before`."""
        label = outcome.label
        outcome.before = self.state
        earlier = self.state.given_to(label) if self.state else {}
        with outcome.catching():
            if outcome.read:
                values, number = self.values | outcome.read.values, self._clock + label.index
                computed = self.engine.compute(values, None, earlier, number)
                if computed.carried:
                    self.state = State(label, computed.carried)
                if self.on_computed:
                    self.on_computed(label, outcome.read, earlier)
                outcome.computed = computed
                outcome.outputs = computed.outputs
                outcome.carries = list(computed.carried)
                outcome.spans_files = any(isinstance(each, dict) for each in computed.carried.values())
        used = dict.fromkeys(device for device, _ in list(self.engine.resources.streams))
        outcome.devices = [f"{device} {device.full_name}" for device in used]
        outcome.stamps = dict(self.engine.library.stamps)
        return outcome

    def encode(self, outcome: Outcome) -> Outcome:
        """Wait for the item's results, and make its pieces."""
        read = outcome.read
        computed = outcome.computed
        outcome.read = None
        outcome.computed = None
        with outcome.catching():
            if read and computed:
                if computed.carried:
                    computed.verify()
                for problem, passed in computed.checks:
                    with failing_at(problem.file, problem.line, problem.node):
                        outcome.rejections += [] if passed.numpy() else [problem]
                occasion = Occasion(outcome.label.name, "", read.metadata)
                for origin, sink in computed.sinks if self._writes else ():
                    with failing_at(origin.file, origin.line, origin.name):
                        collects = bool(origin.name in self.sinks and self.sinks[origin.name].op.collector)
                        if sink.when is None or on_host(sink.when).any():
                            outcome.pieces.append(self._piece(origin.name, sink, outcome.label, occasion, collects))
                        elif isinstance(sink.value, Table) and not templates.placeholders(sink.path):
                            # The run's table is written even with no rows, or an earlier run's would pass for it.
                            none = replace(
                                sink, value=Table({k: x[:0] for k, x in on_host(sink.value.columns).items()})
                            )
                            outcome.pieces.append(self._piece(origin.name, none, outcome.label, occasion, collects))
                for name in self.save:
                    with failing_at(self.engine.graph.file, node=name):
                        for sink in self._saves(name, computed.outputs[name]):
                            outcome.pieces.append(self._piece(name, sink, outcome.label, occasion, collects=False))
        return outcome

    def _piece(self, node: str, sink: Sink, label: Label, occasion: Occasion, collects: bool) -> Piece:
        path = templates.filled(sink.path, label, collects=collects)
        content = sink.encode(on_host(sink.value), replace(occasion, suffix=path.suffix.lower()))
        shared = templates.is_shared(sink.path, label, self.several) or not isinstance(content, bytes)
        return Piece(node, path, content, collects and shared, templates.is_confined(sink.path))

    def _saves(self, name: str, value: Any) -> Iterator[Sink]:
        """A sequence has a file for each tensor, and a table for each column."""
        if isinstance(value, list | dict):
            for key, part in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self._saves(f"{name}.{key}", part)
        elif value is not None:
            safe = usable_name(name).replace("{", "{{").replace("}", "}}")
            yield Sink(value, Destination(f"{{stem}}.{safe}.npy" if self.several else f"{safe}.npy"), tensors.encode)
