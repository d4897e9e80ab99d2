"""Give the gauges their regions as data, so that dragging one replays plans instead of making new ones."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from clflow.app.editor.core import REGION_FORMS, Feed, Graph, Reference

# No size of these ops' results follows from their region, as a crop's does.
_GAUGES = ("vision.Caliper", "vision.FitLine", "vision.FitCircle", "vision.Count")
_KINDS = {"line", "circle"}
_FARTHEST = 1e6


@lru_cache(1)
def with_fed_regions(graph: Graph) -> tuple[Graph, dict[str, Feed]]:
    """And the numbers, under names that no node can have. A region that may be wrong stays, for its message."""
    nodes, feeds = list(graph.nodes), {}
    for place, node in enumerate(graph.nodes):
        region = node.ports.get("region")
        if node.op.name in _GAUGES and isinstance(region, dict) and len(region) == 1 and region.keys() <= _KINDS:
            ((kind, numbers),) = region.items()
            is_plain = isinstance(numbers, list) and all(
                type(x) in (int, float) and abs(x) < _FARTHEST for x in numbers
            )
            if is_plain and len(numbers) == len(REGION_FORMS[kind]) and (kind == "line" or numbers[2] >= 0):
                name = f"{node.name} region"
                feeds[name] = Feed(np.array(numbers, np.float32))
                nodes[place] = replace(node, ports={**node.ports, "region": {kind: Reference(name)}})
    return replace(graph, nodes=tuple(nodes)), feeds
