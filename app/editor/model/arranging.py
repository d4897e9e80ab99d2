"""Lay a graph out in columns by depth, with each card level with those that it reads. Long chains wrap into rows."""

import graphlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean, median

from clflow.app.editor.core import stable_order
from clflow.app.editor.model.edits import Position

COLUMN = 260
_GAP = 28
ROW_GAP = 70
_FRAME_GAP = 40  # more, for a frame's title
_MOST_UNWRAPPED = 5  # columns
_ASPECT = 0.7  # width over height, as of the canvas beside the viewer


def arranged(
    needs: Mapping[str, Sequence[str]], heights: Mapping[str, float], groups: Sequence[Sequence[str]] = ()
) -> dict[str, Position]:
    """Each of the `groups` has rows of its own."""
    order = _ordered(needs)
    group_of = {name: number for number, group in enumerate(groups) for name in group}
    blocks: dict[int | None, list[str]] = defaultdict(list)
    for name in order:
        blocks[group_of.get(name)].append(name)
    ranks = {name: rank for rank, name in enumerate(order)}
    columns = [
        _columns(x, needs) for x in sorted(blocks.values(), key=lambda block: median(map(ranks.__getitem__, block)))
    ]
    across = max(map(len, columns), default=1)
    if across > _MOST_UNWRAPPED:
        tall = [sum(heights[name] + _GAP for name in column) + ROW_GAP for block in columns for column in block]
        counts = range(_MOST_UNWRAPPED - 1, across + 1)
        across = next((x for x in counts if (x + 1) * COLUMN >= _ASPECT * _wrapped_height(tall, x)), across)
    places: dict[str, Position] = {}
    top = 0.0
    for block in columns:
        for start in range(0, len(block), across):
            row = block[start : start + across]
            tops = _tops(row, needs, heights)
            shift = top - min(tops.values())
            places |= {
                name: (number * COLUMN, round((tops[name] + shift) / 10) * 10)
                for number, column in enumerate(row)
                for name in column
            }
            top = max(places[name][1] + heights[name] for name in tops) + ROW_GAP
        top += _FRAME_GAP
    return places


def _wrapped_height(columns: Sequence[float], across: int) -> float:
    return sum(max(columns[start : start + across]) for start in range(0, len(columns), across))


def _columns(order: Sequence[str], needs: Mapping[str, Sequence[str]]) -> list[list[str]]:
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
    return [column for _, column in sorted(columns.items())]


def _tops(
    columns: Sequence[list[str]], needs: Mapping[str, Sequence[str]], heights: Mapping[str, float]
) -> dict[str, float]:
    tops: dict[str, float] = {}
    for column in columns:
        wanted = {name: fmean(x) for name in column if (x := [tops[each] for each in needs[name] if each in tops])}
        lowest = max(wanted.values(), default=0)
        column.sort(key=lambda name: wanted.get(name, lowest + 1))
        bottom = -float("inf")
        for name in column:
            tops[name] = max(bottom, wanted.get(name, lowest))
            bottom = tops[name] + heights[name] + _GAP
        lift = min(tops[name] for name in column)  # rows are only as high as their fullest column
        for name in column:
            tops[name] -= lift
    return tops


def _ordered(needs: Mapping[str, Sequence[str]]) -> list[str]:
    """A cycle is cut anywhere."""
    try:
        return stable_order(needs)
    except graphlib.CycleError as error:
        first, second = error.args[1][-2:]
        return _ordered({**needs, second: [each for each in needs[second] if each != first]})
