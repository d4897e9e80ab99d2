"""Launch hand-written kernels."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from clflow.dataflow.compiler.codegen.functions import render
from clflow.dataflow.compiler.codegen.templates import filled
from clflow.ops.primitives import scope
from clflow.ops.primitives.kinds import Launch, Other, Raw
from clflow.ops.primitives.lazy import DType, Lazy, full
from clflow.ops.primitives.types import c_type

Form = tuple[DType, Sequence[int]]

_GROUP = 64


def raw(launches: Sequence[Launch], sources: Sequence[Lazy], outputs: Sequence[Form], flops: int = 0) -> list[Lazy]:
    others = tuple((dtype, tuple(shape)) for dtype, shape in outputs[1:])
    first = Lazy(Raw(tuple(launches), others, flops), sources, *outputs[0])
    return [first, *(Lazy(Other(place), [first], *form) for place, form in enumerate(others))]


def own_kernel(
    file: Path, buffers: Sequence[int], items: int, *scalars: int, coarse: bool = False, **text: str
) -> Launch:
    """One of the .cl files. Its arguments are the buffers, `items` and the scalars.

    If it is `coarse`, its work-items are long and few, so on a CPU each is a group that any core can take.
    """
    group = 1 if coarse and scope.tracer().on_cpu() else min(_GROUP, scope.current.get().origin.device._largest_group)
    arguments: tuple[int | np.generic, ...] = (*buffers, *map(np.int32, (items, *scalars)))
    return Launch(filled(file, text), arguments, (max(1, -(-items // group)) * group,), (group,))


def launch_all(
    passes: Mapping[Path, int],
    sources: Sequence[Lazy],
    outputs: Sequence[Form],
    *scalars: int,
    combine: str = "add",
    coarse: bool = False,
) -> list[Lazy]:
    """Run files in order, each on its count of items, and with all the outputs and sources as its buffers.

    In a file, $T is the first source's type, and $combined is `combine` applied to `total` and `value`.
    """
    if 0 in outputs[0][1]:
        return [full(shape, 0, dtype) for dtype, shape in outputs]
    kind, buffers = sources[0].dtype, range(len(outputs) + len(sources))
    text = {"T": c_type(kind), "combined": render(combine, ["total", "value"], kind, kind)}
    launches = [own_kernel(file, buffers, items, *scalars, coarse=coarse, **text) for file, items in passes.items()]
    return raw(launches, sources, outputs, sources[0].size)


def launch(
    file: Path,
    sources: Sequence[Lazy],
    dtype: DType,
    shape: Sequence[int],
    items: int,
    *scalars: int,
    combine: str = "add",
    coarse: bool = False,
) -> Lazy:
    """`launch_all` for one file and one output."""
    return launch_all({file: items}, sources, [(dtype, shape)], *scalars, combine=combine, coarse=coarse)[0]
