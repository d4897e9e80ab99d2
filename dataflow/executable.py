"""A compiled workflow."""

import itertools
from collections.abc import Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Self

from clflow.dataflow.compiler.report import NodeReport
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.errors import Problem, WorkflowError, failing_at
from clflow.dataflow.jobs.items import InvariantCache
from clflow.dataflow.jobs.job import Job, Result
from clflow.dataflow.jobs.supply import Supply
from clflow.dataflow.runtime import profile
from clflow.dataflow.runtime.engine import Engine
from clflow.dataflow.runtime.feeds import feeds_of
from clflow.dataflow.workflow.graph import Graph
from clflow.dataflow.workflow.inputs import resolve_inputs

Folder = str | PathLike[str] | None


class Executable:
    """Runs a workflow on inputs of any shapes. Get one from `Workflow.compile`."""

    def __init__(self, _graph: Graph, _settings: Settings):
        self._open_engine: Engine | None = Engine(_graph, _settings, keeps_plans=True)
        self._invariant: InvariantCache = {}
        self._numbers = {name: itertools.count(1) for name in _graph.inputs}  # which name what is given in memory
        # With no file to read or write, a run needs no job, which takes as long as a small model.
        self._only_computes = all(node.op.role == "device" for node in _graph.nodes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, inputs: Mapping[str, Any] | None = None, *, out: Folder = "out") -> dict[str, Any]:
        """Run one item. The outputs stay on their devices, and stay valid. Write nodes write under `out`, if any.

        An input that a read node reads takes a path, an array, or a file's bytes.
        """
        if self._only_computes:
            engine = self._engine
            given = resolve_inputs(engine.graph, inputs or {})
            try:
                values = {name: feeds_of(value, callers=True) for name, value in given.items()}
                return engine.compute(values, number=engine.next_job()).outputs
            except Exception:
                with failing_at():
                    raise
        job = self._job(inputs or {}, out)
        if job.stages.several:
            items = job.stages.items
            items.close()
            if items.is_live and not items.is_stream:
                message = "run handles one item, and was given an iterable; use stream"
            else:
                count = "no end" if items.is_live else len(items.labels)
                message = f"run handles one item, and the sources have {count}; use stream"
            raise WorkflowError([Problem(message, str(self._engine.graph.file))])
        (result,) = job.results()
        if result.error:
            raise result.error
        return dict(result.outputs)

    def stream(self, inputs: Mapping[str, Any] | None = None, *, out: Folder = "out") -> Iterator[Result]:
        """Run every item of the sources, in order. An item that fails has an `error`, and the rest go on.

        An input that a read node reads also takes an iterable of what `run` takes.
        """
        job = self._job(inputs or {}, out)
        job.stages.copy_inputs()
        return job.results()

    def report(self) -> list[NodeReport]:
        """What each node was in the latest run; with its mean time, if compiled with `profile`."""
        engine = self._engine
        return engine.report(profile.mean_seconds(engine.resources.spans or ()))

    def write_trace(self, path: str | PathLike[str]) -> None:
        """Write every run so far as a trace that Perfetto opens."""
        if self._engine.resources.spans is None:
            raise ValueError("a trace needs compile(profile=True)")
        profile.write_trace(self._engine.resources, Path(path))

    def close(self) -> None:
        """Free its plans, weights and buffers. Tensors that it returned stay valid."""
        engine = self._open_engine
        self._open_engine = None
        self._invariant.clear()
        if engine:
            engine.close()

    def _job(self, inputs: Mapping[str, Any], out: Folder) -> Job:
        supply = Supply(self._engine.graph, inputs, self._numbers)
        folder = None if out is None else Path(out)
        try:
            return Job(self._engine, self._invariant, supply.inputs, folder, supply=supply if supply.given else None)
        except BaseException:
            supply.close()
            raise

    @property
    def _engine(self) -> Engine:
        if self._open_engine is None:
            raise ValueError("the executable is closed")
        return self._open_engine
