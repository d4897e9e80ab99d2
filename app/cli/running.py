"""The run command: its progress and its profile."""

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from clflow.app.cli import interrupts
from clflow.app.cli.arguments import assignments
from clflow.app.cli.growing_text import showing_text
from clflow.app.cli.summary import Summary
from clflow.app.cli.terminal import FAILED, REJECTED, console, counted, print_json, say, showing_notes, table
from clflow.app.cli.waiting import end_wait, hiding_waits
from clflow.dataflow import Executable, Workflow
from clflow.dataflow.errors import Problem, WorkflowError, WriteError
from clflow.dataflow.jobs.cluster import Cluster
from clflow.dataflow.jobs.job import Job, Result
from clflow.dataflow.loading import load_graph


def run(
    file: str,
    words: Sequence[str],
    *,
    out: Path = Path("out"),
    save: Sequence[str] = (),
    device: str | None = None,
    precision: str | None = None,
    mode: str | None = None,
    profile: Path | None = None,
    as_json: bool = False,
    resume: bool = False,
    watch: bool = False,
    fail_fast: bool = False,
    allow_code: bool = False,
    cluster: str | None = None,
    debug: bool = False,
) -> None:
    started = time.perf_counter()
    more = [word for word in words if save and "=" not in word]  # as in --save first second
    inputs = assignments([word for word in words if word not in more])
    save = [*save, *more]
    if profile and profile.suffix.lower() != ".json":
        raise WorkflowError([Problem(f'--profile names the trace to write, which ends in .json, not "{profile}"')])
    if profile and cluster:
        raise WorkflowError([Problem("--profile times this machine's devices, so it cannot go with --cluster")])
    with redirect_stdout(sys.stderr):
        workflow = Workflow(load_graph(file, allow_code, outline_for=None if cluster or save else inputs))
    choices: dict[str, Any] = {"device": device, "precision": precision, "mode": mode, "keep": save}
    choices["allow_code"] = allow_code
    executable = workflow.compile(**choices, profile=profile is not None)
    spread = Cluster(cluster, executable._engine, inputs, choices) if cluster else None
    if not workflow._graph.with_role("sink"):
        save = [*workflow.outputs, *save]
    job = Job(
        executable._engine, {}, inputs, out, list(dict.fromkeys(save)), "resume" if resume else "new", watch=watch
    )
    items = job.stages.items
    if cluster and items.is_live:
        raise WorkflowError([Problem(f"--cluster cannot go with {'a stream' if items.is_stream else '--watch'}")])
    if items.is_live:
        say(f"{'Reading the stream' if items.is_stream else 'Watching for new files'}; Ctrl-C ends the run.")
    summary = Summary(items.skipped, is_live=items.is_live)
    with (
        redirect_stdout(sys.stderr),  # what a plugin prints must not spoil the JSON
        closing(spread) if spread else nullcontext(),
        closing(job.results(spread, fail_fast=fail_fast)) as results,
    ):
        _follow(job, results, summary, debug=debug)
    summary.wrote(job.collected)
    summary.devices = sorted(job.devices)
    summary.dropped = job.dropped
    summary.seconds = round(time.perf_counter() - started, 3)
    if profile:
        executable.write_trace(profile)
        summary.wrote([profile])
        _show_profile(executable)
    if as_json:
        print_json(summary.as_json())
    else:
        summary.show(out)
    if interrupts.pressed.is_set():
        interrupts.leave()
    if summary.failed or summary.rejected:
        raise SystemExit(FAILED if summary.failed else REJECTED)


def _follow(job: Job, results: Iterator[Result], summary: Summary, *, debug: bool) -> None:
    items = job.stages.items
    terminal = console(stderr=True)
    advance = None
    seen = 0
    with showing_text(terminal), ExitStack() as stack:
        try:
            for seen, result in enumerate(results, 1):
                end_wait()
                if seen == 1 and job.stages.several and terminal.is_terminal:  # until now, it showed the wait
                    from clflow.app.cli.progress import bar

                    total = None if items.is_live else len(items.labels)
                    advance = stack.enter_context(bar(terminal, total, len(job.holding)))
                    stack.enter_context(hiding_waits())
                    stack.enter_context(showing_notes(terminal))
                summary.count(result, terminal, debug=debug)
                if advance and (result.error or not result._resumed):
                    advance(job.dropped)
        except WriteError as error:
            name = next((x.name for x in items.labels if x.index == seen), items.labels[-1].name)
            summary.count(Result(name, error=error), terminal, debug=debug)
            left = "keeps what it has written" if items.is_live else "leaves earlier tables and videos as they were"
            say(f"The run stops here, and {left}{'' if items.is_stream else '; --resume goes on'}.", on=terminal)
        except KeyboardInterrupt:
            if items.is_live:  # which is how it ends
                interrupts.pressed.set()
                return
            if finished := summary.done + len(job.holding):
                say(f"{finished:,} of {counted(len(items.labels), 'item')} are done; --resume goes on.", on=terminal)
            raise


def _show_profile(executable: Executable) -> None:
    nodes = executable.report()
    rows = []
    for node in nodes:
        if node.seconds:
            flops = node.flops + sum(other.flops for other in nodes if other.fused_into == node.name)
            rate = f"{flops / node.seconds / 1e9:.1f}"
            rows.append((node.name, node.op, node.device, f"{node.seconds * 1e3:.3f}", rate, ""))
        elif node.fused_into:
            rows.append((node.name, node.op, node.device, "", "", node.fused_into))
    headings = ("Node", "Op", "Device", "ms", "GFLOP/s", "Fused into")
    console(stderr=True).print(table(headings, rows, numeric=("ms", "GFLOP/s")), "")
    resources = executable._engine.resources
    say(f"{counted(resources.plans_made, 'plan')} made.", on=console(stderr=True))
    for name, size in resources.pinned.items():
        say(f"{name} needs a new plan for each value of {size or 'a size'}.", "yellow", console(stderr=True))
