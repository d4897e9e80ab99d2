"""What the viewer shows is the value itself."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
from onnx import helper, save
from PySide6.QtCore import QPoint
from PySide6.QtGui import QColor, QImage
from PySide6.QtWidgets import QColorDialog

from tests.editor.hands import once_open, until
from tests.support import PHOTOS, model_of, write

pytestmark = pytest.mark.slow


def inspect(hands, array):
    np.save("x.npy", array)
    hands.open(write("inputs: {x: {type: tensor, default: x.npy}}\nnodes: {same: {op: Identity, with: {input: $x}}}"))
    hands.click(hands.output("same"))
    hands.excerpt()
    return hands.window.viewer.main


def shows(pane, expected):
    return until(lambda: pane.excerpt and np.array_equal(pane.excerpt.array, expected), 30)


def test_any_two_axes_of_any_rank(hands):
    array = np.arange(2 * 5 * 6 * 7 * 8, dtype=np.float32).reshape(2, 5, 6, 7, 8)
    pane = inspect(hands, array)
    hands.pick(pane.slicing.mode, "Picture")
    assert shows(pane, array[0, 0, 0])
    pane.slicing.sliders[1].setFocus()
    hands.keys("Right", "Right")
    assert shows(pane, array[0, 2, 0])
    hands.pick(pane.slicing.controls.itemAt(0).widget(), "across: axis 2")
    assert shows(pane, array[0, 2, :, 0, :].T)
    hands.pick(pane.slicing.mode, "Line")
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
    facts = until(lambda: hands.window.viewer.levels.facts.get("max") == "1" and hands.window.viewer.levels.facts)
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
    hands.pick(pane.slicing.mode, "Values")
    until(pane.table.isVisible)
    pane.table.setFocus()
    hands.keys("Ctrl+End")
    until(lambda: pane.table.currentIndex().data() == "77")
    assert pane.excerpt.array.size <= 256 * 64


@pytest.mark.parametrize("suffix", [".npy", ".png"])
def test_export(hands, suffix):
    array = cv2.imread(PHOTOS / "coffee.png")
    inspect(hands, array)
    hands.answer_dialog(lambda: hands.choose(hands.named("More"), "Export"), Path(f"kept{suffix}").absolute())
    until(lambda: hands.status.startswith("Wrote"))
    np.testing.assert_array_equal(np.load("kept.npy") if suffix == ".npy" else cv2.imread("kept.png")[..., ::-1], array)


def test_pinning_zoom_and_difference(hands):
    hands.open("edges")
    viewer = hands.window.viewer
    hands.click(hands.output("gray"))
    gray = hands.excerpt()
    hands.press_button("Pin")
    hands.click(hands.output("smooth"))
    smooth, _ = hands.excerpt(), hands.excerpt(viewer.pinned)
    picture = viewer.main.picture
    picture.look(105 + 52j, 20)
    assert (viewer.pinned.picture.centre, viewer.pinned.picture.zoom) == (105 + 52j, 20)
    hands.move(hands.pixel(104, 52))
    assert picture.pointer.startswith(f"x 104  y 52  value {smooth[52, 104]:.4g}")
    hands.press_button("Difference")
    np.testing.assert_array_equal(hands.excerpt(), smooth - gray)


def test_a_table_is_shown_with_its_headings(hands):
    hands.open("inspect-parts")
    name = next(name for name, x in hands.data["nodes"].items() if x["op"] == "image.Measure")
    hands.window.reveal(name)
    hands.keys("1")
    hands.excerpt()
    excerpt = hands.window.viewer.main.excerpt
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


def on_screen(picture):
    image = picture.grab().toImage().convertToFormat(QImage.Format.Format_RGBA8888)
    return np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), image.width(), 4)[..., :3].copy()


def colour_at(picture, x, y):
    point = picture.to_screen(complex(x, y))
    return on_screen(picture)[int(point.y()), int(point.x())].tolist()


@pytest.mark.parametrize("side", [1500, 2600])
def test_zooming_out_keeps_every_thin_line_and_gray_stays_gray(hands, side):
    array = np.zeros((side, side, 1), np.float32)
    array[:, 50::100] = 1
    picture = inspect(hands, array).picture
    left, right = (round(picture.to_screen(x).x()) for x in (10, side - 10))
    until(lambda: on_screen(picture)[picture.height() // 2, left].max() == 0)
    levels = on_screen(picture)[picture.height() // 2, left:right]
    assert (levels == levels[:, :1]).all()
    assert np.count_nonzero(np.diff((levels[:, 0] > 0).astype(int)) > 0) == side // 100


def test_labels_lie_over_their_picture_each_in_its_colour(hands):
    hands.open("count-cells")
    hands.find("split")
    picture = hands.named("Picture")
    labels = hands.excerpt()
    until(lambda: picture.overlay.marks is not None)
    assert picture.excerpt.request.key == ("smooth", "image")
    screen = on_screen(picture)
    centres = (picture.to_screen(complex(*np.argwhere(labels == n).mean(0)[::-1])) for n in range(1, 41))
    hues = {QColor(*screen[int(x.y()), int(x.x())].tolist()).hue() // 6 for x in centres}
    assert len(hues) > 30


def test_each_channel_of_a_stack_has_its_colour_and_contrast(hands):
    stack = np.zeros((3, 2, 40, 60), np.uint8)
    stack[:, 0, :, :30], stack[:, 1, :, 30:] = 100, 200
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    hands.open(write("nodes: {read: {op: io.ReadStack, with: {path: stack.tif, pixel_size: 1, z_step: 1}}}"))
    hands.click(hands.card("read"))
    hands.excerpt()
    picture = hands.named("Picture")
    assert [colour_at(picture, x, 20) for x in (10, 50)] == [[0, 100, 0], [200, 0, 200]]
    hands.click(hands.named("Channel 0"))
    histogram = hands.named("Histogram")
    until(lambda: hands.window.viewer.levels.facts.get("max") == "100")
    white, low = (hands.of(histogram, QPoint(round(histogram.x_of(x)), histogram.height() - 18)) for x in (255, 90))
    hands.drag(white, low)
    with once_open(QColorDialog, lambda dialog: (dialog.setCurrentColor(QColor("blue")), dialog.accept())):
        hands.press_button("Colour…")
    hands.activate()
    assert [colour_at(picture, x, 20) for x in (10, 50)] == [[0, 0, 255], [200, 0, 200]]


def test_the_ruler_measures_and_plots_the_levels_along_it(hands):
    pane = inspect(hands, np.tile(np.arange(100, dtype=np.uint8) * 2, (80, 1))[..., None])
    hands.press_button("Ruler")
    hands.drag(hands.pixel(10, 10), hands.pixel(40, 50))
    places, levels = pane.profile.places, pane.profile.levels[:, 0]
    assert pane.profile.isVisible() and places[-1] == pytest.approx(50, abs=0.5)
    np.testing.assert_allclose(levels, 20 + 1.2 * places, atol=1.5)


def test_a_scalar_is_a_number_text_is_text_and_sound_is_a_line(hands):
    Path("words.txt").write_text("<b>bold</b> & more\n")
    np.save("sound.npy", np.sin(np.arange(96_000, dtype=np.float32).reshape(2, -1) / 50))
    hands.open(
        write("""
        nodes:
          some:  {op: Add, with: {A: 40.0, B: 0.03}}
          words: {op: io.ReadText, with: {path: words.txt}}
          sound: {op: io.ReadTensor, with: {path: sound.npy}}
        """)
    )
    pane = hands.window.viewer.main
    for name, display in (("some", pane.figure), ("words", pane.text), ("sound", pane.plot)):
        hands.click(hands.card(name))
        until(display.isVisible)
    assert (pane.figure.text(), pane.text.toPlainText()) == ("40.03", "<b>bold</b> & more")
    assert hands.face("some").headline == "40.03"


def test_another_document_shows_nothing_of_the_last(hands):
    hands.open("edges")
    hands.click(hands.card("gray"))
    viewer = hands.window.viewer
    until(lambda: viewer.levels.facts and hands.window.timeline.bars)
    hands.click(hands.window.toolbar.live)
    hands.open(write("nodes: {gray: {op: image.Gray}}"))
    assert not (hands.window.timeline.bars or viewer.main.scene)
    hands.click(hands.output("gray"))
    hands.settle()
    assert viewer.main.hint.isVisible() and not viewer.levels.isVisible()
    assert (viewer.levels.facts, viewer.levels.histogram.bins) == ({}, None)


@pytest.mark.parametrize(
    ("kind", "handle", "expected"),
    [
        ("rect", (40.5, 30.5), {"rect": [11, 11, 40, 30]}),
        ("circle", (46.5, 10.5), {"circle": [10, 10, 50]}),
        ("polygon", (40.5, 30.5), {"polygon": [[10, 10], [40, 10], [50, 40], [10, 30]]}),
    ],
)
def test_a_region_is_drawn_and_pulled_as_one_undo_step_each(hands, kind, handle, expected):
    cv2.imwrite("flat.png", np.full((240, 320), 99, np.uint8))
    hands.open(
        write("""
        nodes:
          read: {op: io.ReadImage, with: {path: flat.png}}
          cut:  {op: image.Crop, with: {image: $read}}  # mine
""")
    )
    hands.click(hands.card("cut"))
    hands.choose(hands.named("Draw"), kind)
    hands.drag(hands.pixel(10.5, 10.5), hands.pixel(40.5, 30.5))
    drawn = hands.session.document.text
    hands.drag(hands.pixel(*handle), hands.pixel(50.5, 40.5))
    ((found, numbers),) = hands.data["nodes"]["cut"]["with"]["region"].items()
    assert found == kind and hands.session.document.text.endswith("  # mine\n")
    np.testing.assert_allclose(numbers, expected[kind], atol=1)
    hands.settle()
    assert kind != "rect" or hands.face("cut").outputs[0][1].shape == (numbers[3], numbers[2], 1)
    hands.keys("Ctrl+Z")
    assert hands.session.document.text == drawn
    hands.keys("Ctrl+Z")
    assert not hands.session.document.modified


def test_the_viewer_is_maximised_popped_out_and_remembered(start):
    hands = start((1280, 720))
    viewer = hands.window.viewer
    narrow = viewer.width()
    assert narrow > 400 and viewer.height() > 500
    hands.keys("F11")
    until(lambda: viewer.width() > 1200)
    hands.keys("F11")
    until(lambda: viewer.width() == narrow)
    hands.keys("F9")
    hands.window.close()
    assert start(None).window.docks.docks["Viewer"].isFloating()


def test_a_table_of_bytes_as_labels_is_outlined_and_may_be_bypassed_in_view(hands):
    cv2.imwrite("labels.png", np.kron(np.uint8([[0, 255], [7, 0]]), np.ones((20, 20), np.uint8)))
    hands.open(
        write("""
        nodes:
          read: {op: io.ReadImage, with: {path: labels.png}}
          rows: {op: image.Measure, with: {labels: $read}}
        """)
    )
    hands.click(hands.card("rows"))
    picture = hands.named("Picture")
    until(lambda: picture.overlay.shapes)
    assert len(set(colour_at(picture, 10, 30))) > 1
    hands.keys("B")
    hands.settle()
    assert not hands.status and hands.excerpt().shape == (40, 40)
