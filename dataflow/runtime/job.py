"""One run over all the items: read, compute and write each, in order, and let no failure stop the rest."""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from clflow.dataflow.compiler.frame import UnknownError
from clflow.dataflow.errors import Problem, Problems, RunError, WorkflowError, describe
from clflow.dataflow.runtime.destinations import Collector, Destinations, placeholders, write_whole
from clflow.dataflow.runtime.engine import Computed, Engine, Write
from clflow.dataflow.runtime.feeds import feeds_of
from clflow.dataflow.runtime.items import Items, Label, Read, SteadyCache, host_ports
from clflow.dataflow.workflow.inputs import resolve_inputs
from clflow.devices import DeviceError
from clflow.ops.errors import OpError
from clflow.ops.io import tensors
from clflow.ops.ports import Loaded
from clflow.ops.primitives.scope import Origin

T = TypeVar("T")

_AHEAD = 2  # items being read, and items being written, in pipeline mode
_TRIES = 8  # items that the workflow may fail to fit, from the start, before it is the workflow that is wrong


@dataclass(frozen=True)
class Result:
    """One item's outcome: its outputs and the files written for it, or its error."""

    name: str
    outputs: Mapping[str, Any] = field(default_factory=dict)
    error: RunError | None = None
    files: Sequence[Path] = ()


@dataclass
class _Outcome:
    """An item on its way through the stages."""

    label: Label
    read: Read | None = None
    outputs: dict[str, Any] = field(default_factory=dict)
    to_write: list[tuple[Write, Path]] = field(default_factory=list)
    to_collect: list[tuple[Write, Path]] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    error: RunError | None = None

    @contextmanager
    def catching(self) -> Iterator[None]:
        try:
            yield
        except RunError as error:
            self.error, self.to_write, self.to_collect = error, [], []


class Job:
    """Making one checks all that can be checked without computing. `save` names outputs to write as .npy."""

    def __init__(
        self,
        engine: Engine,
        steady: SteadyCache,
        inputs: Mapping[str, Any],
        out: Path,
        save: Sequence[str] = (),
        *,
        partial_inputs: bool = False,
        writes: bool = True,
    ):
        graph, problems = engine.graph, Problems()
        values = resolve_inputs(graph, inputs, partial=partial_inputs)
        self.items = Items(graph, values, steady, problems)
        self.values = {name: feeds_of(value, callers=True) for name, value in values.items()}
        self.collected: list[Path] = []
        self._engine, self._save, self._several = engine, save, len(self.items.labels) > 1
        self._destinations = Destinations(out, self.items.files)
        self._collecting: set[str] = set()
        self._collectors: dict[Path, tuple[Origin, Collector]] = {}
        sinks = graph.with_role("sink") if writes else []
        for node in sinks:
            with problems.at(graph.file, node.line_of("path"), node.name), suppress(UnknownError):
                template = host_ports(node, graph, values, "path")["path"]
                if (
                    not placeholders(template if isinstance(template, str) else str(template))
                    and self._several
                    and not node.bypass
                ):
                    if not node.op.collects:
                        raise OpError(
                            f'{len(self.items.labels)} items would all write "{template}"; put {{stem}} in the path'
                        )
                    self._collecting.add(node.name)
        if (save or sinks) and any(each.is_file() for each in (out, *out.parents)):
            problems.append(Problem(f"the output folder {out} cannot be made: a file is in its way"))
        problems.refuse()

    def results(self, *, fail_fast: bool = False) -> Generator[Result, None, None]:
        """With `fail_fast` nothing is written past a failed item, so no items overlap."""
        overlap = self._engine.settings.mode == "pipeline" and self._several and not fail_fast
        with ThreadPoolExecutor(2 * _AHEAD, "clflow-io") as pool:
            mapped: Callable[..., Iterator[_Outcome]] = partial(_overlapped, pool) if overlap else map
            try:
                for outcome in mapped(_write, self._computed(mapped(self._read, self.items.labels))):
                    result = self._conclude(outcome)
                    yield result
                    if fail_fast and result.error:
                        return
            finally:
                for origin, collector in self._collectors.values():
                    with _blaming(origin):
                        collector.finish()
                    self.collected.append(collector.path)

    def _read(self, label: Label) -> _Outcome:
        outcome = _Outcome(label)
        with outcome.catching():
            outcome.read = self.items.read(label.index)
        return outcome

    def _computed(self, outcomes: Iterable[_Outcome]) -> Iterator[_Outcome]:
        """An item that the workflow does not fit fails alone, unless the first few all do."""
        held: list[_Outcome] = []
        misfit, ran = None, False
        for outcome in outcomes:
            held.append(outcome)
            try:
                with outcome.catching():
                    if outcome.read:
                        self._compute(outcome, outcome.read)
                        ran = True
            except WorkflowError as error:
                misfit, outcome.error = misfit or error, RunError(error.problems[0])
            if ran or not misfit:
                yield from held
                held = []
            elif len(held) >= _TRIES or outcome.label is self.items.labels[-1]:
                raise misfit

    def _compute(self, outcome: _Outcome, read: Read) -> None:
        """Start the item's kernels, and take the paths of the files to write for it."""
        with _blaming(None):
            computed = self._engine.compute(self.values | read.values)
        outcome.outputs, label = computed.outputs, outcome.label
        for write in [*computed.writes, *self._saves(computed)]:
            with _blaming(write.origin):
                path, name = self._destinations.path(write.path, label), write.origin.name
                if name in self._collecting and write.origin.op:
                    self._destinations.claim(path, name)
                    outcome.to_collect.append((write, path))
                else:
                    self._destinations.claim(path, f"{name} for {label.name}")
                    outcome.to_write.append((write, path))

    def _saves(self, computed: Computed) -> Iterator[Write]:
        settings = self._engine.settings
        for name in self._save:
            safe = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name).replace("{", "{{").replace("}", "}}")
            origin = Origin(name, "", settings.device, settings.precision, str(self._engine.graph.file))
            value, start = computed.outputs[name], f"{{stem}}.{safe}" if self._several else safe
            if isinstance(value, list):
                yield from (Write(origin, f"{start}.{n}.npy", tensors.save, each) for n, each in enumerate(value))
            elif value is not None:
                yield Write(origin, f"{start}.npy", tensors.save, value)

    def _conclude(self, outcome: _Outcome) -> Result:
        with outcome.catching():
            for write, path in outcome.to_collect:
                with _blaming(write.origin):
                    if _wanted(write):
                        array = write.tensor.numpy()
                        if path not in self._collectors:
                            self._collectors[path] = (write.origin, Collector(path, write.save))
                        self._collectors[path][1].add(array)
        return Result(outcome.label.name, {} if outcome.error else outcome.outputs, outcome.error, tuple(outcome.files))


def _write(outcome: _Outcome) -> _Outcome:
    with outcome.catching():
        for write, path in outcome.to_write:
            with _blaming(write.origin):
                if _wanted(write):
                    loaded = Loaded(write.tensor.numpy(), outcome.read.profile if outcome.read else None)
                    write_whole(path, partial(write.save, loaded))
                    outcome.files.append(path)
    return outcome


def _wanted(write: Write) -> bool:
    return write.when is None or bool(write.when.numpy().any())


@contextmanager
def _blaming(origin: Origin | None) -> Iterator[None]:
    try:
        yield
    except (OpError, DeviceError, OSError) as error:
        place = (origin.file, origin.line, origin.name) if origin else ("", None, None)
        raise RunError(Problem(describe(error), *place)) from error


def _overlapped(pool: ThreadPoolExecutor, stage: Callable[[T], _Outcome], items: Iterable[T]) -> Iterator[_Outcome]:
    """`map`, in order, with a few items under way in the pool."""
    under_way: deque[Future[_Outcome]] = deque()
    for item in items:
        under_way.append(pool.submit(stage, item))
        if len(under_way) > _AHEAD:
            yield under_way.popleft().result()
    while under_way:
        yield under_way.popleft().result()
