"""A decoder's keys and values between tokens. They stay in one place with room to grow, and each token adds its own."""

from collections.abc import Sequence

from clflow.ops.errors import OpError, describe_shape
from clflow.ops.primitives import affine
from clflow.ops.primitives.graph import ancestry
from clflow.ops.primitives.kinds import Append, Scatter, Write
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.sizes.size import same


class Cache:
    """Where a model's past tensors are. Their last axis but one counts the tokens; those alike share a buffer."""

    def __init__(self, firsts: Sequence[Lazy], room: int):
        groups: list[list[Lazy]] = []
        self._places = []  # each tensor's buffer, and its layer there
        for tensor in firsts:
            alike = (
                number for number, (x, *_) in enumerate(groups) if (x.dtype, x.shape) == (tensor.dtype, tensor.shape)
            )
            number = next(alike, len(groups))
            if number == len(groups):
                groups.append([])
            self._places.append((number, len(groups[number])))
            groups[number].append(tensor)
        # The rest of a buffer is left unwritten, since nothing reads past the tokens so far.
        self.buffers = [
            Lazy(
                Scatter(),
                [_in_layer(_write(tensor, 0), layer) for layer, tensor in enumerate(group)],
                group[0].dtype,
                (len(group), *group[0].resized(group[0].rank - 2, room)),
            )
            for group in groups
        ]

    def pasts(self, buffers: Sequence[Lazy], length: int) -> list[Lazy]:
        """`buffers` stand for its own, in a loop's state."""
        assert [each.shape for each in buffers] == [each.shape for each in self.buffers]  # as a loop's trace must know
        return [_filled(buffers[number], layer, length) for number, layer in self._places]

    def grown(
        self, buffers: Sequence[Lazy], pasts: Sequence[Lazy], presents: Sequence[Lazy], result: Lazy
    ) -> tuple[list[Lazy], Lazy]:
        """The buffers with one more token, and `result` computed from them.

        Where the model joins its past to what is new, the new part is written behind the past, which is not copied.
        """
        layers = {present: (past, *place) for present, past, place in zip(presents, pasts, self._places, strict=True)}
        if len(layers) < len(presents):
            raise OpError("the model gives one tensor for several parts of its cache")
        appends: list[list[Lazy]] = [[] for _ in buffers]
        new: dict[Lazy, Lazy] = {}
        for old in ancestry([result, *presents]):
            new[old] = tensor = old.with_sources(new)
            if old in layers:
                past, number, layer = layers[old]
                length = past.shape[-2]
                if tensor.shape != past.resized(past.rank - 2, length + 1) or tensor.dtype != past.dtype:
                    shapes = f"{describe_shape(past.shape)} to {describe_shape(tensor.shape)}"
                    raise OpError(f"the model's cache must grow by a token, and goes from {shapes}")
                joins = _joins(past, tensor)
                writes = tensor.sources[1:] if joins else [_write(tensor.slice(-2, length), length)]
                appends[number].append(_appended(buffers[number], [_in_layer(each, layer) for each in writes]))
                if joins:
                    new[old] = _filled(appends[number][-1], layer, length + 1)
        return list(map(_appended, buffers, appends)), new[result]


def _joins(past: Lazy, present: Lazy) -> bool:
    if present.primitive != Scatter():
        return False
    first = present.sources[0]
    assert isinstance(first.primitive, Write)
    is_at_start = not first.primitive.axes and same(first.primitive.mapping, affine.identity(past.shape))
    return first.sources[0] is past and is_at_start


def _write(tensor: Lazy, start: int) -> Lazy:
    mapping = list(affine.identity(tensor.shape))
    mapping[-2] = (start, mapping[-2][1])
    return Lazy(Write(tuple(mapping), ()), [tensor], tensor.dtype, tensor.shape)


def _in_layer(write: Lazy, layer: int) -> Lazy:
    assert isinstance(write.primitive, Write)
    moved = Write(((layer, ()), *write.primitive.mapping), tuple(axis + 1 for axis in write.primitive.axes))
    result = Lazy(moved, write.sources, write.dtype, write.shape)
    result.origin = write.origin
    return result


def _appended(buffer: Lazy, parts: Sequence[Lazy]) -> Lazy:
    return Lazy(Append(), [buffer, *parts], buffer.dtype, buffer.shape)


def _filled(buffer: Lazy, layer: int, length: int) -> Lazy:
    shape = buffer.resized(buffer.rank - 2, length)[1:]
    return buffer.view(shape, ((layer, ()), *affine.identity(shape)))
