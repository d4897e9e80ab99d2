"""Turn fused groups into steps: give stored tensors memory and strides, write kernels, and add transfers."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from clflow.dataflow.compiler.codegen.families import family_for, family_name
from clflow.dataflow.compiler.codegen.hand_written import hand_written
from clflow.dataflow.compiler.codegen.task import (
    Access,
    Apply,
    ComputedIndex,
    Expression,
    Product,
    Reduction,
    Scalar,
    Task,
)
from clflow.dataflow.compiler.fuse import Fusion, Group, depth_of, is_scalar
from clflow.dataflow.compiler.layouts import axis_order
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.compiler.steps import Step, Storage
from clflow.dataflow.errors import Problem, WorkflowError
from clflow.devices import Device
from clflow.devices.errors import SMALLER_PARTS
from clflow.ops.errors import OpError
from clflow.ops.primitives import affine
from clflow.ops.primitives.affine import Affine, Coordinate, Shape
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
from clflow.ops.primitives.lazy import FLOAT16, FLOAT32, INT32, Lazy
from clflow.ops.primitives.scope import Origin
from clflow.ops.primitives.shapes import MOST_ELEMENTS
from clflow.ops.primitives.sizes.size import same, simplified, value_of
from clflow.ops.primitives.types import BFLOAT16, DType


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements are in the memory of `base`."""

    base: Lazy
    strides: Shape
    offset: int = 0


@dataclass
class Lowered:
    steps: list[Step] = field(default_factory=list)
    layouts: dict[Lazy, Layout] = field(default_factory=dict)
    homes: dict[Lazy, Storage] = field(default_factory=dict)  # of the tensors that steps compute


def flops(tensor: Lazy) -> int:
    match tensor.primitive:
        case Map(function) if function not in ("cast", "bitcast", "round", "where") and not tensor.is_known:
            return tensor.size
        case Reduce():
            return tensor.sources[0].size
        case Contract():
            return (8 if tensor.dtype == INT32 else 2) * tensor.size * math.prod(depth_of(tensor))
        case Raw():
            return tensor.primitive.flops
    return 0


def lower(order: Sequence[Lazy], outputs: Sequence[Lazy], fusion: Fusion, settings: Settings) -> Lowered:
    lowering = _Lowering(order, outputs, fusion, settings)
    for tensor in order:
        try:
            lowering.add(tensor)
        except OpError as error:
            origin = tensor.origin
            raise WorkflowError([Problem(str(error), origin.file, origin.line, origin.name)]) from None
    return lowering.result


class _Lowering:
    def __init__(self, order: Sequence[Lazy], outputs: Sequence[Lazy], fusion: Fusion, settings: Settings):
        self.result = Lowered()
        self.fusion = fusion
        self._settings = settings
        self._replicas: dict[tuple[Lazy, Device], Storage] = {}
        self._others: dict[Lazy, list[Storage]] = {}
        wholes = [tensor for tensor in order if isinstance(tensor.primitive, Scatter | Append)]
        self._whole = {
            part: tensor for tensor in wholes for part in tensor.sources if isinstance(part.primitive, Write)
        }
        for tensor in wholes:
            if isinstance(tensor.primitive, Append):
                self.result.homes[tensor] = self.storage(tensor.sources[0], tensor.origin.device)
                self.result.layouts[tensor] = Layout(tensor, affine.dense_strides(tensor.shape))
        raws = [tensor for tensor in order if isinstance(tensor.primitive, Raw)]
        self._exact = {*outputs, *raws, *(source.unreshaped for raw in raws for source in raw.sources)}

    def add(self, tensor: Lazy) -> None:
        layouts = self.result.layouts
        if tensor in self.fusion.groups:
            self._add_group(self.fusion.groups[tensor])
        elif isinstance(tensor.primitive, Placeholder | Constant):
            layouts[tensor] = Layout(tensor, affine.dense_strides(tensor.shape))
        elif tensor.size == 0:
            self._allocate(tensor, None)
        elif isinstance(tensor.primitive, View) and (source := layouts.get(tensor.sources[0])):
            strides, offset = affine.addresses(tensor.primitive.mapping, source.strides, tensor.rank)
            layouts[tensor] = Layout(source.base, strides, source.offset + offset)
        elif tensor in self.fusion.stored and tensor.primitive == Reshape():
            layouts[tensor] = Layout(layouts[tensor.unreshaped].base, affine.dense_strides(tensor.shape))
        elif tensor in self.fusion.stored and isinstance(tensor.primitive, Raw):
            self._add_raw(tensor, tensor.primitive)
        elif tensor in self.fusion.stored and isinstance(tensor.primitive, Other):
            self.result.homes[tensor] = self._others[tensor.sources[0]][tensor.primitive.place]
            layouts[tensor] = Layout(tensor, affine.dense_strides(tensor.shape))

    def storage(self, base: Lazy, device: Device) -> Storage:
        """A stored tensor's memory on `device`, which it is copied to if it was computed on another."""
        home = self.result.homes.get(base)
        if home and home.device is device:
            return home
        if (base, device) not in self._replicas:
            _require_addressable(base)
            replica = Storage(home.dtype if home else base.dtype, base.size, device, base.origin)
            if home:
                self.result.steps.append(Step(replica, [home], {base.origin: 0}))
            elif isinstance(base.primitive, Placeholder):
                replica.slot, replica.content_key = base.primitive.slot, base.primitive.identity
            else:
                replica.array = base.array
            self._replicas[base, device] = replica
        return self._replicas[base, device]

    def _allocate(self, tensor: Lazy, order: Sequence[int] | None, *, exact: bool = False) -> None:
        _require_addressable(tensor)
        dtype = tensor.dtype if tensor in self._exact else _passing_dtype(tensor, exact)
        self.result.homes[tensor] = Storage(dtype, tensor.size, tensor.origin.device, tensor.origin)
        self.result.layouts[tensor] = Layout(tensor, affine.dense_strides(tensor.shape, order))

    def _add_raw(self, tensor: Lazy, raw: Raw) -> None:
        device = tensor.origin.device
        _require_precision([tensor], device)
        reads = [self.storage(self.result.layouts[source.unreshaped].base, device) for source in tensor.sources]
        self._allocate(tensor, None)
        target = self.result.homes[tensor]
        others = [Storage(dtype, math.prod(shape), device, tensor.origin) for dtype, shape in raw.others]
        self._others[tensor] = others
        for each in raw.launches:
            kernel = hand_written(each, tensor, [target, *others, *reads], family_name(device, self._settings.family))
            work = {tensor.origin: raw.flops if each is raw.launches[-1] else 0}
            self.result.steps.append(Step(target, reads, work, kernel, others=others))

    def _add_group(self, group: Group) -> None:
        root = group.root
        builder = _Expressions(self, group)
        _require_precision([member for member, _ in group.members], root.origin.device)
        whole = self._whole.get(root, root)
        places = affine.identity(root.shape)
        value = builder.compute(root, places)
        if whole not in self.result.homes:
            free = "choose_layouts" in self._settings.passes and whole not in self.fusion.dense
            order = axis_order(value, root.shape) if free and whole.rank == root.rank else None
            # Sums outgrow float16's range long before the values that they add do.
            sums = bool(group.reduced) and not group.contracts and min(group.reduced) >= root.rank
            self._allocate(whole, order, exact=sums)
        target = builder.indexed(whole, root, places) if root is not whole else builder.access(root, places)

        work = Counter[Origin]({root.origin: 0})
        for member in {member for member, _ in group.members}:
            work[member.origin] += flops(member)
        nodes = dict(sorted(work.items(), key=lambda entry: (-value_of(entry[1]), entry[0].name)))
        task = Task(next(iter(nodes)).name, _simplified(group.sizes), group.reduced, value, target)
        reads = [access for access in task.accesses if access is not target and isinstance(access.memory, Storage)]
        # Ops check their shapes; this keeps a gap in those checks from reaching a device.
        if not all(task.stays_inside(x, x.memory.size) for x in (*reads, target) if isinstance(x.memory, Storage)):
            raise OpError("its inputs' shapes do not fit each other: it would reach outside one of them")
        memories = [each for each in dict.fromkeys(read.memory for read in reads) if isinstance(each, Storage)]
        home = self.result.homes[whole]
        if isinstance(whole.primitive, Append):  # so that it waits for what the run was given
            memories.append(home)
        operands = (task.product.left, task.product.right) if task.product else ()
        # In place is safe where each element is read only at the position that then writes it.
        elsewhere = {
            read.memory
            for read in reads
            if read.indices
            or read in operands
            or not same((read.strides, read.offset), (target.strides, target.offset))
        }
        alike = [each for each in memories if each.dtype == home.dtype and each not in elsewhere and root is whole]
        kernel = family_for(home.device, self._settings.family).kernel(task, alike)
        self.result.steps.append(Step(home, memories, nodes, kernel, alike))


class _Expressions:
    """Builds one group's expression."""

    def __init__(self, lowering: _Lowering, group: Group):
        self._lowering, self._group = lowering, group
        self._device = group.root.origin.device
        self._built: dict[tuple[Lazy, Affine], Expression] = {}

    def read(self, tensor: Lazy, mapping: Affine) -> Expression:
        key = (tensor, () if is_scalar(tensor) or isinstance(tensor.primitive, SizeValue) else mapping)
        if key not in self._built:
            self._built[key] = self._read(tensor, mapping)
        return self._built[key]

    def _read(self, tensor: Lazy, mapping: Affine) -> Expression:
        if (tensor, mapping) in self._group.members or isinstance(tensor.primitive, Index | SizeValue):
            return self.compute(tensor, mapping)
        if isinstance(tensor.primitive, View) and tensor not in self._lowering.fusion.groups:
            return self.read(tensor.sources[0], affine.compose(tensor.primitive.mapping, mapping))
        if tensor.array is not None and is_scalar(tensor):
            return Scalar(tensor.array.flat[0], tensor.dtype)
        return self.access(tensor, mapping)

    def compute(self, tensor: Lazy, mapping: Affine) -> Expression:
        if tensor.primitive == Index():
            return self._place(mapping[0])
        if isinstance(tensor.primitive, SizeValue):
            return Scalar(tensor.primitive.value, tensor.dtype)
        inner = self._group.members[tensor, mapping]
        match tensor.primitive:
            case Map(function):
                return Apply(function, tuple(self.read(source, inner) for source in tensor.sources), tensor.dtype)
            case Gather():
                return self.indexed(tensor.sources[0], tensor, mapping)
            case Reduce(function):
                return Reduction(function, self.read(tensor.sources[0], inner), tensor.dtype)
            case Contract():
                return self._product(tensor, tensor.primitive, mapping, inner)
        return self.read(tensor.sources[0], inner)  # a View or a Write

    def _place(self, coordinate: Coordinate) -> Access:
        strides, offset = affine.addresses((coordinate,), [1], len(self._group.sizes))
        return Access(None, INT32, _simplified(strides), simplified(offset))

    def _product(self, tensor: Lazy, contraction: Contract, mapping: Affine, inner: Affine) -> Product:
        left, right = tensor.sources
        batch = contraction.batch
        places = affine.compose(contraction.mapping, inner) if contraction.mapping else inner
        strides = self._lowering.result.layouts[left].strides
        padded = [
            ComputedIndex(self._place(places[x]), simplified(strides[x]), left.shape[x]) for x in contraction.padded
        ]
        plain = tuple(affine.ZERO if axis in contraction.padded else place for axis, place in enumerate(places))
        lefts = replace(self.access(left, plain), indices=tuple(padded))
        rights = self.access(right, mapping[:batch] + (affine.ZERO,) * (right.rank - batch))
        axes = [tuple(terms[0][0] for _, terms in part if terms) for part in (mapping[:batch], mapping[batch:-1])]
        in_half = tensor.origin.precision == "float16" and self._device.precisions["float16"] == "native"
        return Product(
            left=lefts,
            right=rights,
            batch=axes[0],
            rows=axes[1],
            column=mapping[-1][1][0][0],
            panel=right.shape[-1],
            dtype=tensor.dtype,
            codes=contraction.codes,
            in_half=in_half and all(x.memory and x.memory.dtype == FLOAT16 for x in (lefts, rights)),
        )

    def access(self, tensor: Lazy, mapping: Affine) -> Access:
        layout = self._lowering.result.layouts[tensor]
        strides, offset = affine.addresses(mapping, layout.strides, len(self._group.sizes))
        storage = self._lowering.storage(layout.base, self._device)
        return Access(storage, tensor.dtype, _simplified(strides), simplified(layout.offset + offset))

    def indexed(self, stored: Lazy, user: Lazy, mapping: Affine) -> Access:
        """The access of a Gather or a Write to the tensor `stored`."""
        assert isinstance(user.primitive, Gather | Write)
        strides = self._lowering.result.layouts[stored].strides
        indices = tuple(
            ComputedIndex(self.read(index, mapping), simplified(strides[axis]), stored.shape[axis])
            for axis, index in zip(user.primitive.axes, user.sources[1:], strict=True)
        )
        return replace(self.access(stored, affine.compose(user.primitive.mapping, mapping)), indices=indices)


def _simplified(sizes: Sequence[int]) -> Shape:
    return tuple(map(simplified, sizes))


def _passing_dtype(tensor: Lazy, exact: bool) -> DType:
    """The type in which a tensor passes between kernels."""
    if tensor.dtype not in (BFLOAT16, FLOAT16, FLOAT32):
        return tensor.dtype
    if exact:
        return FLOAT32
    if tensor.origin.precision == "float16":
        return BFLOAT16 if tensor.dtype == BFLOAT16 else FLOAT16
    # On a CPU, converting 16 bits costs more than their size saves.
    return FLOAT32 if tensor.origin.device.type == "cpu" else tensor.dtype


def _require_addressable(tensor: Lazy) -> None:
    if tensor.size > MOST_ELEMENTS:
        message = f"a tensor of {tensor} is over the limit of {MOST_ELEMENTS:,} elements; {SMALLER_PARTS}"
        raise WorkflowError([Problem(message, tensor.origin.file, tensor.origin.line, tensor.origin.name)])


def _require_precision(tensors: Sequence[Lazy], device: Device) -> None:
    doubles = [x.origin for x in tensors if any(each.dtype == np.float64 for each in (x, *x.sources))]
    if doubles and "float64" not in device.precisions:
        message = f"{device} has no float64; use float32, or give this node another device"
        raise WorkflowError([Problem(message, each.file, each.line, each.name) for each in doubles])
