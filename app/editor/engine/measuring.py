"""Each node's time and kernels, and the timeline, from a profiled run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from clflow.app.editor.core import Engine, KernelSource, Span, Step, mean_seconds
from clflow.app.editor.engine.answers import Bar, Measured

_MOST_BARS = 20_000


def _titled(source: KernelSource, nodes: Sequence[str]) -> str:
    """A user's own program stays as it is, so that its lines keep their numbers."""
    if source.entry:
        return source.code
    return f"// {' '.join(', '.join(filter(None, nodes)).split())}\n{source.code}"


def measured(engine: Engine, spans: Sequence[Span]) -> Measured:
    plans = engine.last_plans
    waits = {
        step: [plan.steps[each] for each in places]
        for plan in plans
        for step, places in zip(plan.steps, plan.schedule.waits, strict=True)
    }
    bars, latest = list[Bar](), dict[Step, int]()
    for span in spans[:_MOST_BARS]:
        step, (device, stream) = span.step, span.stream_id
        awaited = tuple(latest[each] for each in waits.get(step, ()) if each in latest)
        latest[step] = len(bars)
        bars.append(Bar(f"{device} stream {stream}", step.origin.name, *span.event.times, not step.kernel, awaited))
    kernels: dict[str, dict[str, None]] = defaultdict(dict)
    for step in waits:
        if step.kernel:
            code = _titled(step.kernel.source, [origin.name for origin in step.nodes])
            for origin in step.nodes:
                kernels[origin.name][code] = None
    reports = {each.name: replace(each, outputs=None) for each in engine.report(mean_seconds(spans))}
    return Measured(reports, bars, {name: list(texts) for name, texts in kernels.items()})
