"""The run command: progress, the profile and the summary."""

import sys
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, redirect_stdout
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from rich.console import Console

from clflow.app.cli.arguments import assignments
from clflow.app.cli.terminal import FAILED, REJECTED, console, counted, print_json, say, table
from clflow.app.cli.waiting import end_wait, hiding_waits
from clflow.dataflow import Executable, Workflow
from clflow.dataflow.errors import Problem, WorkflowError, WriteError
from clflow.dataflow.jobs.cluster import Cluster
from clflow.dataflow.jobs.job import Job, Result
from clflow.dataflow.loading import load_graph

_MOST_FILES_LISTED = 10


@dataclass
class Summary:
    """`skipped` counts the other files of a folder, and the `resumed` items, which an earlier run had finished."""

    done: int = 0
    failed: list[dict[str, str | None]] = field(default_factory=list)
    rejected: list[dict[str, str | None]] = field(default_factory=list)
    skipped: int = 0
    resumed: int = 0
    devices: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    seconds: float = 0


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
    job = Job(executable._engine, {}, inputs, out, list(dict.fromkeys(save)), "resume" if resume else "new")
    # What a plugin prints must not spoil the JSON.
    with redirect_stdout(sys.stderr), closing(job.results(spread, fail_fast=fail_fast)) as results:
        summary = _follow(job, results, debug=debug)
    summary.files += map(str, job.collected)
    summary.devices = sorted(job.devices)
    summary.seconds = round(time.perf_counter() - started, 3)
    if profile:
        executable.write_trace(profile)
        summary.files.append(str(profile))
        _show_profile(executable)
    if as_json:
        print_json(asdict(summary))
    else:
        _show_summary(summary, out)
    if summary.failed or summary.rejected:
        raise SystemExit(FAILED if summary.failed else REJECTED)


def _follow(job: Job, results: Iterator[Result], *, debug: bool) -> Summary:
    items = job.stages.items
    terminal = console(stderr=True)
    summary = Summary(skipped=items.skipped)
    advance = None
    seen = 0
    with ExitStack() as stack:
        try:
            for seen, result in enumerate(results, 1):
                end_wait()
                if seen == 1 and job.stages.several and terminal.is_terminal:  # until now, it showed the wait
                    from clflow.app.cli.progress import bar

                    advance = stack.enter_context(bar(terminal, len(items.labels), len(job.holding)))
                    stack.enter_context(hiding_waits())
                _count(result, summary, terminal, debug=debug)
                if advance and (result.error or not result._resumed):
                    advance()
        except WriteError as error:
            name = items.labels[min(seen, len(items.labels) - 1)].name
            _count(Result(name, error=error), summary, terminal, debug=debug)
            say("The run stops here, and leaves earlier tables and videos as they were; --resume goes on.", on=terminal)
        except KeyboardInterrupt:
            if finished := summary.done + len(job.holding):
                say(f"{finished:,} of {counted(len(items.labels), 'item')} are done; --resume goes on.", on=terminal)
            raise
    return summary


def _count(result: Result, summary: Summary, terminal: Console, *, debug: bool) -> None:
    for each in result.rejections:
        summary.rejected.append({"item": result.name, "node": each.node, "message": each.message})
        say(f"{result.name} rejected: {each.node}: {each.message}", "yellow", terminal)
    if result.error:
        summary.failed.append({"item": result.name, "node": result.error.node, "error": result.error.message})
        if debug:
            say("".join(traceback.format_exception(result.error)), on=terminal)
        say(f"{result.name} failed: {result.error}", "red", terminal)
    elif result._resumed:
        summary.resumed += 1
        summary.skipped += 1
    else:
        summary.done += 1
        summary.files += map(str, result.files)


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


def _show_summary(summary: Summary, out: Path) -> None:
    counts = [f"{counted(summary.done, 'item')} done"]
    counts += [f"{len(summary.failed):,} failed"] if summary.failed else []
    rejected = len({each["item"] for each in summary.rejected})
    others = summary.skipped - summary.resumed
    counts += [f"{summary.resumed:,} done before"] if summary.resumed else []
    counts += [f"{rejected:,} rejected"] if rejected else []
    counts += [f"{counted(others, 'other file')} skipped"] if others else []
    devices = f" on {' and '.join(summary.devices)}" if summary.devices else ""
    say(f"{', '.join(counts)} in {summary.seconds:.1f} s{devices}", "bold")
    if len(summary.files) > _MOST_FILES_LISTED:
        say(f"Wrote {len(summary.files):,} files under {out}")
    else:
        for file in summary.files:
            say(f"Wrote {file}")
