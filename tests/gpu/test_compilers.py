"""Every kind of GPU kernel builds with the vendors' compilers, and no tile leaves its registers."""

from pathlib import Path

import numpy as np
import pytest

from clflow import ops
from clflow.dataflow.compiler.codegen.hand_written import hand_written
from clflow.dataflow.jobs.preview import preview
from clflow.ops.primitives.kinds import Raw
from clflow.ops.primitives.lazy import Lazy
from tests.gpu import compilers
from tests.gpu.described import Described, constants_of, planned
from tests.gpu.test_products import PADDED
from tests.ops.cases import SMALL, Case, Fed, Weights, floats, ints
from tests.sizes.test_image_ops import NODES, inputs_at, workflow_with
from tests.support import workflow_of

pytestmark = pytest.mark.slow

VENDORS = {"NVIDIA, 128 units": compilers.nvidia, "Radeon RX 6800": compilers.amd, "Iris Xe": compilers.intel}
_CODES = np.zeros((64, 8, 16), np.uint8)
_FOUR_BITS = {"K": 256, "N": 64, "bits": 4, "block_size": 32}
PRODUCTS = [
    Case("Conv", ((8, 3, 224, 224), Weights(64, 3, 7, 7), Weights(64)), {"pads": [3] * 4, "strides": [2, 2]}),
    Case("Conv", ((1, 512, 7, 7), Weights(512, 512, 3, 3), Weights(512)), {"pads": [1] * 4}),
    Case("Conv", ((1, 128, 28, 28), Weights(128, 4, 3, 3)), {"pads": [1] * 4, "group": 32}),
    Case("MatMul", ((4000, 384), Weights(384, 1536))),
    Case("MatMul", ((12, 128, 128), (12, 128, 32))),
    Case("MatMul", ((1, 2048), Weights(2048, 1000))),
    Case("MatMul", ((4000, 384), Weights(384, 384)), dtype="float16"),
    Case("MatMul", ((49, 2048), Weights(2048, 512)), dtype="float16"),
    Case("MatMulInteger", (Fed((4000, 384), 0, 256, "uint8"), np.ones((384, 384), np.int8))),
    Case("com.microsoft.MatMulNBits", ((4000, 256), _CODES, Weights(512)), _FOUR_BITS),
    Case("com.microsoft.MatMulNBits", ((1, 256), _CODES, Weights(512)), _FOUR_BITS),
]
# Maps and reductions of each form and type, and those that read around padding.
GENERATED = [
    *(case for case in SMALL if case.op.startswith(("Add", "Sub", "Pad", "Gather", "Reduce", "Softmax", "Transpose"))),
    *(case for case in PADDED if "Pool" in case.op),
    Case("Erf", ((4, 64),), dtype="float16"),
    Case("Cast", ((9,),), {"to": 17}),
    Case("Pow", ((9,), (9,)), dtype="int64"),
]


def kernels_of(cases, device):
    found = {}
    for case in cases:
        model, inputs = case.build()
        plan, _ = planned(workflow_of(model), inputs, device, "float16" if case.dtype == "float16" else None)
        found |= {step.kernel.source.text: step.kernel for step in plan.once + plan.steps}
    return list(found.values())


@pytest.mark.parametrize("name", VENDORS)
def test_tiles_stay_in_registers(name):
    kernels = [each for each in kernels_of(PRODUCTS, Described(name)) if "PANEL" in constants_of(each)]
    assert {constants_of(each).get("SLICES", 1) > 1 for each in kernels} == {False, True}
    found = zip(kernels, VENDORS[name]([each.source for each in kernels]), strict=True)
    assert [(constants_of(kernel), needs) for kernel, needs in found if needs.stack or needs.simd == 8] == []


# What only large inputs or other settings reach.
RARE = [
    Case("Det", ((60, 60),)),
    Case("NonMaxSuppression", (Fed((1, 900, 4), 0, 1), (1, 1, 900), ints(900), floats(0.3))),
    Case("Attention", ((1, 2, 1, 32), Weights(1, 2, 40, 32), Weights(1, 2, 40, 32)), opset=23),
]
RARE_NODES = ["image.Peaks, with: {image: $gray, min_distance: 50}"]


@pytest.fixture(scope="module")
def hand_written_kernels(tmp_path_factory):
    """One from each file, by its name. They are caught as they are traced, since those of a loop are in no plan yet."""
    found = {}
    create = Lazy.__init__

    def catch(tensor, primitive, *others):
        create(tensor, primitive, *others)
        for launch in primitive.launches if isinstance(primitive, Raw) else ():
            if launch.file.name not in found:
                found[launch.file.name] = hand_written(launch, tensor, [None] * 30, "gpu").source

    device = Described("Iris Xe")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("workflows"))
        patch.setattr(Lazy, "__init__", catch)
        for workflow in map(workflow_with, NODES + RARE_NODES):
            preview(workflow.compile(device)._engine, inputs_at((64, 63), workflow))
        for model, inputs in (case.build() for case in SMALL + RARE):
            preview(workflow_of(model).compile(device)._engine, inputs)
    return found


def test_every_hand_written_kernel_is_among_them(hand_written_kernels):
    files = {path.name: path.read_text("utf-8") for path in Path(ops.__file__).parent.rglob("*.cl")}
    included = {name for name in files if any(f'#include "{name}"' in text for text in files.values())}
    for_cpus = {"histogram.cl", "tile_histograms.cl"}
    assert hand_written_kernels.keys() == {*files.keys() - included - for_cpus, "attention_rows.cl"}


@pytest.mark.parametrize("name", VENDORS)
def test_every_kind_of_kernel_builds(name, hand_written_kernels):
    generated = [each.source for each in kernels_of(GENERATED, Described(name))]
    whole = {"x": np.ones((9, 8, 3), np.int32)}  # which takes float64, in integers
    plan, _ = planned(workflow_with("image.Gray, with: {image: $x}"), whole, Described(name))
    generated += [step.kernel.source for step in plan.steps]
    sources = list(dict.fromkeys([*generated, *hand_written_kernels.values()]))
    assert len(VENDORS[name](sources)) == len(sources)
