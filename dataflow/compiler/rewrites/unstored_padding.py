"""On a GPU, read around a window's padding, since each margin that is filled costs a launch.

A CPU stores it: its inner loops then have no border to test.
"""

from dataclasses import replace

from clflow.dataflow.compiler.rewrites.pack_panels import panels
from clflow.dataflow.compiler.rewrites.rule import Context, rule
from clflow.ops.primitives import affine
from clflow.ops.primitives.affine import Affine
from clflow.ops.primitives.kinds import Composite, Contract, Gather, View
from clflow.ops.primitives.lazy import Lazy, arange
from clflow.ops.primitives.sizes.size import same


@rule(Contract)
def padding_in_tiles(tensor: Lazy, context: Context) -> Lazy | None:
    contraction = tensor.primitive
    left, right = tensor.sources
    if not isinstance(contraction, Contract) or contraction.packed or context.on_cpu(tensor):
        return None
    if not (found := _unpadded(left)) or found[3] != 0:
        return None
    source, mapping, axes, _ = found
    primitive = replace(contraction, packed=True, mapping=mapping, padded=axes)
    return Lazy(primitive, [source, panels(right, contraction.batch, context.family(tensor))], left.dtype, tensor.shape)


@rule(View)
def padding_in_loops(tensor: Lazy, context: Context) -> Lazy | None:
    """For pools and depthwise convolutions."""
    if not (found := _unpadded(tensor)) or context.on_cpu(tensor):
        return None
    source, mapping, axes, fill = found
    places, inside = [], None
    for axis in axes:
        offset, terms = mapping[axis]
        place = arange(tensor.sources[0].shape[axis]).view(tensor.shape, ((0, terms),)) + offset
        within = (place >= 0) & (place < source.shape[axis])
        inside = within if inside is None else inside & within
        places.append(place)
    assert inside is not None
    plain = tuple(affine.ZERO if axis in axes else place for axis, place in enumerate(mapping))
    return inside.where(Lazy(Gather(plain, axes), [source, *places], source.dtype, tensor.shape), fill)


def _unpadded(tensor: Lazy) -> tuple[Lazy, Affine, tuple[int, ...], float] | None:
    """For a view of a padded tensor: what was padded, the view's map into that, the padded axes and their fill."""
    if not isinstance(tensor.primitive, View):
        return None
    padded = tensor.sources[0]
    if not isinstance(padded.primitive, Composite) or padded.primitive.name != "border":
        return None
    source, attributes = padded.sources[1], padded.primitive.attributes
    places = zip(tensor.primitive.mapping, attributes["before"], strict=True)
    axes = tuple(axis for axis, size in enumerate(source.shape) if not same(size, padded.shape[axis]))
    return source, tuple((offset - before, terms) for (offset, terms), before in places), axes, attributes["fill"]
