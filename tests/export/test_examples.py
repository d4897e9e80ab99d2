"""The examples and other people's models, exported, against our own results and the originals'."""

from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage

from clflow.dataflow import Workflow
from clflow.dataflow.loading import examples
from tests import downloads
from tests.dataflow.test_models import tokens
from tests.dataflow.test_real_models import page
from tests.export.exporting import Exported, assert_alike, flat
from tests.support import arrays, load, onnxruntime_outputs
from tests.workflows import test_detect_tasks as yolo
from tests.workflows.test_examples import SAMPLES

pytestmark = pytest.mark.slow


def photos(*sizes):
    for width, height in sizes:
        photo = cv2.resize(skimage.data.chelsea(), (width, height), interpolation=cv2.INTER_AREA)
        cv2.imwrite("photo.png", photo[..., ::-1])
        yield photo


def test_edges(cpu):
    workflow = Workflow.load("edges")
    exported, executable = Exported(workflow, {"sigma": 1.2}), workflow.compile(cpu, keep=["marked"])
    assert (exported.inputs, exported.outputs, exported.limits) == (["read"], ["mask", "save"], [])
    for photo in photos((451, 300), (90, 333), (5, 3)):
        found, ours = exported.run({"read": photo}), arrays(executable.run({"photo": "photo.png", "sigma": 1.2}))
        differs = found["mask"] != ours["mask"]
        assert differs.sum() <= 2  # slopes within rounding of the threshold
        assert not ((found["save"] != ours["marked"]) & ~differs).any()


def test_classify(cpu):
    workflow = Workflow.load("classify")
    exported, executable = Exported(workflow), workflow.compile(cpu, keep=["rows"])
    assert exported.operators.count("Conv") == 20 and not exported.limits
    for photo in photos((451, 300), (700, 900), (150, 100)):
        ours = arrays(executable.run({"photo": "photo.png"}))
        found = exported.run({"read": photo})
        assert_alike(found, flat({"classes": ours["classes"], "save": ours["rows"]}), 1e-3)
        assert "cat" in " ".join(found["save.name"])


@pytest.mark.parametrize("task", ["detect", "segment", "pose", "obb"])
def test_detect(task, cpu):
    further = {"detect": 0, "segment": 32, "pose": 6, "obb": 1}[task]
    prototypes = np.random.default_rng(1).normal(size=(32, 40, 40)).astype("f") if task == "segment" else None
    numbers = np.random.default_rng(2).random((4, further))
    yolo.exported(numbers, {"task": task, "kpt_shape": "[2, 3]"}, prototypes=prototypes)
    text = examples()["detect"].read_text().replace("io.ReadVideo", "io.ReadImage").removeprefix("version: 1\n")
    executable = load(text[: text.index("  report:")] + "outputs: {report: $boxes}").compile(cpu)
    for score in (0.25, 0.85, 0.95):
        given = {"model": "model.onnx", "size": 160, "score": score}
        exported = Exported(Workflow.load("detect"), given, ends=["report"])
        for photo in photos((480, 300), (160, 160), (90, 333)):
            ours = flat(arrays(executable.run(given | {"video": "photo.png"})))
            found = exported.run({"read": photo})
            assert found.keys() == ours.keys() - {"report.mask"}
            assert_alike(found, {name: ours[name] for name in found})


def test_embed_after_its_tokenizer(cpu):
    workflow = Workflow.load("embed")
    exported, executable = (
        Exported(workflow, starts=["tokens"]),
        workflow.compile(cpu, keep=["tokens.input_ids", "tokens.attention_mask", "tokens.token_type_ids"]),
    )
    for lines in (["one"], ["a short line", "and a second one, which is a good deal longer", "three"]):
        Path("lines.txt").write_text("\n".join(lines))
        ours = arrays(executable.run({"text": "lines.txt"}))
        assert_alike(exported.run(ours), {"vectors": ours["vectors"], "save": ours["vectors"]}, 1e-4)


def test_state_is_an_input_and_an_output(cpu):
    workflow = load(f"""
        nodes:
          read: {{op: io.ReadVideo, with: {{path: {SAMPLES / "belt.mp4"}, stop: 4}}}}
          scene: {{op: vision.Background, with: {{image: $read, rate: 0.3}}}}
          floats: {{op: Cast, with: {{input: $read, to: float32}}}}
          before: {{op: flow.Previous, with: {{value: $floats}}}}
          change: {{op: Sub, with: {{A: $floats, B: $before}}}}
          earlier: {{op: flow.Previous, with: {{value: $total, initial: 0}}}}
          total: {{op: Add, with: {{A: $earlier, B: $change}}}}
        outputs: {{frame: $read, background: $scene.background, total: $total}}
    """)
    exported = Exported(workflow)
    state = {name: np.ones((1, 1, 3), "f") for name in ("scene", "before", "earlier")}
    assert set(exported.inputs) == {"read", "first", *state}
    for place, result in enumerate(workflow.compile(cpu).stream({})):
        ours = arrays(result.outputs)
        found = exported.run(state | {"read": ours["frame"], "first": np.array(place == 0)})
        state = {name: found.pop(f"{name}.next") for name in state}
        assert_alike(found, ours)
    assert place == 3 and ours["total"].any()


def check(path, each_runs_inputs, sample=None):
    exported = Exported(Workflow.load(path), sample)
    for inputs in each_runs_inputs:
        assert_alike(exported.run(inputs), onnxruntime_outputs(path, inputs), 1e-4)
    return exported


def test_a_text_detector():
    check(downloads.text_detector(), [{"x": page(*size)} for size in [(96, 192), (352, 64)]])


def test_a_text_recogniser():
    check(downloads.text_recogniser(), [{"x": page(48, 320)}, {"x": np.concatenate([page(48, 417)] * 3)}])


def test_a_quantised_model_keeps_its_integers():
    exported = check(downloads.minilm("model_quantized"), [tokens(1, 9), tokens(3, 40)])
    assert exported.operators.count("MatMulInteger") > 30


def test_a_model_with_branches():
    def sound(rate, batch):
        noise = np.random.default_rng(0).normal(0, 0.1, (batch, 576 * rate // 16_000)).astype("f")
        return {"input": noise, "sr": np.array(rate), "state": np.zeros((2, batch, 128), "f")}

    check(downloads.voice_detector(), [sound(16_000, 1), sound(16_000, 3)], sound(16_000, 1))


def test_a_model_whose_sizes_depend_on_the_data():
    def phonemes(count):
        ids = np.random.default_rng(count).integers(14, 60, (1, count))
        return {"input": ids, "input_lengths": np.array([count]), "scales": np.float32([0, 1, 0])}

    check(downloads.voice(), [phonemes(9), phonemes(31)], phonemes(20))
