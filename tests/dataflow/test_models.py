"""Whole models against ONNX Runtime."""

import gc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import ValueInfoProto, helper

from clflow.dataflow import RunError, Workflow, WorkflowError
from tests import downloads
from tests.support import (
    arrays,
    assert_same,
    first_plan,
    kernels_built,
    load,
    model_of,
    onnxruntime_outputs,
    workflow_of,
)

RANDOM = np.random.default_rng(0)


def tokens(batch, length):
    mask = np.arange(length) < RANDOM.integers(1, length + 1, (batch, 1))
    ids = RANDOM.integers(0, 30_522, (batch, length))
    return {"input_ids": ids, "attention_mask": mask.astype(np.int64), "token_type_ids": ids % 2}


@pytest.fixture(scope="module")
def minilm():
    return downloads.minilm()


@pytest.mark.slow
@pytest.mark.optimised
def test_minilm_at_several_batch_sizes_and_lengths(minilm, family):
    executable = Workflow.load(minilm).compile(**family)
    for size in [(1, 1), (1, 37), (3, 16)] + [(1, 128), (5, 67), (1, 512)] * (family["_family"] == "cpu"):
        inputs = tokens(*size)
        assert_same(arrays(executable.run(inputs)), onnxruntime_outputs(minilm, inputs), 1e-4)


@pytest.mark.slow
@pytest.mark.optimised
def test_a_new_length_builds_no_kernel(minilm, cpu):
    executable = Workflow.load("hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx").compile(cpu)
    executable.run(tokens(1, 20))
    built = kernels_built(cpu)
    for length in (21, 32, 48, 99, 384):
        executable.run(tokens(1, length))
    assert kernels_built(cpu) == built


def resnet50():
    """The architecture with random weights, and its batch norms not yet folded."""
    nodes, weights = [], {}

    def add(op, *inputs, **attributes):
        names = [each if isinstance(each, str) else f"w{len(nodes)}_{place}" for place, each in enumerate(inputs)]
        weights.update(
            {name: each.astype(np.float32) for name, each in zip(names, inputs, strict=True) if name is not each}
        )
        nodes.append(helper.make_node(op, names, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def conv(x, before, after, size, stride=1):
        taps = RANDOM.standard_normal((after, before, size, size), np.float32) / (size * before**0.5)
        x = add("Conv", x, taps, pads=[size // 2] * 4, strides=[stride] * 2)
        return add(
            "BatchNormalization",
            x,
            *RANDOM.uniform([[0.5], [-0.1], [-0.1], [0.5]], [[1.5], [0.1], [0.1], [1.5]], (4, after)),
        )

    x, width = (
        add(
            "MaxPool", add("Relu", conv("pixel_values", 3, 64, 7, 2)), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
        ),
        64,
    )
    for stage, blocks in enumerate([3, 4, 6, 3]):
        for block in range(blocks):
            narrow, stride = 64 << stage, 2 if stage and not block else 1
            y = add("Relu", conv(add("Relu", conv(x, width, narrow, 1)), narrow, narrow, 3, stride))
            y = conv(y, narrow, 4 * narrow, 1)
            x, width = add("Relu", add("Add", y, x if block else conv(x, width, 4 * narrow, 1, stride))), 4 * narrow
    x = add("Gemm", add("Flatten", add("GlobalAveragePool", x)), RANDOM.standard_normal((1000, 2048)), transB=1)
    return model_of(nodes, {"pixel_values": np.zeros((1, 3, 1, 1), np.float32)}, [x], weights)


@pytest.mark.slow
@pytest.mark.optimised
def test_resnet50_with_external_weights(family):
    Path("models").mkdir()
    onnx.save(resnet50(), "models/net.onnx", save_as_external_data=True, location="net.data")
    executable = Workflow.load("models/net.onnx").compile(**family)
    for shape in [(1, 3, 224, 224), (2, 3, 97, 65)] if family["_family"] == "cpu" else [(1, 3, 65, 64)]:
        inputs = {"pixel_values": RANDOM.standard_normal(shape, np.float32)}
        assert_same(arrays(executable.run(inputs)), onnxruntime_outputs("models/net.onnx", inputs), 1e-4)
    alone = [step.origin.op for step in first_plan(executable).steps if all(x.op != "Conv" for x in step.nodes)]
    after_winograd = 13 if family["_family"] == "cpu" else 0
    assert sum(op in ("BatchNormalization", "Relu", "Add") for op in alone) <= after_winograd


X = {"in put": np.float32([[1, -2, 3]])}


def small_model():
    nodes = [
        helper.make_node("MatMul", ["in put", "w"], ["/layer/product"], "/layer/MatMul"),
        helper.make_node("Relu", ["/layer/product"], ["Out.0"], "act */ <b>"),
    ]
    return model_of(nodes, X, ["Out.0"], {"w": np.ones((3, 500), np.float32)})


def test_a_model_is_a_node_among_others_and_its_tensors_can_be_kept():
    onnx.save(small_model(), "small.onnx")
    executable = load("""
        inputs: {x: {type: tensor}}
        nodes:
          flipped: {op: Neg, with: {X: $x}}
          net: {op: onnx.Model, with: {path: small.onnx}, args: {in put: $flipped}}
          again: {op: onnx.Model, with: {path: small.onnx}, args: [$x]}
          total: {op: Add, with: {A: $net.Out.0, B: $again}}
        outputs: {y: $total}
    """).compile(keep=["net/layer/product", "again//layer/MatMul"])
    outputs = {name: set(array.ravel()) for name, array in arrays(executable.run({"x": X["in put"]})).items()}
    assert outputs == {"y": {2}, "net/layer/product": {-2}, "again//layer/MatMul": {2}}
    assert next(node.flops for node in executable.report() if node.name == "net") == 2 * 3 * 500 + 500


def test_a_misfit_names_the_models_node_and_both_shapes():
    with pytest.raises(WorkflowError, match=r"/layer/MatMul: shapes \[1, 4\] and \[3, 500\]"):
        workflow_of(small_model()).compile().run({"in put": np.ones((1, 4), np.float32)})


def test_unsupported_operators_are_listed_at_once():
    branch = helper.make_graph(
        [helper.make_node("Hidden", [], ["z"], domain="acme")], "", [], [ValueInfoProto(name="z")]
    )
    nodes = [
        helper.make_node("Magic", ["in put"], ["a"], domain="acme"),
        helper.make_node("Magic", ["a"], ["b"], domain="acme"),
        helper.make_node("BiasDropout", ["b"], ["c"], domain="com.microsoft"),
        helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch),
    ]
    with pytest.raises(
        WorkflowError, match=r"Magic is not supported \(and 1 more like it\)\n.*BiasDropout.*\n.*Hidden"
    ):
        workflow_of(model_of(nodes, X, ["y"]))


@pytest.mark.parametrize(
    ("location", "message"),
    [("gone.data", "missing: .*gone.data"), ("../w.data", "outside the model's folder"), ("short.data", "cut short")],
)
def test_bad_external_weights_are_named(location, message):
    model = small_model()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
    model.graph.initializer[0].ClearField("raw_data")
    Path("m.onnx").write_bytes(model.SerializeToString())
    Path("short.data").write_bytes(bytes(400))
    with pytest.raises(WorkflowError, match=message):
        Workflow.load("m.onnx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"", "not an ONNX model"),
        (b"<html>", "not an ONNX model"),
    ],
)
def test_what_is_no_model_is_named(content, message):
    Path("m.onnx").write_bytes(content)
    with pytest.raises(WorkflowError, match=message):
        Workflow.load("m.onnx")


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda x: x.astype(">f4"),
        lambda x: np.repeat(x, 2, 1)[:, ::2],
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
        lambda x: x[:0],
    ],
    ids=["fortran", "big-endian", "strided", "read-only", "empty"],
)
def test_any_form_of_array_gives_the_same_values_and_is_left_alone(form):
    given = form(np.float32([[1, -2, 3], [4, 5, 6]]))
    before = given.tobytes()
    y = workflow_of(small_model()).compile().run({"in put": given})["Out.0"].numpy()
    assert y[:, 0].tolist() == [2, 15][: len(given)] and given.tobytes() == before


def test_another_dtype_is_cast_with_a_note_unless_values_are_lost():
    executable = workflow_of(small_model()).compile()
    with pytest.warns(UserWarning, match="cast from float64 to float32"):
        assert executable.run({"in put": np.ones((1, 3))})["Out.0"].numpy().max() == 3
    with pytest.raises(WorkflowError, match="do not survive"):
        executable.run({"in put": np.full((1, 3), 1e300)})


@pytest.mark.parametrize("shape", [["batch", 3], [-1, 3], None])
def test_free_sizes_in_any_spelling_and_weights_as_constant_nodes(shape):
    model = small_model()
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("in put", onnx.TensorProto.FLOAT, shape))
    model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=model.graph.initializer.pop()))
    model.opset_import[0].version = 7
    assert workflow_of(model).compile().run({"in put": np.ones((5, 3), np.float32)})["Out.0"].shape == (5, 500)


@pytest.mark.slow
@pytest.mark.optimised
def test_a_size_that_a_model_cannot_take_names_its_node():
    with pytest.raises(WorkflowError, match=r"Add\.\d+: shapes \[1, \d+, 7, 7\] and \[1, \d+, 8, 8\]"):
        Workflow.load(downloads.text_detector()).compile().run({"x": np.zeros((1, 3, 100, 100), np.float32)})


def test_a_device_without_double_names_each_node_that_needs_it(cpu, monkeypatch):
    monkeypatch.setattr(type(cpu), "precisions", {"float32": "native"})
    executable = load("""
        inputs: {x: {type: tensor}}
        nodes:
          fine: {op: Neg, with: {X: $x}}
          wide: {op: Cast, with: {input: $fine, to: float64}}
        outputs: {y: $wide}
    """).compile(cpu)
    with pytest.raises(WorkflowError, match=f"^flow.yaml:5: wide: {cpu} has no float64"):
        executable.run({"x": [1.0]})


def test_nodes_may_come_in_any_order():
    model = small_model()
    model.graph.node.reverse()
    assert workflow_of(model).compile().run(X)["Out.0"].numpy().max() == 2


def test_weights_that_are_rewritten_change_no_result_and_crash_nothing():
    table, x = RANDOM.standard_normal((300, 100), np.float32), {"i": np.array([0, 299])}
    model = model_of([helper.make_node("Gather", ["table", "i"], ["y"])], x, ["y"], {"table": table})
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data")
    workflow = Workflow.load("m.onnx")
    executable = workflow.compile()
    executable.run(x)
    Path("m.data").write_bytes(b"")
    np.testing.assert_array_equal(executable.run(x)["y"].numpy(), table[[0, 299]])
    with workflow.compile() as second:  # which shares the device's copy
        np.testing.assert_array_equal(second.run(x)["y"].numpy(), table[[0, 299]])
    executable.close()
    gc.collect()
    with pytest.raises(RunError, match=r"m\.data has changed since the model was loaded"):
        workflow.compile().run(x)
