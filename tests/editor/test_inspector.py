"""What the inspector shows is the value itself."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from onnx import helper, save
from PySide6.QtCore import QPointF

from tests.editor.hands import until
from tests.support import PHOTOS, model_of, write


def inspect(hands, array):
    np.save("x.npy", array)
    hands.open(write("inputs: {x: {type: tensor, default: x.npy}}\nnodes: {same: {op: Identity, with: {input: $x}}}"))
    hands.click(hands.output("same"))
    hands.excerpt()
    return hands.window.inspector.main


def shows(pane, expected):
    return until(lambda: np.array_equal(pane.excerpt.array, expected), 30)


def test_any_two_axes_of_any_rank(hands):
    array = np.arange(2 * 5 * 6 * 7 * 8, dtype=np.float32).reshape(2, 5, 6, 7, 8)
    pane = inspect(hands, array)
    hands.pick(pane.mode, "Picture")
    assert shows(pane, array[0, 0, 0])
    pane.sliders[1].setFocus()
    hands.keys("Right", "Right")
    assert shows(pane, array[0, 2, 0])
    hands.pick(pane.controls.itemAt(0).widget(), "across: axis 2")
    assert shows(pane, array[0, 2, :, 0, :].T)
    hands.pick(pane.mode, "Line")
    assert shows(pane, array[0, 2, :, 0, 0])


def test_statistics_and_the_first_nan(hands):
    hands.open(
        write("""
        nodes:
          some: {op: Add, with: {A: [-1.0, 0.0, 1.0, 4.0], B: 0}}
          root: {op: Sqrt, with: {X: $some}}
          over: {op: Reciprocal, with: {X: $root}}
        """)
    )
    hands.keys("Ctrl+J")
    until(lambda: hands.session.selection == ["root"])
    hands.click(hands.output("over"))
    facts = until(lambda: hands.window.inspector.facts.get("max") == "1" and hands.window.inspector.facts)
    assert [facts[key] for key in ("dtype", "shape", "min", "mean", "NaN / inf")] == [
        "float32",
        "4",
        "0.5",
        "0.75",
        "1 / 1",
    ]


def test_a_table_of_a_hundred_million_is_sent_in_small_parts(hands):
    array = np.zeros((10_000, 10_000), np.uint8)
    array[-1, -1] = 77
    pane = inspect(hands, array)
    hands.pick(pane.mode, "Values")
    until(pane.table.isVisible)
    pane.table.setFocus()
    hands.keys("Ctrl+End")
    until(lambda: pane.table.currentIndex().data() == "77")
    assert pane.excerpt.array.size <= 256 * 64


@pytest.mark.parametrize("suffix", [".npy", ".png"])
def test_export(hands, suffix):
    array = cv2.imread(PHOTOS / "coffee.png")
    inspect(hands, array)
    hands.answer_dialog(lambda: hands.press_button("Export…"), Path(f"kept{suffix}").absolute())
    until(lambda: hands.status.startswith("Wrote"))
    np.testing.assert_array_equal(np.load("kept.npy") if suffix == ".npy" else cv2.imread("kept.png")[..., ::-1], array)


def test_pinning_zoom_and_difference(hands):
    hands.open("edges")
    inspector = hands.window.inspector
    hands.click(hands.output("gray"))
    gray = hands.excerpt()
    hands.press_button("Pin")
    hands.click(hands.output("smooth"))
    smooth, _ = hands.excerpt(), hands.excerpt(inspector.pinned)
    picture = inspector.main.picture
    picture.box.setRange(xRange=(100, 110), yRange=(50, 55))
    np.testing.assert_allclose(inspector.pinned.picture.box.viewRange(), picture.box.viewRange(), atol=0.1)
    hands.move(hands.of(picture, picture.mapFromScene(picture.box.mapViewToScene(QPointF(104.5, 52.5)))))
    until(lambda: inspector.pointer.text().startswith(f"x 104  y 52  value {smooth[52, 104]:.4g}"), 10)
    hands.press_button("Difference")
    np.testing.assert_array_equal(hands.excerpt(), smooth - gray)


def test_a_table_is_shown_with_its_headings(hands):
    hands.open("inspect-parts")
    name = next(name for name, x in hands.data["nodes"].items() if x["op"] == "image.Measure")
    hands.window.reveal(name)
    hands.keys("1")
    hands.excerpt()
    excerpt = hands.window.inspector.main.excerpt
    assert excerpt.size[0] == 15
    assert "area" in excerpt.headings


def test_a_tensor_inside_a_model_and_its_kernel(hands):
    x = np.linspace(-1, 1, 12, dtype=np.float32)
    nodes = [helper.make_node("Neg", ["x"], ["a"], "flip"), helper.make_node("Relu", ["a"], ["y"], "clip")]
    save(model_of(nodes, {"x": x}, ["y"]), "net.onnx")
    np.save("x.npy", x)
    hands.drop_file(Path("x.npy").absolute(), hands.on_board(100, 50))
    hands.drop_file(Path("net.onnx").absolute(), hands.on_board(400, 50))
    hands.settle()
    hands.wire("read_tensor", "model")
    hands.settle()
    hands.double_click(hands.card("model"))
    hands.settle()
    hands.click(hands.output("flip"))
    np.testing.assert_array_equal(hands.excerpt(), -x)
    hands.show_tab("Kernel")
    code = hands.window.kernel.toPlainText()
    assert "kernel void" in code and re.match("// .*(flip|clip)", code)
