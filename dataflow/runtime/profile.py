"""Turn the events of a profiled run into times, and into a trace that Perfetto opens."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from clflow.dataflow.compiler.steps import Step
from clflow.dataflow.drafts import write_whole
from clflow.dataflow.runtime.resources import Resources, Span
from clflow.ops.primitives.sizes.assumptions import Assumptions, assuming
from clflow.ops.primitives.sizes.size import value_of


def mean_seconds(spans: Sequence[Span]) -> dict[Step, float]:
    durations: dict[Step, list[float]] = defaultdict(list)
    for span in spans:
        start, end = span.event.times
        durations[span.step].append(end - start)
    return {step: fmean(each) for step, each in durations.items()}


def write_trace(resources: Resources, path: Path) -> None:
    """Write Chrome's trace format: a process for each device, and a thread, shown as a track, for each stream."""
    spans = resources.spans or []
    streams = list(dict.fromkeys(span.stream_id for span in spans))
    devices = list(dict.fromkeys(device for device, _ in streams))
    tracks = {stream: {"pid": devices.index(stream[0]) + 1, "tid": streams.index(stream) + 1} for stream in streams}
    events: list[dict[str, Any]] = []
    for (device, number), track in tracks.items():
        events.append({"ph": "M", "name": "process_name", **track, "args": {"name": f"{device} {device.full_name}"}})
        events.append({"ph": "M", "name": "thread_name", **track, "args": {"name": f"stream {number}"}})
    times = [span.event.times for span in spans]
    zero = min((start for start, _ in times), default=0)
    for span, (start, end) in zip(spans, times, strict=True):
        step = span.step
        name = (step.origin.name or "input") + ("" if step.kernel else f" from {step.reads[0].device}")
        with assuming(Assumptions(span.sizes)):
            details = {
                "nodes": [origin.name for origin in step.nodes],
                "flops": sum(map(value_of, step.nodes.values())),
            }
        timing = {"ts": (start - zero) * 1e6, "dur": (end - start) * 1e6}
        kind = "kernel" if step.kernel else "transfer"
        events.append({"ph": "X", "name": name, "cat": kind, **tracks[span.stream_id], **timing, "args": details})
    trace = {"traceEvents": events, "otherData": {"plans": resources.plans_made, "pinned": resources.pinned}}
    write_whole(path, lambda draft: draft.write_text(json.dumps(trace)))
