"""Launch hand-written kernels."""

from collections.abc import Sequence

from clflow.ops.primitives.kinds import Other, Raw, TemplateLaunch, UserLaunch
from clflow.ops.primitives.lazy import DType, Lazy, full

Form = tuple[DType, Sequence[int]]


def raw(
    launches: Sequence[TemplateLaunch | UserLaunch], sources: Sequence[Lazy], outputs: Sequence[Form], flops: int = 0
) -> list[Lazy]:
    others = tuple((dtype, tuple(shape)) for dtype, shape in outputs[1:])
    first = Lazy(Raw(tuple(launches), others, flops), sources, *outputs[0])
    return [first, *(Lazy(Other(place), [first], *form) for place, form in enumerate(others))]


def launch_all(launches: Sequence[TemplateLaunch], sources: Sequence[Lazy], outputs: Sequence[Form]) -> list[Lazy]:
    """`raw`, for kernels that work on each element of the first source. None runs if the first output is empty."""
    if 0 in outputs[0][1]:
        return [full(shape, 0, dtype) for dtype, shape in outputs]
    return raw(launches, sources, outputs, sources[0].size)


def launch(kernel: TemplateLaunch, sources: Sequence[Lazy], dtype: DType, shape: Sequence[int]) -> Lazy:
    """`launch_all` for one kernel and one output."""
    return launch_all([kernel], sources, [(dtype, shape)])[0]
