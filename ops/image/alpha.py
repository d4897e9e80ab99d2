"""Weigh colour by alpha while pixels are mixed, so that what is transparent does not tint its neighbours."""

from clflow.ops.image.pixels import floats, saturate, white
from clflow.ops.primitives.indexing import concatenate
from clflow.ops.primitives.lazy import DType, Lazy, arange


def has_alpha(image: Lazy) -> bool:
    """Gray and alpha, or RGBA."""
    return image.shape[2] % 2 == 0


def colours_of(image: Lazy) -> Lazy:
    return image.slice(2, 0, -1) if has_alpha(image) else image


def keeping_alpha(image: Lazy, changed: Lazy) -> Lazy:
    """The colours of `changed`, with the image's alpha if it has one."""
    if not has_alpha(image):
        return changed
    alpha = image.slice(2, -1)
    if changed.dtype != image.dtype:
        alpha = saturate(floats(alpha) * (white(changed.dtype) / white(image.dtype)), changed.dtype)
    return concatenate([colours_of(changed), alpha], 2)


def premultiplied(image: Lazy) -> Lazy:
    """As floats in the image's own units."""
    return weighed(floats(image), image.dtype)


def weighed(values: Lazy, dtype: DType) -> Lazy:
    """The same for floats in the units of `dtype`."""
    return _is_alpha(values).where(values, values * (values.slice(-1, -1) / white(dtype)))


def straightened(values: Lazy, units: DType, dtype: DType) -> Lazy:
    """Undo `premultiplied` for an image of the dtype `units`, giving `dtype`. With no alpha left, colour is 0."""
    alpha = values.slice(-1, -1)
    shown = alpha > 0
    if dtype.kind != "f":  # as in Pillow, it is the alpha that is stored that counts
        shown = alpha > 0.5
        alpha = alpha.minimum(white(dtype))
    colour = shown.where(values * (white(units) / alpha), 0)
    return saturate(_is_alpha(values).where(values, colour), dtype)


def _is_alpha(values: Lazy) -> Lazy:
    return arange(values.shape[-1]).equal(values.shape[-1] - 1)
