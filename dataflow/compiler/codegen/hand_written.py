"""Make kernels of a Raw's launches: fill in their templates, and size their groups for the device."""

from collections.abc import Sequence

from clflow.dataflow.compiler.codegen.functions import render
from clflow.dataflow.compiler.codegen.outlining import outlined
from clflow.dataflow.compiler.codegen.task import Kernel, Memory, scalar_argument
from clflow.dataflow.compiler.codegen.templates import filled, prelude
from clflow.devices.program import KernelSource
from clflow.ops.primitives.kinds import TemplateLaunch, UserLaunch
from clflow.ops.primitives.lazy import INT32, Lazy
from clflow.ops.primitives.sizes.size import greater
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
    source = KernelSource(code, prelude(family), title)
    if family == "cpu":
        source = outlined(source, short=launch.grain == "fine")
        group = group if launch.grain == "fine" else 1  # one long work-item can go to any core
    if launch.buffers is not None:
        buffers = [buffers[place] for place in launch.buffers]
    groups = greater(1, -(-items // group))
    numbers = [scalar_argument(each, INT32) for each in (items, *scalars)]
    return Kernel(source, [*buffers, *numbers], (groups * group,), (group,))
