"""Bundles in the editor: opening one, saving its workflow, and building one."""

from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPoint
from PySide6.QtWidgets import QLabel

from tests.dataflow.test_bundle_files import FILES, FLOW, bundle_of, text_from
from tests.editor.hands import until
from tests.support import onnxruntime_outputs, write

pytestmark = pytest.mark.slow


def test_a_dropped_bundle_opens_and_is_saved_with_its_files_but_over_none_of_the_users(hands):
    before = bundle_of().read_bytes()
    hands.drop_file(Path("b.clflow").absolute(), hands.of(hands.canvas, QPoint(300, 300)))
    until(lambda: "read" in hands.session.board.cards)
    hands.settle()
    unpacked = hands.session.document.place
    assert not hands.session.findings.problems and not hands.session.trusted
    hands.session.replace_text("Edit", f"{hands.session.document.text}# mine\n")

    Path("taken").mkdir()
    Path("taken/lines.txt").write_text("the user's")
    for place in (unpacked, Path("taken/flow.yaml").absolute(), Path("other.clflow").absolute()):
        assert not hands.window.files._write(place) and hands.status.startswith("Not saved")
    assert Path("taken/lines.txt").read_text() == "the user's" and "# mine" not in unpacked.read_text()

    Path("free").mkdir()
    hands.answer_dialog(hands.window.files.save, Path("free/mine.yaml").absolute())
    assert not unpacked.parent.exists() and Path("b.clflow").read_bytes() == before
    assert "# mine" in Path("free/mine.yaml").read_text() and text_from("free/mine.yaml") == ["marmalade"]

    bundle_of(FILES | {"files/flow.yaml": FLOW.replace("PATH", str(Path("taken/lines.txt").absolute()))})
    hands.window.files.open("b.clflow")
    until(lambda: "leaves the bundle" in hands.status)
    assert hands.session.document.file.name == "mine.yaml" and not list(unpacked.parents[1].iterdir())


def test_the_file_menu_builds_a_bundle_and_shows_why_it_cannot(hands):
    def build():
        hands.answer_dialog(hands.window.named["Build bundle…"].trigger, Path("made").absolute())
        assert hands.window.products.running  # and the window has gone on
        until(lambda: not hands.window.products.running)
        return hands.window.banners.shown["build"].findChild(QLabel).text()

    hands.open(write(FILES["files/flow.yaml"].removeprefix("version: 1").replace("ReadText", "ReadTensor")))
    assert "lines.txt does not exist" in build() and not Path("made.clflow").exists()
    Path("lines.txt").write_text("marmalade")
    hands.open(write(FILES["files/flow.yaml"].removeprefix("version: 1")))
    assert "Wrote" in build() and text_from("made.clflow") == ["marmalade"]


def test_the_file_menu_exports_the_workflow_or_its_part_up_to_the_selection(hands):
    def export(entry):
        hands.answer_dialog(hands.window.named[entry].trigger, Path("made").absolute())
        until(lambda: not hands.window.products.running)
        return hands.window.banners.shown["export"].findChild(QLabel).text()

    hands.open(
        write("""
            inputs: {x: {type: tensor, default: [[1, 9], [7, 2]]}}
            nodes:
              bright: {op: Greater, with: {A: $x, B: 5}}
              labels: {op: image.Label, with: {mask: $bright}}
            outputs: {count: $labels.count}
        """)
    )
    assert "labels: cannot be exported" in export("Export to ONNX…") and not Path("made.onnx").exists()
    hands.session.select(["bright"])
    assert "Wrote" in export("Export up to the selection…")
    assert onnxruntime_outputs("made.onnx", {"x": np.array([[6, 5, 4]])})["bright"].tolist() == [[True, False, False]]
