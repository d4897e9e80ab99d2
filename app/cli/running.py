"""The run command: progress, the profile and the summary."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from clflow.app.cli.arguments import assignments
from clflow.app.cli.terminal import FAILED, console, counted, print_json, say, table
from clflow.dataflow import Executable, Workflow
from clflow.dataflow.errors import Problem, WorkflowError
from clflow.dataflow.runtime.job import Job

_MOST_FILES_LISTED = 10


@dataclass
class Summary:
    done: int = 0
    failed: list[dict[str, str | None]] = field(default_factory=list)
    skipped: int = 0
    devices: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    seconds: float = 0


def run(
    file: str,
    words: Sequence[str],
    *,
    out: Path,
    save: Sequence[str],
    device: str | None,
    precision: str | None,
    mode: str | None,
    profile: Path | None,
    as_json: bool,
    fail_fast: bool,
) -> None:
    started = time.perf_counter()
    more = [word for word in words if save and "=" not in word]  # as in --save first second
    inputs, save = assignments([word for word in words if word not in more]), [*save, *more]
    if profile and profile.suffix.lower() != ".json":
        raise WorkflowError([Problem(f'--profile names the trace to write, which ends in .json, not "{profile}"')])
    workflow = Workflow.load(file)
    executable = workflow.compile(device, precision=precision, mode=mode, keep=save, profile=profile is not None)
    if not workflow._graph.with_role("sink"):
        save = [*workflow.outputs, *save]
    summary = _follow(executable._job(inputs, out, list(dict.fromkeys(save))), fail_fast)
    used = dict.fromkeys(used for used, _ in executable._engine.resources.streams)
    summary.devices = [f"{each} {each.full_name}" for each in used]
    summary.seconds = round(time.perf_counter() - started, 3)
    if profile:
        executable.write_trace(profile)
        summary.files.append(str(profile))
        _show_profile(executable)
    print_json(asdict(summary)) if as_json else _show_summary(summary, out)
    if summary.failed:
        raise typer.Exit(FAILED)


def _follow(job: Job, fail_fast: bool) -> Summary:
    summary, terminal, total = Summary(skipped=job.items.skipped), console(stderr=True), len(job.items.labels)
    columns = (BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    progress = Progress(*columns, console=terminal, transient=True, disable=total == 1 or not terminal.is_terminal)
    with progress, closing(job.results(fail_fast=fail_fast)) as results:
        for result in progress.track(results, total):
            summary.files += map(str, result.files)
            if result.error is None:
                summary.done += 1
            else:
                summary.failed.append({"item": result.name, "node": result.error.node, "error": result.error.message})
                say(f"{result.name} failed: {result.error}", "red", terminal)
    summary.files += map(str, job.collected)
    return summary


def _show_profile(executable: Executable) -> None:
    nodes, rows = executable.report(), []
    for node in nodes:
        if node.seconds:
            flops = node.flops + sum(other.flops for other in nodes if other.fused_into == node.name)
            rate = f"{flops / node.seconds / 1e9:.1f}"
            rows.append((node.name, node.op, node.device, f"{node.seconds * 1e3:.3f}", rate, ""))
        elif node.fused_into:
            rows.append((node.name, node.op, node.device, "", "", node.fused_into))
    headings = ("Node", "Op", "Device", "ms", "GFLOP/s", "Fused into")
    console(stderr=True).print(table(headings, rows, numeric=("ms", "GFLOP/s")), "")


def _show_summary(summary: Summary, out: Path) -> None:
    counts = [f"{counted(summary.done, 'item')} done"]
    counts += [f"{len(summary.failed):,} failed"] if summary.failed else []
    counts += [f"{counted(summary.skipped, 'other file')} skipped"] if summary.skipped else []
    devices = f" on {' and '.join(summary.devices)}" if summary.devices else ""
    say(f"{', '.join(counts)} in {summary.seconds:.1f} s{devices}", "bold")
    if len(summary.files) > _MOST_FILES_LISTED:
        say(f"Wrote {len(summary.files):,} files under {out}")
    else:
        for file in summary.files:
            say(f"Wrote {file}")
