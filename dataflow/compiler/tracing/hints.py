"""Notice wiring that is allowed, or refused for another reason, but is a well-known slip."""

from collections.abc import Iterable, Sequence

from clflow.ops.declare.ports import Op
from clflow.ops.errors import Code, OpError, describe_shape
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.shapes import broadcast_shapes

_GIVE_A_CHANNEL = "to go pixel by pixel, give the one with two axes a third, by Unsqueeze with axes: [2]"


def _plane_beside_image(given: Iterable[Lazy]) -> tuple[Lazy, Lazy] | None:
    """Height × width, and the same with one more axis, as image ops return."""
    tensors = list(given)
    for image in (tensor for tensor in tensors if tensor.rank == 3):
        for plane in tensors:
            if plane.rank == 2 and 1 not in plane.shape and plane.size and plane.shape == image.shape[:2]:
                return plane, image
    return None


def broadcast_note(given: Iterable[Lazy], results: Iterable[Lazy]) -> str | None:
    """ONNX lines shapes up from the right, so a square plane and its own blur make a cube."""
    pair = _plane_beside_image(given)
    if pair is None or pair[1].shape[2] != 1 or pair[0].shape[0] != pair[0].shape[1]:
        return None
    cube = broadcast_shapes(*(each.shape for each in pair))
    if all(result.shape != cube for result in results):
        return None
    plane, image = (describe_shape(each.shape) for each in pair)
    return f"{plane} and {image} broadcast to {describe_shape(cube)}; {_GIVE_A_CHANNEL}"


def with_cure(op: Op, given: Sequence[Lazy], error: OpError) -> str:
    """An op's error, with the likely cure where its inputs show one."""
    if error.code == Code.NO_BROADCAST and _plane_beside_image(given):
        return f"{error}; {_GIVE_A_CHANNEL}"
    if op.name == "Conv" and given and given[0].rank == 3 and given[0].shape[2] <= 4 and given[0].dtype.kind == "u":
        return f"X is a picture of {given[0]}; image.ToTensor makes a network's input of one"
    return str(error)
