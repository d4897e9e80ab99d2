"""Four real jobs, each from an empty canvas at 1280 × 720, by mouse and keys alone."""

import os
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from PySide6.QtCore import QPoint

from clflow.workflows.data import scenes
from tests.dataflow.test_models import resnet50
from tests.editor.hands import until
from tests.editor.test_journeys import COMMANDS
from tests.support import files_in, rows_of
from tests.test_docs import blocks
from tests.workflows.test_examples import SAMPLES

pytestmark = pytest.mark.slow


@pytest.fixture
def hands(start):
    return start((1280, 720))


def save_and_run(hands, done):
    hands.answer_dialog(lambda: hands.keys("Ctrl+S"), Path("job.yaml").absolute())
    hands.keys("F5")
    until(lambda: done in hands.status)
    hands.settle()


def count_cells(hands):
    Path("cells").mkdir()
    for seed in range(3):
        cv2.imwrite(f"cells/well-{seed}.png", scenes.cells(seed).max(0))
    hands.drop_file(Path("cells").absolute(), hands.of(hands.canvas, QPoint(120, 40)))
    hands.settle()
    hands.add("threshold")
    histogram = hands.named("Histogram")
    until(lambda: histogram.bins)
    hands.drag(*(hands.of(histogram, QPoint(round(histogram.x_of(level)), 30)) for level in (127, 80)))
    assert hands.data["nodes"]["threshold"]["with"]["value"] == pytest.approx(80, abs=1)
    hands.add("separate touching")
    hands.set_field("min_distance", "6")
    hands.add("area")
    assert hands.face("measure").headline == "40 rows"

    table = hands.named("Table")
    header, area = table.horizontalHeader(), list(table.cells.excerpt.headings).index("area")
    hands.click(hands.of(header.viewport(), QPoint(header.sectionViewportPosition(area) + 12, 8)))
    until(lambda: table.cells.excerpt.request.order)
    hands.click(hands.of(table.viewport(), table.visualRect(table.model().index(0, area)).center()))


def test_cells_are_thresholded_on_the_histogram_and_the_largest_is_found(hands):
    count_cells(hands)
    picture, table = hands.named("Picture"), hands.named("Table")
    labels = picture.overlay.marks
    areas = np.bincount(labels.ravel())[1:]
    assert areas[picture.overlay.labels[picture.chosen] - 1] == areas.max()
    y, x = np.argwhere(labels == areas.argmin() + 1).mean(0)
    hands.click(hands.pixel(x, y))
    assert table.currentIndex().row() == 39

    hands.add("csv")
    save_and_run(hands, "3 of 3 done")
    subprocess.run([COMMANDS / "run-workflow", "job.yaml", "--out", "again"], check=True)
    assert files_in("again") == files_in("out")
    assert [float(row["area"]) for row in rows_of("again/table.csv")[:40]] == areas.tolist()
    assert len(rows_of("again/table.csv")) == 120


def gauge_parts(hands):
    Path("parts").mkdir()
    for number in range(12):
        width, angle = {5: 43, 9: 37.5}.get(number, 40), number * 47 % 360
        levels = scenes.bracket((320, 240), 160 + number % 3 * 9, 120, angle, width)
        cv2.imwrite(f"parts/p{number:02}.png", scenes.photographed(levels, number))
    hands.drop_file(Path("parts").absolute(), hands.of(hands.canvas, QPoint(120, 40)))
    hands.settle()
    hands.add("template")
    hands.drag(hands.pixel(85, 70), hands.pixel(235, 170))
    until(lambda: "template" in hands.data["nodes"])
    hands.set_field("angle", "180")
    hands.add("align")
    hands.add("caliper")
    hands.drag(hands.pixel(115, 15), hands.pixel(115, 85))
    hands.set_field("thickness", "12")
    hands.add("formula")
    hands.set_field("expression", "39 < width < 41")
    hands.add("reject")
    hands.set_field("message", "neck width")
    save_and_run(hands, "12 of 12 done, 2 rejected")
    hands.click(hands.named("Show rejected"))
    hands.click(hands.item(0))
    hands.find("caliper")
    hands.settle()


def test_a_template_is_picked_a_caliper_drawn_and_a_rejected_part_opened(hands):
    gauge_parts(hands)
    player = hands.session.player
    assert [player.items.name(index) for index in player.items.shown] == ["p05.png", "p09.png"]
    assert hands.status == "p05.png rejected: check: neck width"
    assert float(hands.face("caliper").headline.removeprefix("width ")) == pytest.approx(43, abs=0.3)
    assert hands.face("check").status == "rejected"
    edges = hands.named("Picture").overlay.shapes
    np.testing.assert_allclose(edges.centres.imag, [28, 71], atol=1.2)
    assert subprocess.run([COMMANDS / "run-workflow", "job.yaml"], check=False).returncode == 3


def count_traffic(hands):
    """Once the reader is there."""
    hands.settle()
    for search in ("background", "label", "measure", "track", "vision.count"):
        hands.add(search)
    hands.drag(hands.pixel(240, 3), hands.pixel(240, 266))
    hands.settle()


def play_from_the_start(hands):
    hands.fill(hands.named("Go to item"), "1")
    hands.keys("Return")
    hands.settle()
    hands.click(hands.named("Play or pause"))


def totals_shown(hands):
    hands.settle()
    return dict(each.split() for each in hands.named("Picture").overlay.captions)


@pytest.fixture
def address():
    class Quiet(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    subprocess.run(["ffmpeg", "-v", "error", "-i", SAMPLES / "road.mp4", "-c", "copy", "road.ts"], check=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=os.fspath(Path.cwd()))) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/road.ts"
        server.shutdown()


@pytest.mark.parametrize("source", ["video", "stream"])
def test_scrubbing_back_shows_the_totals_that_run_writes(hands, source, request):
    player, corner = hands.session.player, hands.of(hands.canvas, QPoint(120, 40))
    if source == "video":
        hands.drop_file(Path(shutil.copy(SAMPLES / "road.mp4", ".")).absolute(), corner)
    else:
        hands.drop_text(request.getfixturevalue("address"), corner)
        until(lambda: "frames/s" in hands.window.items.place.text())
        hands.click(hands.named("Play or pause"))
    count_traffic(hands)
    play_from_the_start(hands)
    picture = hands.named("Picture")
    until(lambda: player.item > 40 and len(picture.overlay.shapes.columns.get("trails", ())) > 30)
    until(lambda: not player.playing)
    assert totals_shown(hands) == {"forward": "3", "backward": "2", "inside": "1"}

    scrubber, seen = hands.named("Scrub"), {}
    for _ in range(3):
        hands.drag(hands.grip(scrubber), hands.grip(scrubber) - QPoint(scrubber.width() // 5, 0))
        seen[player.item] = totals_shown(hands)
    assert len({str(each) for each in seen.values()}) == 3

    hands.add("table.make")
    hands.set_field("columns", "{forward: $count.forward, backward: $count.backward, inside: $count.inside}")
    hands.settle()
    hands.add("csv")
    save_and_run(hands, "130 of 130 done")
    written = rows_of("out/table.csv")
    assert {item: {key: written[item][key] for key in totals} for item, totals in seen.items()} == seen


def open_resnet_50(hands):
    model = resnet50()
    for number, node in enumerate(model.graph.node):
        node.name = f"/resnet/encoder/layer.{number}/{node.op_type}"
    shape = (1, 3, 224, 224)
    model.graph.input[0].CopyFrom(onnx.helper.make_tensor_value_info("pixel_values", onnx.TensorProto.FLOAT, shape))
    onnx.save(model, "resnet50.onnx")
    hands.answer_dialog(lambda: hands.keys("Ctrl+O"), Path("resnet50.onnx").absolute())
    until(lambda: len(hands.session.board.cards) > 100)
    hands.checked()


def test_a_node_of_resnet_50_is_found_with_its_neighbours(hands):
    hands.click(hands.window.toolbar.live)
    open_resnet_50(hands)
    hands.keys("Ctrl+0")
    assert hands.canvas.zoom > 0.25
    hands.find("add 118")
    (name,) = hands.session.selection
    assert hands.face(name).op == "Add" and hands.canvas.zoom > 0.5 and hands.card(name)
    assert hands.face(name).outputs[0][1].shape[1] == 1024
    assert hands.card(hands.session.outline.needs(name)[0])
    for before in hands.session.outline.needs(name):
        assert hands.named(f"from {before}")
    hands.click(hands.named(f"from {before}"))
    assert hands.session.selection == [before]


def test_the_manuals_first_workflow_is_what_its_steps_make(hands):
    Path("photos").mkdir()
    shutil.copy(SAMPLES / "parts.png", "photos")
    hands.drop_file(Path("photos").absolute(), hands.of(hands.canvas, QPoint(120, 40)))
    hands.pick(hands.named("mode"), "gray")
    for search in ("threshold", "count objects", "measure", "csv"):
        hands.add(search)
    hands.find("threshold")
    hands.set_field("value", "110")
    hands.find("read_image")
    hands.click(hands.named("path is a workflow input"))
    assert hands.session.document.text.startswith(blocks("docs/first-workflow.md", "yaml")[0])
