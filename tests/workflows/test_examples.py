"""Each bundled example, against what a user would write without clflow."""

import re
import shutil
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import skimage
import tokenizers
from huggingface_hub import hf_hub_download
from onnx import helper, parser
from scipy import ndimage

from clflow.dataflow import Workflow, WorkflowError
from clflow.dataflow.loading import examples, read_graph
from clflow.dataflow.workflow.yaml_text import parse
from clflow.ops.io.audio_reading import read_audio
from tests import downloads
from tests.app.test_commands import command
from tests.benchmarks import plain_text
from tests.resnet18 import resnet18
from tests.speech import SENTENCES, speak
from tests.support import PHOTOS, files_in, model_of, onnxruntime_outputs, rows_of
from tests.videos import frames_of

pytestmark = [pytest.mark.slow, pytest.mark.optimised]

SAMPLES = examples()["edges"].parent / "data"
PARTS = cv2.imread(str(SAMPLES / "parts.png"), cv2.IMREAD_COLOR_RGB)


def run(name, options=None, **inputs):
    results = list(Workflow.load(name).compile(**options or {}).stream(inputs))
    assert [result.error for result in results] == [None] * len(results)
    return results


@pytest.mark.parametrize("name", examples())
def test_it_is_laid_out_and_runs_with_no_arguments_unless_it_needs_a_model_or_data(name):
    path = examples()[name]
    graph, layout = read_graph(path), parse(path.read_bytes(), name)["layout"]
    frames = [layout.pop(key)["nodes"] for key in list(layout) if key.startswith("frame ")]
    assert all(set(frame) <= layout.keys() for frame in frames)
    assert layout.keys() - graph.inputs.keys() == {node.name for node in graph.nodes}
    assert len(set(map(tuple, layout.values()))) == len(layout)
    needs_model = name in ("detect", "generate", "read-text", "transcribe", "upscale")
    ended = command("run-workflow", name, status=2 * needs_model)
    assert ("needs a value" if needs_model else "Wrote out/") in ended.stderr


def test_inspect_parts_finds_the_coins(family):
    (result,) = run("inspect-parts", family, photo=PHOTOS / "coins.png")
    areas = [float(row["area"]) for row in rows_of("out/parts.csv")]
    assert (len(areas), min(areas), max(areas), result.rejections) == (24, 695, 3123, [])
    smooth = np.rint(cv2.GaussianBlur(np.float32(skimage.data.coins()), (7, 7), 1)).astype(np.uint8)
    level = cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, np.ones((81, 81), np.uint8))
    solid = ndimage.binary_fill_holes(cv2.threshold(level, 0, 1, cv2.THRESH_OTSU)[1]).astype(np.uint8)
    clean = cv2.morphologyEx(solid, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5)))
    assert areas == [x.area for x in skimage.measure.regionprops(skimage.measure.label(clean)) if x.area >= 200]


def test_inspect_parts_rejects_the_nuts_and_still_writes():
    ended = command("run-workflow", "inspect-parts", "roundness=0.87", status=3)
    assert "parts.png rejected: verdict: a part is not round enough" in ended.stderr
    assert [row["passed"] for row in rows_of("out/parts.csv")] == ["false"] * 15
    red = (cv2.imread("out/parts-parts.png", cv2.IMREAD_COLOR_RGB) == (255, 50, 40)).all(2)
    assert ndimage.label(ndimage.binary_fill_holes(red))[1] == 5


def test_classify_knows_a_cat_and_takes_any_classifier():
    Path("in").mkdir()
    for name in ("chelsea.png", "coffee.png", "coins.png"):
        shutil.copy(PHOTOS / name, "in")
    results = run("classify", {"keep": ["tensor", "network"]}, photo="in")
    rows = rows_of("out/classes.csv")
    assert len(rows) == 15 and "cat" in rows[0]["name"] and rows[5]["name"] == "espresso"
    onnx.save(resnet18(), "model.onnx")
    (logits,) = onnxruntime_outputs("model.onnx", {"x": results[0].outputs["tensor"].numpy()}).values()
    np.testing.assert_allclose(results[0].outputs["network"].numpy(), logits, atol=1e-4)

    text = examples()["classify"].read_text()
    Path("own.yaml").write_text(
        re.sub(r"  network: \{.*", "  network: " + re.search(r"\{op: onnx.Model.*", text)[0], text)
    )
    run("own.yaml", photo="in")
    assert [row["name"] for row in rows_of("out/classes.csv")] == [row["name"] for row in rows]


def test_embed_equals_the_tokenizer_and_onnxruntime():
    lines = [*(SAMPLES / "lines.txt").read_text().splitlines(), "naïve 写真 🙂", "word " * 300, "a"]
    Path("lines.txt").write_text("\n".join(lines), "utf-8")
    run("embed", text="lines.txt", batch=3)
    tokenizer = tokenizers.Tokenizer.from_file(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")).compile()
    rows = tokenizer.encode_batch(lines)
    names = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {name: np.array([getattr(row, part) for row in rows]) for name, part in names.items()}
    (states,) = onnxruntime_outputs(downloads.minilm(), inputs).values()
    means = (states * inputs["attention_mask"][..., None]).sum(1) / inputs["attention_mask"].sum(1, keepdims=True)
    np.testing.assert_allclose(np.load("out/embeddings.npy"), means / np.linalg.norm(means, axis=1)[:, None], atol=1e-5)


def test_read_text_reads_the_page_and_passes_a_blank_one():
    Path("in").mkdir()
    shutil.copy(PHOTOS / "page.png", "in")
    cv2.imwrite("in/white.png", np.full((191, 384), 255, np.uint8))
    run("read-text", photo="in", detector=downloads.text_detector(), recogniser=downloads.text_recogniser())
    rows = rows_of("out/text.csv")
    assert [row["text"] for row in rows[:3]] == [
        "Region-based segmentation",
        "Let us first determine markers of the coins and the",
        "background. These markers are pixels that we can label",
    ]
    assert {row["item"] for row in rows} == {"page.png"} and Path("out/white-text.png").exists()


def test_detect_follows_the_washer_on_the_source_frames():
    """The model gives each 8 × 8 cell a box of 32, scored by how orange its neighbourhood is."""
    model = parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
        orange (float[1, 3, 320, 320] x) => (float[1, 5, 1600] y) {
            colour = Conv(x, taps, bias)
            marked = Clip(colour, zero, one)
            cells = AveragePool<kernel_shape = [32, 32], strides = [8, 8], pads = [12, 12, 12, 12]>(marked)
            scores = Reshape(cells, shape)
            y = Concat<axis = 1>(boxes, scores)
        }""")
    down, across = np.indices((40, 40)).reshape(2, -1) * 8 + 4
    constants = {
        "taps": np.float32([20, -20, 0]).reshape(1, 3, 1, 1),
        "bias": np.float32([-6]),
        "shape": np.array([1, 1, -1]),
    }
    constants |= {
        "zero": np.float32(0),
        "one": np.float32(1),
        "boxes": np.float32([[across, down, *np.full((2, 1600), 32)]]),
    }
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items())
    onnx.save(model, "yolo.onnx")
    run("detect", model="yolo.onnx", size=320, score=0.25)
    best = {row["item"]: row for row in reversed(rows_of("out/boxes.csv"))}
    for step in range(50):
        left, top, width, height = (float(best[f"belt.mp4#{step + 1}"][x]) for x in ("left", "top", "width", "height"))
        assert (left + width / 2, top + height / 2, width) == pytest.approx((40 + 8 * step, 100, 48), abs=7)
    drawn, source = (list(frames_of(each).values()) for each in ("out/belt-boxes.mp4", SAMPLES / "belt.mp4"))
    assert len(drawn) == 50 and np.abs(drawn[-1].astype(int) - source[-1])[int(top), int(left) + 9].max() > 60
    run("detect", model="yolo.onnx", size=320, score=1)
    assert rows_of("out/boxes.csv") == [] and len(frames_of("out/belt-boxes.mp4")) == 50


def test_upscale_equals_the_untiled_run():
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("Conv", ["x", "first"], ["a"], pads=[2] * 4),
        helper.make_node("Relu", ["a"], ["b"]),
        helper.make_node("Conv", ["b", "second"], ["c"], pads=[1] * 4),
        helper.make_node("DepthToSpace", ["c"], ["y"], blocksize=2),
    ]
    weights = {"first": random.random((8, 3, 5, 5), "f") / 37, "second": random.random((12, 8, 3, 3), "f") / 36}
    inputs = {"x": np.float32(PARTS.transpose(2, 0, 1)[None] / 255)}
    onnx.save(model_of(nodes, inputs, ["y"], weights), "twice.onnx")
    tiled, whole = (
        run("upscale", model="twice.onnx", tile=tile, overlap=3)[0].outputs["image"].numpy() for tile in (100, 999)
    )
    np.testing.assert_array_equal(tiled, whole)
    expected = onnxruntime_outputs("twice.onnx", inputs)["y"][0].transpose(1, 2, 0).clip(0, 1) * 255
    np.testing.assert_allclose(tiled, expected, atol=0.501)


def test_motion_matches_opencv_in_every_mode():
    for mode in ("sequential", "task", "pipeline"):
        results = list(Workflow.load("motion").compile(mode=mode, keep=["read"]).stream(out=mode))
    assert files_in("sequential") == files_in("task") == files_in("pipeline")
    grays = [cv2.cvtColor(np.float32(each.outputs["read"]), cv2.COLOR_RGB2GRAY) for each in results]
    smooth = np.array([cv2.GaussianBlur(gray, (11, 11), 1.5) for gray in grays])
    expected = (np.abs(np.diff(smooth, axis=0, prepend=smooth[:1])) > 12).mean((1, 2))
    np.testing.assert_allclose([float(row["moving"]) for row in rows_of("task/motion.csv")], expected, atol=2e-5)
    assert expected[0] == 0 < expected[1:].min()


def test_own_kernel_is_trusted_only_where_it_is_bundled(family):
    (result,) = run("own-kernel", family)
    down, across = ((2 * np.arange(size) + 1) / size - 1 for size in PARTS.shape[:2])
    shade = 1 - 0.8 * (down[:, None] ** 2 + across**2) / 2
    np.testing.assert_allclose(result.outputs["image"].numpy(), PARTS * shade[..., None], atol=0.501)
    with pytest.raises(WorkflowError, match="--allow-code"):
        Workflow.load(shutil.copy(examples()["own-kernel"], ".")).compile()


def test_two_devices_share_the_work(cpu, twin):
    executable = Workflow.load("two-devices").compile()
    image = executable.run()["image"].numpy()
    assert len({node.device for node in executable.report()} - {"host"}) == 2
    gray = cv2.cvtColor(PARTS, cv2.COLOR_RGB2GRAY)
    lines = np.hypot(cv2.Sobel(gray, cv2.CV_32F, 1, 0), cv2.Sobel(gray, cv2.CV_32F, 0, 1)) > 120
    np.testing.assert_allclose(
        image, np.where(lines[..., None], 255, cv2.GaussianBlur(np.float32(PARTS), (49, 49), 8)), atol=0.501
    )


def test_transcribe_gives_the_words_of_a_script_for_recordings_of_any_length(cpu):
    Path("in").mkdir()
    speak(SENTENCES[2], "in/short.mp3", "-ar", 44100, "-ac", 2)
    speak(" ".join(SENTENCES[:10]), "in/long.wav")
    results = run("transcribe", {"device": cpu}, sound="in")
    assert [result.name for result in results] == ["long.wav#1", "long.wav#2", "short.mp3"]
    assert Path("out/short.txt").read_text("utf-8") == f"{SENTENCES[2]}\n"
    whisper = plain_text.Whisper(downloads.whisper())
    pieces = read_audio(Path("in/long.wav").absolute(), 16000, 30, 5).items
    assert Path("out/long.txt").read_text("utf-8").splitlines() == [whisper(x.read().value[0]) for x in pieces]


def test_search_finds_a_line_by_its_meaning_in_what_embed_wrote(cpu):
    Path("notes.txt").write_text("\n\n".join(SENTENCES))
    run("embed", {"device": cpu}, text="notes.txt")
    run("search", {"device": cpu}, text="notes.txt", vectors="out/embeddings.npy", question="Who makes music?")
    best = rows_of("out/found.csv")[0]
    assert (best["line"], best["text"]) == ("22", SENTENCES[11])
