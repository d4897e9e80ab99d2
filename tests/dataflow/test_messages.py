"""Slips are reported early, at the node that has them, and with the cure. What users expect to work, works."""

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import PIL.Image
import pytest
from onnx import parser

from clflow.app.cli.importing import import_
from clflow.dataflow import RunError, Workflow, WorkflowError, onnx_backend
from clflow.dataflow.jobs.preview import preview
from tests.support import arrays, assert_same, load, onnxruntime_outputs, run_op


def save_model(text, metadata=None, **weights):
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["": 21]> {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in weights.items())
    onnx.helper.set_model_props(model, metadata or {})
    onnx.save(model, "model.onnx")
    return model


AFTER_DATA = """
    inputs: {x: {type: tensor, default: [1.0, 0.0]}, way: {type: text, default: linaer}}
    nodes:
      some: {op: NonZero, with: {X: $x}}
      loop: {op: Loop, with: {M: 9, v_initial: [$some], body: step}}
      net: {op: onnx.Model, with: {path: model.onnx}, args: [$some]}
      each: {op: flow.ForEach, with: {over: $some, body: row}}
      last: {op: %s}
    outputs: {y: $loop.total}
    subflows:
      step:
        inputs: {turn: {type: tensor}, go: {type: tensor}, total: {type: tensor}}
        outputs: {go: $go, total: $total}
      row: {inputs: {r: {type: tensor}}, outputs: {same: $r}}
      named:
        inputs: {r: {type: tensor}, names: {type: path}}
        nodes: {name: {op: table.Lookup, with: {indices: $r, path: $names}}}
        outputs: {name: $name}
"""


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Neg, with: {X: $loop.totl}", 'did you mean "total"'),
        ("Neg, with: {X: $loop.1}", 'has no output "1"'),
        ("Add, with: {A: $some, B: $net.ouput}", 'did you mean "output"'),
        ("Neg, with: {X: $each.sane}", 'did you mean "same"'),
        ("io.WriteImage, with: {image: $loop, path: a.pgn}", 'did you mean ".png"'),
        ("io.WriteVideo, with: {frame: $loop, path: a.mp5}", "not a video format"),
        ("io.WriteTensor, with: {tensor: $loop, path: a.np}", "not a tensor file"),
        ("io.WriteTable, with: {table: $each, path: a.xlsx}", "not a table file"),
        ("table.Lookup, with: {indices: $loop, path: gone.txt}", "gone.txt does not exist"),
        ("image.Resize, with: {image: $loop, scale: 2, method: $way}", 'did you mean "linear"'),
        ("onnx.Model, with: {path: model.onnx}, args: {inptu: $loop}", 'did you mean "input"'),
        ("flow.ForEach, with: {over: $some, body: named}, args: {names: gone.txt}", "gone.txt does not exist"),
        ("Add, with: {A: $x, B: [1, 2, 3]}", "do not broadcast"),
    ],
)
def test_all_that_needs_no_data_is_checked_before_anything_runs(node, message):
    save_model("g (int64[A, B] input) => (int64[A, B] output) { output = Neg(input) }")
    executable = load(AFTER_DATA % node).compile()
    for attempt in (executable.run, lambda: preview(executable._engine, {})):
        with pytest.raises(WorkflowError, match=f"last.*{message}"):
            attempt()
    assert not executable._engine.resources.streams


def test_sound_references_after_data_pass_and_a_wrong_name_to_keep_does_not():
    save_model("g (int64[A, B] input) => (int64[A, B] output) { output = Neg(input) }")
    workflow = load(AFTER_DATA % "Sum, with: {data_0: [$x]}")
    outputs = arrays(workflow.compile(keep=["loop.0", "net.output", "each.same"]).run())
    assert {each.item() for each in outputs.values()} == {0} and len(outputs) == 4
    executable = workflow.compile(keep=["lop"])
    with pytest.raises(WorkflowError, match='did you mean "loop"'):
        executable.run()
    assert not executable._engine.resources.streams


FLAT_FIELD = """
    inputs: {x: {type: tensor}}
    nodes:
      blur: {op: image.GaussianBlur, with: {image: $x}}
      flat: {op: Div, with: {A: $x, B: $blur}}
    outputs: {y: $flat}
"""


def test_a_plane_beside_its_own_blur_is_noted_at_that_node():
    inputs, note = {"x": np.ones((8, 8), np.float32)}, r"flat: \[8, 8\] and \[8, 8, 1\] broadcast to \[8, 8, 8\].*Unsq"
    executable = load(FLAT_FIELD).compile()
    with pytest.warns(UserWarning, match=note):
        preview(executable._engine, inputs)
    with pytest.warns(UserWarning, match=note):
        assert executable.run(inputs)["y"].shape == (8, 8, 8)
    with pytest.raises(WorkflowError, match=r"flat: .* do not broadcast; .*Unsqueeze"):
        executable.run({"x": np.ones((8, 9), np.float32)})
    with warnings.catch_warnings(action="error"):
        executable.run({"x": np.ones((8, 8, 1), np.float32)})


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_a_picture_that_is_wired_to_a_model_is_told_of_to_tensor(dtype):
    save_model("g (float[1, 3, 8, 8] x) => (float[1, 3, 8, 8] y) { y = Neg(x) }")
    workflow = load("inputs: {x: {type: tensor}}\nnodes: {n: {op: onnx.Model, with: {path: model.onnx}, args: [$x]}}")
    with pytest.raises(WorkflowError, match=r"image\.ToTensor"):
        workflow.compile().run({"x": np.zeros((8, 8, 3), dtype)})
    with pytest.raises(WorkflowError, match=r"io\.ReadImage reads it, and image\.ToTensor"):
        Workflow.load("model.onnx").compile().run({"x": "photo.JPG"})
    with pytest.raises(WorkflowError, match=r"image\.ToTensor"):
        run_op("Conv", X=np.zeros((8, 8, 3), np.uint8), W=np.zeros((4, 3, 1, 1), np.float32))


@pytest.mark.parametrize("mean", ["0.485, 0.456, 0.406", '"0.485, 0.456"', "(0.485, 0.456)", "0.485 0.456", "0,485"])
def test_numbers_without_brackets_are_told_of_them(mean):
    with pytest.raises(WorkflowError, match="brackets"):
        run_op("image.ToTensor", image=np.zeros((2, 2, 3), np.uint8), mean=mean)


def test_image_decoder_takes_bytes_and_is_blamed_for_bad_ones():
    PIL.Image.new("RGB", (8, 6), "white").save(stream := io.BytesIO(), "JPEG")
    executable = load("""
        inputs: {file: {type: tensor}}
        nodes:
          decode: {op: ImageDecoder, with: {encoded_stream: $file}}
          gray: {op: image.Gray, with: {image: $decode}}
        outputs: {y: $gray}
    """).compile()
    for given in (stream.getvalue(), bytearray(stream.getvalue()), stream.getbuffer()):
        np.testing.assert_array_equal(executable.run({"file": given})["y"], np.full((6, 8, 1), 255))
    with pytest.warns(UserWarning, match="decode: "), pytest.raises((RunError, WorkflowError), match="decode: these"):
        executable.run({"file": stream.getvalue()[:99]})


def test_bytes_for_text_must_be_text():
    executable = load("inputs: {x: {type: tensor, dtype: string}}\noutputs: {y: $x}").compile()
    assert executable.run({"x": "é".encode()})["y"].numpy().item() == "é"
    for given in (b"\xff", np.array([b"\xff"])):
        with pytest.raises(WorkflowError, match="not UTF-8"):
            executable.run({"x": given})


def test_an_item_is_named_after_the_data_and_not_after_what_helps():
    np.save("gain.npy", np.float32(2)), np.save("scan.npy", np.float32([1]))
    PIL.Image.new("L", (2, 2)).save("flat.png"), PIL.Image.new("L", (2, 2)).save("photo.png")

    def name(kind, *readers, **inputs):
        nodes = ", ".join(f"n{n}: {{op: io.Read{op}, with: {{path: {path}}}}}" for n, (op, path) in enumerate(readers))
        (result,) = load(f"inputs: {{x: {{type: {kind}}}}}\nnodes: {{{nodes}}}").compile().stream(inputs)
        return result.name

    assert name("tensor", ("Tensor", "gain.npy"), x=[1]) == "flow.yaml"
    assert name("path", ("Tensor", "gain.npy"), ("Tensor", "$x"), x="scan.npy") == "scan.npy"
    assert name("path", ("Image", "flat.png"), ("Image", "$x"), x="photo.png") == "photo.png"
    assert name("path", ("Tensor", "$x"), ("Image", "photo.png"), x="gain.npy") == "photo.png"
    assert name("int", ("Tensor", "scan.npy"), x=1) == "scan.npy"


DEFAULTED = """g (float[2] x, float[N] gain, int64 turns) => (float[2] y) {
    y = Loop(turns, , x) <body = step (int64 i, bool go, float[2] v) => (bool on, float[2] w) {
        on = Identity(go)
        w = Mul(v, gain)
    }>
}"""


@pytest.mark.parametrize("more", [{}, {"gain": np.float32([3, 4])}, {"turns": np.array(2)}])
def test_an_input_with_an_initializer_may_be_given(more):
    model, inputs = save_model(DEFAULTED, gain=np.float32([2]), turns=np.array(6)), {"x": np.float32([1, 2])} | more
    expected = onnxruntime_outputs(model, inputs)
    assert Workflow.load("model.onnx").inputs == ("x",)
    assert_same(arrays(Workflow.load("model.onnx").compile().run(inputs)), expected)
    np.testing.assert_array_equal(onnx_backend.run_model(model, inputs)[0], expected["y"])
    args = ", ".join(f"{name}: ${name}" for name in inputs)
    workflow = load(f"""
        inputs: {{{", ".join(f"{name}: {{type: tensor}}" for name in inputs)}}}
        nodes: {{n: {{op: onnx.Model, with: {{path: model.onnx}}, args: {{{args}}}}}}}
        outputs: {{y: $n}}
    """)
    assert_same(arrays(workflow.compile().run(inputs)), expected)


def test_an_import_has_the_initializers_as_weights():
    model, inputs = save_model(DEFAULTED, gain=np.float32([2]), turns=np.array(6)), {"x": np.float32([1, 2])}
    import_("model.onnx", Path("model.yaml"), force=False)
    assert_same(arrays(Workflow.load("model.yaml").compile().run(inputs)), onnxruntime_outputs(model, inputs))


def _export(classes, further, *, with_nms=False):
    """A YOLO output with one box, and the `further` numbers of another task for each."""
    scores = np.zeros((further.shape[0], classes))
    scores[7, 0] = 0.9
    if with_nms:
        scores[7, 1] = 3
    rows = np.hstack([np.full((len(scores), 4), 9), scores, further]).astype(np.float32)
    return rows[None] if with_nms else rows.T[None]


RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("tensor", "message"),
    [
        (_export(80, RANDOM.normal(0, 0.6, (210, 32))), "probably a segmentation model"),
        (_export(1, RANDOM.normal(0, 2, (210, 32))), "probably a segmentation model"),
        (_export(1, RANDOM.uniform(0, 640, (210, 51))), "probably a pose model"),
        (_export(3, RANDOM.uniform(0, 640, (210, 8))), "probably a pose model"),
        (_export(15, RANDOM.uniform(-0.78, 2.35, (210, 1))), "probably an oriented-box"),
        (_export(2, RANDOM.normal(0, 0.6, (300, 32)), with_nms=True), "probably a segmentation model"),
        (_export(2, RANDOM.uniform(0, 640, (300, 51)), with_nms=True), "probably a pose model"),
        (_export(2, np.zeros((300, 1)), with_nms=True), "probably of an oriented-box"),
        (RANDOM.normal(-5, 3, (1, 84, 210)).astype(np.float32), "may lack a Sigmoid"),
    ],
)
def test_another_tasks_output_is_not_taken_for_boxes(tensor, message):
    with pytest.raises((RunError, WorkflowError), match=message):
        run_op("vision.DecodeBoxes", tensor=tensor)


def test_a_models_metadata_names_its_task():
    workflow = load("""
        inputs: {x: {type: tensor}}
        nodes:
          net: {op: onnx.Model, with: {path: model.onnx}, args: [$x]}
          boxes: {op: vision.DecodeBoxes, with: {tensor: $net}}
        outputs: {score: $boxes.score}
    """)
    text, inputs = "g (float[1, A, B] x) => (float[1, A, B] y) { y = Abs(x) }", {"x": _export(2, np.zeros((99, 1)))}
    save_model(text, {"task": "classify"})
    with pytest.raises(WorkflowError, match="metadata says that it is a classifier"):
        workflow.compile().run(inputs)
    save_model(text, {"task": "detect"})
    assert workflow.compile().run(inputs)["score"].numpy().tolist() == pytest.approx([0.9])
