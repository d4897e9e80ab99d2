"""Decide which tensors are stored, and so which primitives share a kernel.

Needs packed contractions. Leaves one group for each kernel. It works from the results back: a tensor joins the
group that reads it if that costs no recomputation to speak of, and otherwise starts its own.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from clflow.ops.primitives import affine
from clflow.ops.primitives.affine import Affine, Shape
from clflow.ops.primitives.kinds import (
    Append,
    Constant,
    Contract,
    Gather,
    Index,
    Map,
    Other,
    Placeholder,
    Raw,
    Reduce,
    Reshape,
    Scatter,
    SizeValue,
    View,
    Write,
)
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.sizes.size import same

_MOST_REPEATS = 4  # of one element's computation: a gray value for each of four channels
_MOST_WORDS = 200  # of arguments, estimated; OpenCL promises 1,024 bytes
_MOST_MEMBERS = 120
_CHEAP = 64  # primitives of index arithmetic, which are repeated rather than stored


@dataclass(eq=False)
class Group:
    """One kernel. Its axes are its root's, then any that a reduction or contraction adds.

    `members` has, for each tensor computed inside and the map it is read through, the map of its sources.
    """

    root: Lazy
    sizes: list[int]
    reduced: tuple[int, ...] = ()
    contracts: bool = False
    words: int = 0
    members: dict[tuple[Lazy, Affine], Affine] = field(default_factory=dict)

    def unused_axes(self, mapping: Affine) -> tuple[int, ...]:
        used = affine.used_axes(mapping)
        return tuple(axis for axis, size in enumerate(self.sizes) if size != 1 and axis not in used)

    def add_reduced_axes(self, sizes: Sequence[int]) -> None:
        self.reduced = tuple(range(len(self.sizes), len(self.sizes) + len(sizes)))
        self.sizes += sizes


@dataclass
class Fusion:
    """`stored` tensors can be read from memory, a view through its source's; `dense` ones are row-major."""

    groups: dict[Lazy, Group] = field(default_factory=dict)
    stored: set[Lazy] = field(default_factory=set)
    dense: set[Lazy] = field(default_factory=set)


def is_scalar(tensor: Lazy) -> bool:
    return isinstance(tensor.primitive, Constant) and tensor.size == 1


def depth_of(tensor: Lazy) -> Shape:
    """The sizes of the axes that a contraction sums over."""
    contraction = tensor.primitive
    assert isinstance(contraction, Contract)
    left, right = tensor.sources
    return right.shape[contraction.batch + 1 : -1] if contraction.mapping else left.shape[-contraction.depth :]


def fuse(order: Sequence[Lazy], outputs: Sequence[Lazy], *, enabled: bool) -> Fusion:
    """`order` lists sources first. With the pass off, every primitive but a view is a kernel."""
    return _Fuser(order, outputs, enabled).fusion


class _Fuser:
    def __init__(self, order: Sequence[Lazy], outputs: Sequence[Lazy], enabled: bool):
        self.fusion = Fusion(stored=set(outputs), dense=set(outputs))
        self._enabled = enabled
        self._reads: dict[Lazy, dict[tuple[Group, Affine], None]] = defaultdict(dict)
        self._index_cost: dict[Lazy, int] = {}
        self._row_sizes: dict[Lazy, list[int]] = {}
        self._epilogue: set[Lazy] = set()
        readers = Counter(source for tensor in order for source in set(tensor.sources))
        for tensor in order:
            self._survey(tensor, readers)
        for tensor in reversed(order):
            if tensor.size and (tensor in self._reads or tensor in self.fusion.stored):
                self._place(tensor)

    def _survey(self, tensor: Lazy, readers: Counter[Lazy]) -> None:
        """Note what is index arithmetic, what is a statistic of rows, and what follows a contraction."""
        match tensor.primitive:
            case Index() | SizeValue() | Constant() if not isinstance(tensor.primitive, Constant) or is_scalar(tensor):
                self._index_cost[tensor] = 1
            case Reduce(_, axes):
                self._row_sizes[tensor] = [tensor.sources[0].shape[axis] for axis in axes]
            case Contract():
                self._epilogue.add(tensor)
            case Map() | View():
                cost = 1 + sum(self._index_cost.get(source, _CHEAP) for source in tensor.sources)
                if cost <= _CHEAP:
                    self._index_cost[tensor] = cost
                for source in tensor.sources:
                    if source in self._row_sizes and same(source.size, tensor.size):
                        self._row_sizes[tensor] = self._row_sizes[source]
                    if source in self._epilogue and readers[source] == 1 and same(source.size, tensor.size):
                        self._epilogue.add(tensor)

    def _place(self, tensor: Lazy) -> None:
        fusion = self.fusion
        reads = list(self._reads.pop(tensor, ()))
        match tensor.primitive:
            case Placeholder() | Constant():
                return
            case Index() | SizeValue() if tensor not in fusion.stored:
                return
            case View(mapping) if tensor not in fusion.dense:
                if tensor in fusion.stored:
                    fusion.stored.add(tensor.sources[0])
                for group, inner in reads:
                    self._reads[tensor.sources[0]][group, affine.compose(mapping, inner)] = None
            case Reshape() | Raw() | Other():
                fusion.dense.update(source.unreshaped for source in tensor.sources)
                fusion.stored.update([tensor], (source.unreshaped for source in tensor.sources))
            case Scatter() | Append():
                fusion.stored.update([tensor], tensor.sources)
            case _:
                shared = len(reads) > 1 and tensor not in self._index_cost and not _widens(tensor)
                shared = shared and not _reduced_in_parts(tensor, [group for group, _ in reads])
                if tensor in fusion.stored or shared or not all(self._may_join(tensor, *read) for read in reads):
                    fusion.stored.add(tensor)
                    fusion.groups[tensor] = Group(tensor, list(tensor.shape))
                    reads = [(fusion.groups[tensor], affine.identity(tensor.shape))]
                for group, mapping in reads:
                    self._join(tensor, group, mapping)

    def _may_join(self, tensor: Lazy, group: Group, mapping: Affine) -> bool:
        if not self._enabled or group.words + _words(tensor) > _MOST_WORDS or len(group.members) >= _MOST_MEMBERS:
            return False
        if tensor in self._index_cost:
            return True
        if tensor.origin.device is not group.root.origin.device:
            return False
        unused = group.unused_axes(mapping)
        unused_sizes = [group.sizes[axis] for axis in unused]
        reordered = affine.permuted_axes(mapping, tensor.shape, group.sizes) is not None
        if isinstance(tensor.primitive, Contract):
            return reordered and not unused and not group.reduced and not group.contracts
        if isinstance(tensor.primitive, Reduce):
            if not reordered or group.contracts or (group.reduced and unused != group.reduced):
                return False
            return not unused or same(unused_sizes, self._row_sizes[tensor])
        if tensor in self._epilogue and group.reduced and not group.contracts:
            return False  # better done once, by the contraction, than in each of a row's loops
        if not group.reduced and tensor in self._row_sizes and same(unused_sizes, self._row_sizes[tensor]):
            return True  # its reduction is about to make these the group's rows
        hoisted = group.reduced if set(group.reduced) <= set(unused) else ()
        visits = math.prod(size for axis, size in enumerate(group.sizes) if axis not in hoisted)
        return visits <= _MOST_REPEATS * tensor.size

    def _join(self, tensor: Lazy, group: Group, mapping: Affine) -> None:
        inner, computed = mapping, tensor.sources
        match tensor.primitive:
            case View(outer):
                inner = affine.compose(outer, mapping)
            case Gather():
                self.fusion.stored.add(tensor.sources[0])
                computed = tensor.sources[1:]
            case Reduce(_, axes):
                group.reduced = group.reduced or group.unused_axes(mapping)
                if not group.reduced:
                    group.add_reduced_axes(self._row_sizes[tensor])
                along = dict(zip(axes, affine.follow(tuple(group.sizes), group.reduced), strict=True))
                inner = tuple(along.get(axis, place) for axis, place in enumerate(mapping))
            case Contract():
                group.contracts = True
                computed = ()
                group.add_reduced_axes(depth_of(tensor))
                inner = mapping[:-1] + affine.follow(tuple(group.sizes), group.reduced)
                self.fusion.stored.update(tensor.sources)
            case Map() | Write() | Index() | SizeValue():
                pass
        group.members[tensor, mapping] = inner
        group.words += _words(tensor)
        for source in computed:
            self._reads[source][group, inner] = None


def _widens(tensor: Lazy) -> bool:
    """Such a cast is repeated by each reader, since its source is the smaller thing to store."""
    return tensor.primitive == Map("cast") and tensor.dtype.itemsize > tensor.sources[0].dtype.itemsize


def _reduced_in_parts(tensor: Lazy, readers: Sequence[Group]) -> bool:
    """Whether reductions share its elements out, as the stages of a long one do, so that none is computed twice."""
    separate = len(set(readers)) == len(readers) and not any(group.contracts for group in readers)
    visits = sum(math.prod(group.sizes) for group in readers)
    return separate and any(group.reduced for group in readers) and visits <= tensor.size


def _words(tensor: Lazy) -> int:
    """How many more words of arguments a kernel takes if it computes this tensor instead of loading it."""

    def load(each: Lazy) -> int:
        read = each.sources[0] if isinstance(each.primitive, View) else each
        return (
            2 if is_scalar(read) or isinstance(read.primitive, SizeValue) else 3 + sum(size != 1 for size in each.shape)
        )

    indexed = 2 * len(tensor.sources) if isinstance(tensor.primitive, Gather | Write) else 0
    return sum(map(load, set(tensor.sources))) + indexed - (0 if isinstance(tensor.primitive, Reduce) else load(tensor))
