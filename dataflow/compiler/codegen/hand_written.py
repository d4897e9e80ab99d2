"""Make kernels of a Raw's launches: fill in their templates, and size their groups for the device."""

from collections.abc import Sequence

import numpy as np

from clflow.dataflow.compiler.codegen.functions import render
from clflow.dataflow.compiler.codegen.outlining import outlined
from clflow.dataflow.compiler.codegen.task import Kernel, Memory
from clflow.dataflow.compiler.codegen.templates import filled, prelude
from clflow.devices.program import KernelSource
from clflow.ops.primitives.kinds import TemplateLaunch, UserLaunch
from clflow.ops.primitives.lazy import Lazy
from clflow.ops.primitives.types import c_type

_GROUP = 64
_CPU_SPAN = 1 << 14  # elements of a work-item


def hand_written(launch: TemplateLaunch | UserLaunch, tensor: Lazy, buffers: Sequence[Memory], family: str) -> Kernel:
    """`buffers` are the outputs of `tensor`, a Raw, and then its sources."""
    title = tensor.origin.name
    if isinstance(launch, UserLaunch):
        given = [buffers[each] if isinstance(each, int) else each for each in launch.arguments]
        return Kernel(KernelSource(launch.text, "", title, launch.entry), given, launch.global_size, launch.local_size)

    text = {}
    if tensor.sources:
        dtype = tensor.sources[0].dtype
        text = {"T": c_type(dtype), "combined": render(launch.combine, ["total", "value"], dtype, dtype)}
    code = filled(launch.file, text | dict(launch.text))

    items, scalars = launch.items, launch.scalars
    if launch.grain == "elements":
        span = _CPU_SPAN if family == "cpu" else 1
        scalars = (span, items, *scalars)
        items = -(-items // span)
    group = min(_GROUP, tensor.origin.device._largest_group)
    if family == "cpu" and launch.grain != "fine":
        group = 1  # which can go to any core
        code = outlined(code)
    source = KernelSource(code, prelude(family), title)
    if launch.buffers is not None:
        buffers = [buffers[place] for place in launch.buffers]
    groups = max(1, -(-items // group))
    return Kernel(source, [*buffers, *map(np.int32, (items, *scalars))], (groups * group,), (group,))
