"""Line up the items of a run that was given arrays, bytes or iterables."""

import itertools
import sys
from collections import Counter
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from clflow.dataflow.errors import Problem, Problems, RunError
from clflow.dataflow.jobs.items import InvariantCache, Items, Label
from clflow.dataflow.jobs.supply import Held, Supply, input_of, is_iterable
from clflow.dataflow.workflow.graph import Graph, Node
from clflow.ops.declare.binding import bind
from clflow.ops.declare.ports import Item, ItemSource
from clflow.ops.errors import describe
from clflow.ops.io.arrays import is_frame
from clflow.ops.io.paths import real, refuse

_TAKEN_AT_ONCE = 16  # of a list, which cannot be waiting for a result as a generator can
_THROUGHOUT = -1  # the sequence of arrays, and of files that hold one item
_END = object()


@dataclass
class _Batch:
    """What some turns of the iterables gave: each read node's items, their sequences, and what they are read from."""

    items: dict[str, list[Item]]
    sequences: list[int] = field(default_factory=list)
    held: list[Held] = field(default_factory=list)
    ordered: bool = False
    is_last: bool = False


class SuppliedItems(Items):
    """Iterables are a live source, which takes one thing from each in a turn, on the thread that wants the results.

    An iterable's arrays are the parts of one file, as a video's frames are.
    """

    def __init__(
        self, graph: Graph, values: Mapping[str, Any], invariant: InvariantCache, problems: Problems, supply: Supply
    ):
        self._supply = supply
        self._iterables = {name: value for name, value in supply.given.items() if is_iterable(value)}
        self._settings: dict[str, dict[str, Any]] = {}  # of the nodes that read an iterable
        self._alone: dict[str, Held] = {}  # what the other inputs were given
        self._array_files: dict[str, Path] = {}  # the one that each iterable's arrays stand for
        self._parts = 0  # how many items those have given
        super().__init__(graph, values, invariant, problems)
        self.is_repeatable = False
        if not self._iterables:
            return
        self.is_live = True
        first = next(iter(self._iterables))
        for name, (_, source) in self.sources.items():
            if source.arrivals or len(source.items) > 1:
                message = f"{first} is an iterable, so any other source must be one too, or one item; {name} is neither"
                problems.append(Problem(message, str(graph.file)))

    def close(self) -> None:
        self.sources = {}  # a decoder may have its file open, which Windows would not delete
        self._supply.close()

    def _open(self, node: Node, ports: Mapping[str, Any]) -> ItemSource:
        name = input_of(node)
        if name not in self._supply.given:
            return super()._open(node, ports)
        settings = bind(node.op, ports)
        if name in self._iterables:
            self._settings[node.name] = settings
            return ItemSource([])
        if name not in self._alone:
            self._alone[name] = self._supply.hold(self._supply.given[name], node, settings)
        return self._supply.open(self._alone[name], node, settings)

    def _has_arrivals(self, name: str) -> bool:
        return name in self._settings or super()._has_arrivals(name)

    def batches(self) -> Generator[list[Label], None, None]:
        if not self._iterables:
            yield from super().batches()
            return
        self.files.update(map(real, self._listed_paths()))  # so that no result takes the place of one yet to be read
        turns = enumerate(self._turns())
        while True:
            batch = self._next_batch(turns)
            read = {real(item.path) for items in batch.items.values() for item in items}
            passing = [path for path in read if path not in self.files]
            self.files.update(passing)
            if batch.sequences:
                yield self._begin(batch)
            for path in passing:
                self.files.discard(path)
            for held in batch.held:
                self._supply.release(held)
            if batch.is_last:
                return

    def _listed_paths(self) -> Iterator[Path]:
        lists = [each for each in self._iterables.values() if isinstance(each, list | tuple)]
        return (Path(x) for x in itertools.chain(*lists) if isinstance(x, str | PathLike) and "\0" not in str(x))

    def _turns(self) -> Iterator[dict[str, Any]]:
        for count, values in enumerate(itertools.zip_longest(*self._iterables.values(), fillvalue=_END)):
            turn = dict(zip(self._iterables, values, strict=True))
            if ended := [name for name, value in turn.items() if value is _END]:
                message = f"iterables need equal lengths, and {ended[0]} ended first, after {count:,}"
                raise RunError(Problem(message, str(self._graph.file)))
            yield turn

    def _next_batch(self, turns: Iterator[tuple[int, dict[str, Any]]]) -> _Batch:
        lengths = {len(each) if isinstance(each, list | tuple) else None for each in self._iterables.values()}
        batch = _Batch({name: [] for name in self._settings})
        for _ in range(_TAKEN_AT_ONCE if len(lengths) == 1 and None not in lengths else 1):
            turn = next(turns, None)
            if turn is None:
                batch.is_last = True
            else:
                self._take(*turn, batch)
            if batch.is_last:
                break
        return batch

    def _begin(self, batch: _Batch) -> list[Label]:
        """Make its items the current ones. Nothing is kept of those before, since there may be no end of them."""
        for name, items in batch.items.items():
            self.sources[name] = (self.sources[name][0], ItemSource(items))
        self.ordered = batch.ordered
        self._namesakes.clear()
        self._first += len(self.labels)
        labels = self._labels(next(iter(batch.items.values())))
        self.labels = [replace(x, sequence=sequence) for x, sequence in zip(labels, batch.sequences, strict=True)]
        return self.labels

    def _take(self, number: int, turn: Mapping[str, Any], batch: _Batch) -> None:
        """Add a turn's items to the batch. Whatever is wrong with what it gave fails one item."""
        held: dict[str, Held] = {}
        found: dict[str, Sequence[Item]] = {}
        for name, settings in self._settings.items():
            node = self.sources[name][0]
            given = str(input_of(node))
            try:
                if given not in held:
                    held[given] = self._hold(given, turn[given], node)
                    batch.held.append(held[given])
                if is_frame(held[given].arrays, node.op.name):
                    wanted = range(sys.maxsize)[settings["start"] : settings["stop"] : settings["step"]]
                    batch.is_last = number + 1 >= wanted.stop
                    if number not in wanted:
                        self._parts += 1
                        return
                source = self._supply.open(held[given], node, settings)
                found[name] = source.items
                batch.ordered = batch.ordered or source.ordered
            except Exception as error:
                file = held[given].file if given in held else Path(f"{given}[{number}]")
                found[name] = [Item(file.name, file, partial(refuse, describe(error)))]
        leader = next(iter(found))
        first_held = held.get(str(input_of(self.sources[leader][0])))
        found = _lined_up(found)
        if first_held and first_held.arrays is not None:
            found[leader] = [self._as_part(item) for item in found[leader]]
            batch.sequences += [_THROUGHOUT] * len(found[leader])
        else:
            batch.sequences += _sequences(found[leader], self._first + len(self.labels) + len(batch.sequences))
        for name, items in found.items():
            batch.items[name] += items

    def _hold(self, given: str, value: Any, reader: Node) -> Held:
        held = self._supply.hold(value, reader, self._settings[reader.name], self._array_files.get(given))
        if held.arrays is not None:
            self._array_files[given] = held.file
        return held

    def _as_part(self, item: Item) -> Item:
        self._parts += 1
        return replace(item, name=f"{item.path.stem}#{self._parts}", page=self._parts - 1)


def _lined_up(found: Mapping[str, Sequence[Item]]) -> dict[str, Sequence[Item]]:
    """As many items for each node: a single one is repeated, and unequal counts become one item that fails."""
    counts = {name: len(items) for name, items in found.items() if len(items) > 1}
    if len(set(counts.values())) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in counts.items())
        read = partial(refuse, f"sources need equal counts of items, or just one: {listed}")
        return {name: [Item(items[0].path.name, items[0].path, read)] for name, items in found.items()}
    count = max(counts.values(), default=1)
    return {name: items if len(items) == count else _repeated(items[0], count) for name, items in found.items()}


def _repeated(item: Item, count: int) -> list[Item]:
    return [replace(item, name=f"{item.name}#{page + 1}", page=page) for page in range(count)]


def _sequences(items: Sequence[Item], first_index: int) -> list[int]:
    """State starts anew in a file of several items, whose sequence is the index of the first."""
    counts = Counter(item.path for item in items)
    starts: dict[Path, int] = {}
    return [
        starts.setdefault(item.path, index) if counts[item.path] > 1 else _THROUGHOUT
        for index, item in enumerate(items, first_index)
    ]
