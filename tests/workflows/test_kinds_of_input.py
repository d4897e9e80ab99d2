"""Each example gives the plain result for a picture in 16 bits, in gray or with alpha, and takes float16 models."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from tests import downloads
from tests.dataflow.test_messages import save_model
from tests.support import PHOTOS, rows_of
from tests.workflows.test_examples import run

pytestmark = pytest.mark.slow

HALF_DOUBLER = """g (float16[1, 3, H, W] x) => (float16[1, 3, A, B] y) {
    scales = Constant<value = float[4] {1, 1, 2, 2}>()
    y = Resize<mode = "nearest">(x, , scales)
}"""


def save_kinds(gray, background):
    """The same picture four ways. In the transparent one, a corner of `background` hides noise."""
    Path("in").mkdir()
    gray[:20, :90] = background
    colour, alpha = np.dstack([gray] * 3), np.full_like(gray, 255)
    cv2.imwrite("in/plain.png", colour), cv2.imwrite("in/gray.png", gray)
    cv2.imwrite("in/deep.png", colour * np.uint16(257))
    colour[:20, :90], alpha[:20, :90] = np.random.default_rng(0).integers(0, 256, (20, 90, 3)), 0
    cv2.imwrite("in/transparent.png", np.dstack([colour, alpha]))


@pytest.mark.parametrize(
    ("name", "background"), [("edges", 128), ("two-devices", 128), ("own-kernel", 255), ("upscale", 255)]
)
def test_pictures_come_out_alike(name, background):
    save_kinds(cv2.imread(PHOTOS / "camera.png", cv2.IMREAD_GRAYSCALE)[::2, ::2].copy(), background)
    save_model(HALF_DOUBLER)
    pictures = {}
    for result in run(name, photo="in", **({"model": "model.onnx"} if name == "upscale" else {})):
        written = cv2.imread(result.files[0], cv2.IMREAD_UNCHANGED)
        pictures[result.name] = written / np.iinfo(written.dtype).max * 255
    for picture in pictures.values():
        assert (np.abs(picture - pictures["plain.png"]) > 1).mean() < 1e-3
    if name == "upscale":
        np.testing.assert_allclose(pictures["plain.png"][::2, ::2], cv2.imread("in/plain.png"), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "photo", "background", "table", "column"),
    [
        ("inspect-parts", "coins.png", 0, "parts.csv", "label"),
        ("classify", "chelsea.png", 255, "classes.csv", "name"),
        ("read-text", "page.png", 255, "text.csv", "text"),
    ],
)
def test_tables_come_out_alike(name, photo, background, table, column):
    save_kinds(np.pad(cv2.imread(PHOTOS / photo, cv2.IMREAD_GRAYSCALE), [(20, 0), (0, 0)], "edge"), background)
    models = {"detector": downloads.text_detector, "recogniser": downloads.text_recogniser}
    results = run(name, photo="in", **{key: fetch() for key, fetch in models.items() if name == "read-text"})
    found = [[row[column] for row in rows_of(f"out/{table}") if row["item"] == x.name] for x in results]
    assert found[0] and all(len(each) == len(found[0]) and each[:3] == found[0][:3] for each in found)


def test_detect_takes_a_float16_model():
    rows = np.zeros((1, 5, 99), np.float16)
    rows[0, :, 7] = 32, 32, 20, 10, 0.5
    body = "a = ReduceMax<keepdims = 0>(x) b = Sub(a, a) y = Add(b, rows)"
    save_model(f"g (float16[1, 3, 64, 64] x) => (float16[1, 5, 99] y) {{ {body} }}", rows=rows)
    run("detect", model="model.onnx", size=64)
    assert [row["score"] for row in rows_of("out/boxes.csv")] == ["0.5"] * 50
