"""What a card shows of its result, and the gestures that keep a chain whole."""

from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper
from PySide6.QtCore import QPoint
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QColorDialog

from clflow.app.editor.model.searching import matching
from clflow.app.editor.views.painting import frame_rect
from clflow.dataflow import Workflow
from clflow.ops.declare.registry import find_op, op_names
from tests.editor.hands import once_open, until
from tests.support import PHOTOS, arrays, model_of, write

pytestmark = pytest.mark.slow

CHAIN = f"""
    nodes:
      read: {{op: io.ReadImage, with: {{path: {PHOTOS / "coffee.png"}}}}}
      gray: {{op: image.Gray, with: {{image: $read}}}}
      mask: {{op: image.Threshold, with: {{image: $gray, value: 90}}}}
    outputs: {{mask: $mask}}
"""


def ports(hands, name):
    return hands.data["nodes"][name]["with"]


def on_wire(hands, source, target):
    return (hands.output(source) + hands.input(target)) / 2


@pytest.mark.parametrize(
    ("words", "first"),
    [
        ("edge", ["image.Sobel", "image.Canny"]),
        ("edges", ["image.Sobel", "image.Canny"]),
        ("count objects", ["image.Label"]),
        ("blur", ["image.GaussianBlur"]),
        ("qr", ["vision.ReadCodes"]),
        ("resize", ["image.Resize", "Resize"]),
        ("conv", ["Conv"]),
        ("write table", ["io.WriteTable"]),
        ("Webcam", ["io.ReadVideo"]),
    ],
)
def test_search_ranks_by_purpose(words, first):
    assert [op.name for op in matching(list(map(find_op, op_names())), words)][: len(first)] == first


def test_an_op_dropped_on_a_wire_goes_in_and_deleting_it_joins_the_wire(hands):
    hands.open(write(CHAIN))
    hands.drag_in("median", on_wire(hands, "gray", "mask"))
    assert (ports(hands, "median"), ports(hands, "mask")["image"]) == ({"image": "$gray"}, "$median")
    assert hands.data["layout"]["gray"][0] < hands.data["layout"]["median"][0] < hands.data["layout"]["mask"][0]
    hands.settle()
    hands.keys("Del")
    assert ports(hands, "mask")["image"] == "$gray"


def test_a_dial_is_dragged_on_its_card_over_the_range_of_its_data(hands):
    hands.open(write(CHAIN))
    gray = cv2.cvtColor(cv2.imread(PHOTOS / "coffee.png"), cv2.COLOR_BGR2GRAY)
    start = hands.dial("mask", "value")
    hands.drag(start, start + QPoint(round(45 * hands.canvas.zoom), 0))
    hands.settle()
    value = ports(hands, "mask")["value"]
    assert value == pytest.approx(90 + 255 / 4, abs=2)
    assert float(hands.face("mask").headline.removesuffix("% marked")) == pytest.approx(
        100 * (gray > value).mean(), abs=0.2
    )
    hands.keys("Ctrl+Z")
    assert not hands.session.document.modified


def test_a_whole_threshold_that_becomes_an_input_takes_a_fraction(hands):
    hands.open(write(CHAIN))
    hands.click(hands.card("mask"))
    hands.click(hands.named("value is a workflow input"))
    hands.keys("Ctrl+S")
    results = [arrays(Workflow.load("flow.yaml").compile().run({"value": x}))["mask"] for x in (90, 90.5, 91)]
    assert np.array_equal(results[0], results[1]) and not np.array_equal(results[1], results[2])


def test_ports_that_the_method_ignores_are_hidden(hands):
    hands.open(write(CHAIN))
    hands.click(hands.card("mask"))
    for method, shown in (("otsu", []), ("adaptive", ["value", "size"]), ("fixed", ["value"])):
        hands.pick(hands.named("method"), method)
        assert [name for name in hands.window.properties.fields if name in ("value", "size")] == shown


def test_cards_show_results_and_columns_and_colours_are_picked(hands):
    hands.open("inspect-parts")
    assert hands.canvas.zoom > 0.26 and hands.canvas.minimap.isEmpty()
    assert [hands.face(name).headline for name in ("labels", "regions")] == ["count 15", "15 rows"]
    assert (hands.face("verdict").status, hands.face("smooth").precision) == ("passed", "f32")
    hands.find("bad")
    hands.set_field("max", "1")
    hands.settle()
    assert hands.face("verdict").status == "rejected"
    hands.choose(hands.window.properties.fields["column"].parts.itemAt(1).widget(), "perimeter")
    hands.settle()
    assert (ports(hands, "bad")["column"], hands.face("verdict").status) == ("perimeter", "passed")
    hands.find("red")
    hands.window.properties.ensureWidgetVisible(hands.window.properties.fields["color"])
    with once_open(QColorDialog, lambda dialog: (dialog.setCurrentColor(QColor(1, 2, 3)), dialog.accept())):
        hands.click(hands.named("Pick a colour"))
    assert ports(hands, "red")["color"] == [1, 2, 3]


def test_a_frame_is_made_named_moved_and_follows_a_rename(hands):
    hands.open(write(CHAIN))
    hands.session.select(["read", "gray"])
    hands.keys("F")
    hands.type("Prepare it")
    hands.keys("Return", "Esc", "Ctrl+0")
    assert hands.data["layout"]["frame 1"] == {"frame": "Prepare it", "nodes": ["read", "gray"]}
    before = hands.session.board.positions
    corner = frame_rect(hands.session.board.frames[0]).topLeft()
    title = hands.on_board(corner.x() + 50, corner.y() + 12)
    hands.drag(title, title + QPoint(0, 80))
    assert [name for name, at in hands.session.board.positions.items() if at != before[name]] == ["read", "gray"]
    hands.find("gray")
    hands.fill(hands.named("Name"), "plain")
    hands.keys("Return")
    assert hands.data["layout"]["frame 1"]["nodes"] == ["read", "plain"]
    hands.keys("Ctrl+S")
    assert Workflow.load("flow.yaml").compile().run({})["mask"].shape == (400, 600, 1)


def test_unfolding_undoes_collapsing_and_leaving_a_body_keeps_the_view(hands):
    hands.open(write(CHAIN))
    nodes = hands.data["nodes"]
    hands.session.select(["gray", "mask"])
    hands.keys("Ctrl+G", "Ctrl+-")
    hands.settle()
    view = (hands.canvas.zoom, hands.canvas.corner)
    hands.keys("Return", "Esc")
    assert (hands.canvas.zoom, hands.canvas.corner) == view
    hands.click(hands.card("group"))
    hands.keys("Ctrl+Shift+G")
    assert (hands.data["nodes"], hands.data["outputs"]) == (nodes, {"mask": "$mask"})
    assert "subflows" not in hands.data


def test_a_file_dropped_on_a_reader_replaces_its_path(hands):
    hands.open(write(CHAIN))
    cv2.imwrite("other.png", np.zeros((30, 20, 3), np.uint8))
    hands.drop_file(Path("other.png").absolute(), hands.card("read"))
    assert (len(hands.data["nodes"]), ports(hands, "read")) == (3, {"path": "other.png"})


def test_a_picture_wired_to_a_model_is_offered_a_conversion(hands):
    x = np.zeros((1, 3, 24, 32), np.float32)
    made = model_of([helper.make_node("Neg", ["x"], ["y"])], {"x": x}, ["y"])
    made.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape))
    onnx.save(made, "net.onnx")
    hands.open(
        write(f"""
        nodes:
          read: {{op: io.ReadImage, with: {{path: {PHOTOS / "coffee.png"}}}}}
          net:  {{op: onnx.Model, with: {{path: net.onnx}}}}
        """)
    )
    assert hands.face("net").inputs[0][0] == "x  f32 1×3×24×32"
    hands.wire("read", "net")
    hands.press_button("Add ToTensor")
    hands.settle()
    assert hands.face("net").outputs[0][1].shape == x.shape and not hands.session.findings.problems


def test_a_note_takes_what_is_typed_after_its_key(hands):
    hands.open(write(CHAIN))
    hands.keys("N")
    hands.type("Not for blue lids")
    assert list(hands.session.outline.notes.values()) == ["Not for blue lids"]
    assert len(hands.data["nodes"]) == 3 and "bypass" not in hands.session.document.text


def test_the_status_drops_a_corrected_mistake_and_tells_of_a_run_that_wrote_nothing(hands):
    hands.open(write(CHAIN.replace("outputs: {mask: $mask}", "")))
    hands.wire("mask", "gray")
    assert "cycle" in hands.status
    hands.wire("read", "mask")
    assert not hands.status
    hands.keys("F5")
    until(lambda: "1 of 1 done. Nothing was written" in hands.status)


def test_a_card_added_at_the_edge_moves_the_view_no_further_than_it_must(hands):
    hands.open(write(CHAIN))
    canvas = hands.canvas
    before = canvas.to_screen(canvas.to_board(canvas.rect().center().toPointF())), canvas.corner
    hands.drag_in("invert", hands.of(canvas, QPoint(canvas.width() - 20, 60)))
    step = canvas.corner - before[1]
    assert 0 < step.x() < 120 and step.y() == 0
