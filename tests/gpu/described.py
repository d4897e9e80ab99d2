"""GPUs that are not to hand, by their published figures, and the plans that they would get."""

import math
import re

from clflow.dataflow.compiler.codegen.gpu.tiles import UNIT_LANES
from clflow.dataflow.compiler.plan import make_plan
from clflow.dataflow.compiler.tracing.trace import trace
from clflow.dataflow.compiler.tracing.traced import Given, free_slot
from clflow.devices import Device
from clflow.devices.discovery import select_device
from clflow.ops.primitives.sizes.assumptions import Assumptions, assuming

# Lanes, the largest group, KiB of local memory, a work-item's registers, and whether it has its own memory, and half.
GPUS = {
    "NVIDIA, 128 units": (128 * 128, 1024, 48, 128, True, False),  # GeForce RTX 4090
    "NVIDIA, 28 units": (28 * 128, 1024, 48, 128, True, False),  # GeForce RTX 3060
    "Radeon RX 6800": (60 * 64, 256, 64, 128, True, True),
    "Iris Xe": (96 * 8, 512, 64, 64, False, True),
    "Adreno 740": (6 * 256, 1024, 32, 64, False, True),
}
_ARGUMENTS = ("rows", "n0_size", "depth", "tiles", "strips")


class Described(Device):
    """It can be planned for, and runs nothing."""

    def __init__(self, name):
        vars(self).update(vars(select_device("cpu")))
        self.name = self.full_name = name
        self.type, self._opened = "gpu", None
        self._lanes, self._largest_group, kib, self._registers, self._has_own_memory, self._has_half = GPUS[name]
        self._local_bytes = kib << 10

    @property
    def precisions(self):
        return {"float32": "native", "float16": "native" if self._has_half else "storage"}


def planned(workflow, inputs, device, precision=None):
    """The plan for arrays like these, and a function from one of its sizes to the value that they give it."""
    engine = workflow.compile(device, precision=precision)._engine
    sizes = []
    slots = {name: free_slot(n, each.dtype, each.shape, sizes) for n, (name, each) in enumerate(inputs.items())}
    with assuming(Assumptions(sizes)):
        traced = trace(engine.graph, Given(slots), engine.settings, engine.library, None)
        plan = make_plan(traced.results(), engine.settings, {})
    known = Assumptions(sizes)
    return plan, lambda size: known.value(size.expression) if hasattr(size, "expression") else int(size)


def constants_of(kernel):
    """Those of its template, such as a tile's ROWS."""
    return {name: int(value) for name, value in re.findall(r"\b([A-Z]+) = (\d+)\b", kernel.source.text)}


def argument_of(kernel, name):
    declared = re.search(r"kernel void KERNEL\((.*?)\)", kernel.source.text, re.DOTALL)[1].split(",")
    argument = kernel.arguments[[each.split()[-1] for each in declared].index(name)]
    return getattr(argument, "value", argument)


def ceiling(workflow, inputs, device):
    """The useful FLOPs over those that the device could do in the same time, and the count of launches.

    A launch lasts until its last wave of groups ends. A tile takes as long as a whole one, with whole slabs.
    """
    plan, value = planned(workflow, inputs, device)
    units = device._lanes // UNIT_LANES
    useful = possible = 0
    for step in plan.steps:
        kernel, work = step.kernel, sum(map(value, step.nodes.values()))
        items, sizes = value(kernel.global_size[0]), constants_of(kernel)
        useful += work
        if "SLAB" in sizes:
            rows, columns, depth, tiles, strips = (value(argument_of(kernel, name)) for name in _ARGUMENTS)
            groups = items // kernel.local_size[0]
            slabs = -(-depth // sizes["SLAB"])
            area = sizes["DOWN"] * sizes["ROWS"] * sizes["ACROSS"] * sizes["VECTORS"] * 4
            filled = rows * columns * depth / (tiles * strips * area * slabs * sizes["SLAB"])
            possible += work / filled * math.ceil(groups / units) * units / groups
        else:
            possible += work * math.ceil(items / device._lanes) * device._lanes / items
    return useful / possible, len(plan.steps)
