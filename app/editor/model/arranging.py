"""Lay a graph out from left to right, in columns by depth, with each card level with those that it reads."""

import graphlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from clflow.app.editor.core import stable_order
from clflow.app.editor.model.edits import Position

COLUMN = 260
_GAP = 28


def arranged(needs: Mapping[str, Sequence[str]], heights: Mapping[str, float]) -> dict[str, Position]:
    order = _ordered(needs)
    depth: dict[str, int] = {}
    users = defaultdict(list)
    for name in order:
        before = [each for each in needs[name] if each in depth]
        depth[name] = max((depth[each] + 1 for each in before), default=0)
        for each in before:
            users[each].append(name)
    for name in reversed(order):  # side branches move up to their users, so that their wires are short
        if users[name] and len(set(users[name])) >= len(set(needs[name])):
            depth[name] = min(depth[each] for each in users[name]) - 1
    columns = defaultdict(list)
    for name in order:
        columns[depth[name]].append(name)

    tops: dict[str, float] = {}
    for _, column in sorted(columns.items()):
        wanted = {name: fmean(x) for name in column if (x := [tops[each] for each in needs[name] if each in tops])}
        lowest = max(wanted.values(), default=0)
        column.sort(key=lambda name: wanted.get(name, lowest + 1))
        bottom = -float("inf")
        for name in column:
            tops[name] = max(bottom, wanted.get(name, lowest))
            bottom = tops[name] + heights[name] + _GAP
        shift = fmean([tops[name] - top for name, top in wanted.items()] or [0])  # crowding moves them both ways
        for name in column:
            tops[name] -= shift
    return {name: (depth[name] * COLUMN, round(tops[name] / 10) * 10) for name in order}


def _ordered(needs: Mapping[str, Sequence[str]]) -> list[str]:
    """A cycle is cut anywhere."""
    try:
        return stable_order(needs)
    except graphlib.CycleError as error:
        first, second = error.args[1][-2:]
        return _ordered({**needs, second: [each for each in needs[second] if each != first]})
