"""Go through a job's items, telling the window how far it is."""

import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from clflow.app.editor.core import (
    Job,
    Problem,
)
from clflow.app.editor.engine.messages import (
    Progress,
    Said,
)

_INTERVAL = 0.05  # seconds
_MOST_PROBLEMS = 100


def follow(job: Job, out: Path, say: Callable[[object], None], halted: threading.Event) -> Said:
    total = 0 if job.stages.items.is_live else len(job.stages.items.labels)
    done = failed = rejected = files = 0
    problems: list[Problem] = []
    told = 0.0
    with closing(job.results()) as results:
        for result in results:
            done += 1
            files += len(result.files)
            if result.rejections:
                rejected += 1
            if result.error:
                failed += 1
                problems += [replace(each, message=f"{result.name}: {each.message}") for each in result.error.args]
            if time.monotonic() > told + _INTERVAL:
                say(Progress(done, total, problems[:_MOST_PROBLEMS]))
                told = time.monotonic()
            if halted.is_set():
                break
    say(Progress(done, total, problems[:_MOST_PROBLEMS]))

    summary = f"{done - failed:,} of {total or done:,} done"
    if job.dropped:
        summary += f", {job.dropped:,} dropped"
    if done < total:
        summary = f"Stopped: {summary}"
    if failed:
        summary += f", {failed:,} failed"
    if rejected:
        summary += f", {rejected:,} rejected"
    files += len(job.collected)
    return Said(f"{summary}. Wrote {files:,} under {out}" if files else f"{summary}.", failed=bool(failed))
