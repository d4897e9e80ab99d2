"""Every kind of GPU kernel builds with the vendors' compilers, and no tile leaves its registers."""

import numpy as np
import pytest

from tests.gpu import compilers
from tests.gpu.described import Described, constants_of, planned
from tests.ops.cases import Case, Fed, Weights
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
