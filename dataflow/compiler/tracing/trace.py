"""Trace a whole workflow, and check the names that the caller wants kept."""

import re
import warnings
from contextlib import suppress

from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.tracing.environment import UnknownError
from clflow.dataflow.compiler.tracing.traced import (
    Boundary,
    Given,
    Traced,
    lazy,
)
from clflow.dataflow.compiler.tracing.tracer import GraphTracer
from clflow.dataflow.errors import Problem, Problems
from clflow.dataflow.loading import Library
from clflow.dataflow.workflow.graph import Graph
from clflow.ops.declare.ports import Empty, Table
from clflow.ops.declare.rows import compacted
from clflow.ops.errors import suggest
from clflow.ops.primitives.scope import Origin, tracing


def trace(graph: Graph, given: Given, settings: Settings, library: Library, boundary: Boundary | None) -> Traced:
    """Under the caller's assumptions about free sizes. With no `boundary`, nothing is run."""
    traced, problems = attempt(graph, given, settings, library, boundary)
    problems.refuse()
    return traced


def attempt(
    graph: Graph, given: Given, settings: Settings, library: Library, boundary: Boundary | None
) -> tuple[Traced, Problems]:
    """As much of a trace as works."""
    tracer = GraphTracer(settings, library, boundary, given)
    traced, problems = tracer.traced, tracer.problems
    with tracing(Origin("", "", settings.device, settings.precision, str(graph.file)), tracer):
        tracer.times = [lazy(given.run_number)]
        traced.outputs = tracer.graph(graph, "", lazy(dict(given.values))) | traced.outputs
        for results in (traced.outputs, traced.exposed):
            for key, result in list(results.items()):
                with suppress(UnknownError):
                    results[key] = compacted(result) if isinstance(result, Table) else result  # type: ignore[index]
    complete = None not in traced.nodes.values()
    if not problems:
        for name in [name for name in settings.keep if name not in traced.outputs]:
            if complete and name in tracer.in_bodies:
                warnings.warn(f'"{name}" has no value, since its body did not run', stacklevel=1)
                traced.outputs[name] = Empty.EMPTY
            elif complete or _head(name) not in map(_head, [*tracer.keepable, *graph.inputs]):
                message = f'there is no value "{name}" to keep{suggest(name, tracer.keepable)}'
                problems.append(Problem(message, str(graph.file)))
    return traced, problems


def _head(name: str) -> str:
    """The outermost node in the name of a value."""
    return re.split("[./]", name.lstrip("/"))[0]
