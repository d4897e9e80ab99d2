"""Find the kernel parameters with which a device runs a workflow fastest."""

import json
import statistics
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from clflow.dataflow.comparison.compare import MIXED_TOLERANCE, TOLERANCE, with_random
from clflow.dataflow.comparison.differences import difference
from clflow.dataflow.compiler.codegen import tuning
from clflow.dataflow.compiler.codegen.families import family_name
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.drafts import write_whole
from clflow.dataflow.errors import RunError
from clflow.dataflow.jobs.stages import Stages
from clflow.dataflow.runtime.engine import Engine
from clflow.dataflow.runtime.feeds import on_host
from clflow.dataflow.workflow.graph import Graph
from clflow.devices import DeviceError

_SECONDS = 1.0
_FEWEST_TURNS = 7
_LEAST_GAIN = 0.02


@dataclass(frozen=True)
class Trial:
    """One change to the best parameters so far. `ratio` is its time over theirs, unless there is a `fault`."""

    parameter: str
    value: int
    ratio: float = 1
    kept: bool = False
    fault: str = ""


class Tuner:
    """Starts from the defaults, and changes one parameter at a time."""

    def __init__(self, graph: Graph, settings: Settings, inputs: Mapping[str, Any]):
        self._graph = graph
        self._settings = settings
        self._family = family_name(settings.device, settings.family)
        job = Stages(Engine(graph, settings), {}, with_random(graph, inputs), writes=False)
        self._values = job.values | job.items.read(job.items.labels[0]).values
        self.best = {name: values[0] for name, values in tuning.OPTIONS[self._family].items()}
        self._leader, self._expected = self._started(self.best)

    def trials(self) -> Iterator[Trial]:
        for name, values in tuning.OPTIONS[self._family].items():
            for value in values[1:]:
                try:
                    yield self._trial(name, value)
                except (DeviceError, RunError) as error:  # a driver may refuse a large tile
                    yield Trial(name, value, fault=str(error))

    def remember(self) -> None:
        device = self._settings.device
        write_whole(tuning.record_of(device), lambda draft: draft.write_text(json.dumps(self.best)))
        tuning.chosen(device, self._family).update(self.best)

    def _trial(self, name: str, value: int) -> Trial:
        rival, results = self._started(self.best | {name: value})
        limit = MIXED_TOLERANCE if self._settings.precision == "float16" else TOLERANCE
        if difference(results, self._expected).error > limit:
            return Trial(name, value, fault="its results differ")
        ratios: list[float] = []
        end = time.perf_counter() + _SECONDS
        while len(ratios) < _FEWEST_TURNS or time.perf_counter() < end:
            order = [rival, self._leader][:: 1 if len(ratios) % 2 else -1]
            seconds = {engine: self._seconds(engine) for engine in order}
            ratios.append(seconds[rival] / seconds[self._leader])
        # On a noisy machine the median alone would often crown a lucky one.
        _, middle, upper = statistics.quantiles(ratios)
        if kept := middle < 1 - _LEAST_GAIN and upper < 1:
            self.best[name], self._leader = value, rival
        return Trial(name, value, middle, kept)

    def _started(self, parameters: Mapping[str, int]) -> tuple[Engine, list[Any]]:
        engine = Engine(self._graph, self._settings)
        with tuning.trying(self._settings.device, self._family, parameters):
            return engine, self._results(engine)

    def _results(self, engine: Engine) -> list[Any]:
        computed = engine.compute(self._values)
        written = [getattr(sink.value, "columns", sink.value) for _, sink in computed.sinks]
        return list(on_host([*computed.outputs.values(), *written]))

    def _seconds(self, engine: Engine) -> float:
        start = time.perf_counter()
        self._results(engine)
        return time.perf_counter() - start
