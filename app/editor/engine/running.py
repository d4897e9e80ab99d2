"""Run: do the whole job, telling the window how far it is, and showing an item now and then."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from typing import Any

from clflow.app.editor.core import Engine, Graph, Job, Label, Problem, Read, Reference, Result, Settings
from clflow.app.editor.engine.answers import Progress, Said, Started, Verdict
from clflow.app.editor.engine.measuring import measured
from clflow.app.editor.engine.previewing import Previewer, suspects_in
from clflow.app.editor.engine.requests import RunAll
from clflow.app.editor.engine.workbench import LoadedDocument, Workbench

_INTERVAL = 0.05  # seconds
_WORK_PER_SHOWING = 4  # the job gets this many times as long as showing an item took
_MOST_PROBLEMS = 100


class Runner:
    def __init__(self, bench: Workbench, previewer: Previewer, say: Callable[[object], None]):
        self._bench, self._previewer, self._say = bench, previewer, say
        self._latest: tuple[Label, Read, Mapping[str, Any]] | None = None
        self.halted = threading.Event()

    def run_all(self, request: RunAll) -> Said:
        """Show the first item, time it as it really runs, fused, and then do the job."""
        self.halted.clear()
        previewer = self._previewer
        self._bench.forget_sources()
        loaded = previewer.load(replace(request.subject, item=0))
        done = previewer.show(request.subject, loaded, in_job={})
        graph, settings = loaded.graph, loaded.settings
        if graph is None or settings is None or done is None or loaded.reel is None:
            return Said("Nothing ran: see Problems.", failed=True)
        sources = {node.name for node in graph.with_role("source")}
        sinks = graph.with_role("sink")
        unreadable = len(loaded.reel) > 1 and all(x.node in sources for x in loaded.problems)
        if loaded.needs_consent or (loaded.problems and not unreadable):
            why = "No file was written: see Problems." if loaded.problems else "Allow the file's code first."
            return Said(why, failed=True)
        if len(done.graph.nodes) == len(graph.nodes) - len(sinks) and not loaded.problems:
            ends = {x.name: Reference(x.name) for x in graph.nodes if not graph.outputs and not sinks}
            engine = previewer.engine_for(replace(graph, outputs=graph.outputs or ends), settings)
            for _ in range(2):  # the first run's times include loading the kernels
                previewer.compute(engine, loaded.values, {})
            previewer.report(measured(engine, engine.resources.spans or []))
        if not loaded.whole and not unreadable:
            return Said("Ran on random values. Give each input a value to write files.")
        if loaded.reel.items.is_stream:
            self._bench.forget_sources()
        return self._job(graph, settings, request, loaded)

    def _job(self, graph: Graph, settings: Settings, request: RunAll, loaded: LoadedDocument) -> Said:
        self._say(Started(suspects_in(graph)))
        with closing(Engine(graph, settings, library=self._bench.library)) as engine:
            save = [] if graph.with_role("sink") else list(graph.outputs)
            job = Job(engine, self._bench.invariant, {}, request.out, save, "new")
            job.stages.on_computed = self._note
            tally = _Tally(job, self._say)
            due = time.monotonic() + _INTERVAL
            with closing(job.results()) as results:
                for result in results:
                    tally.add(result)
                    if self.halted.is_set():
                        break
                    if (start := time.monotonic()) > due and tally.done > 1:
                        self._show_latest(request, loaded)
                        due = time.monotonic() + max(_INTERVAL, _WORK_PER_SHOWING * (time.monotonic() - start))
        self._latest = None
        return tally.summary(request)

    def _note(self, label: Label, read: Read, earlier: Mapping[str, Any]) -> None:
        self._latest = (label, read, earlier)

    def _show_latest(self, request: RunAll, loaded: LoadedDocument) -> None:
        if self._latest:
            label, read, earlier = self._latest
            self._bench.give(loaded, label, read, dict.fromkeys(read.values, ("job", label.name)))
            self._previewer.show(request.subject, loaded, briefly=True, in_job=earlier)
            self._say(Started(suspects_in(loaded.graph) if loaded.graph else ()))


class _Tally:
    def __init__(self, job: Job, say: Callable[[object], None]):
        self._job, self._say = job, say
        self._total = 0 if job.stages.items.is_live else len(job.stages.items.labels)
        self.done = self._failed = self._rejected = self._files = 0
        self._problems: list[Problem] = []
        self._verdicts: dict[str, Verdict] = {}
        self._told = 0.0

    def add(self, result: Result) -> None:
        self.done += 1
        self._files += len(result.files)
        verdict = Verdict("passed")
        if result.rejections:
            self._rejected += 1
            why = "; ".join(each.message for each in result.rejections)
            verdict = Verdict("rejected", why, str(result.rejections[0].node))
        if result.error:
            self._failed += 1
            if len(self._problems) < _MOST_PROBLEMS:
                self._problems += [replace(x, message=f"{result.name}: {x.message}") for x in result.error.args]
            verdict = Verdict("failed", result.error.message, result.error.node or "")
        if self._total:
            self._verdicts[result.name] = verdict
        if time.monotonic() > self._told + _INTERVAL:
            self._tell()

    def _tell(self) -> None:
        self._say(Progress(self.done, self._total, self._problems, self._verdicts))
        self._verdicts = {}
        self._told = time.monotonic()

    def summary(self, request: RunAll) -> Said:
        self._tell()
        job = self._job
        counts = {"dropped": job.dropped, "failed": self._failed, "rejected": self._rejected}
        words = [f"{self.done - self._failed:,} of {self._total or self.done:,} done"]
        words += [f"{count:,} {word}" for word, count in counts.items() if count]
        text = f"{'Stopped: ' if self.done < self._total else ''}{', '.join(words)}."
        if files := self._files + len(job.collected):
            text += f" Wrote {files:,} under {request.out}"
        elif not job.stages.sinks and not job.stages.save:
            text += " Nothing was written: add a Write op, or press O on a card to make it an output."
        return Said(text, failed=bool(self._failed))
