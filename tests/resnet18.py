"""The classify example's network as an ONNX model, for ONNX Runtime to run."""

import numpy as np
from huggingface_hub import hf_hub_download
from onnx import helper
from safetensors.numpy import load_file

from tests.support import model_of


def resnet18():
    weights, nodes = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")), []

    def add(op, *inputs, **attributes):
        nodes.append(helper.make_node(op, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x, name, norm, stride=1):
        x = add("Conv", x, f"{name}.weight", strides=[stride] * 2, pads=[weights[f"{name}.weight"].shape[2] // 2] * 4)
        return add(
            "BatchNormalization", x, *(f"{norm}.{each}" for each in ("weight", "bias", "running_mean", "running_var"))
        )

    x = add("MaxPool", add("Relu", conv("x", "conv1", "bn1", 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in (f"layer{stage}.{place}" for stage in range(1, 5) for place in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        y = conv(add("Relu", conv(x, f"{block}.conv1", f"{block}.bn1", 1 + halves)), f"{block}.conv2", f"{block}.bn2")
        x = add("Relu", add("Add", y, conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x))
    x = add("Gemm", add("Flatten", add("GlobalAveragePool", x)), "fc.weight", "fc.bias", transB=1)
    used = {name: weights[name] for node in nodes for name in node.input if name in weights}
    return model_of(nodes, {"x": np.zeros((1, 3, 224, 224), np.float32)}, [x], used)
