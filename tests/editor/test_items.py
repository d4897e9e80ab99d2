"""Stepping, playing and scrubbing: what is shown for an item is what a run gives for it."""

import threading
from pathlib import Path

import cv2
import numpy as np
import pytest

from clflow.app.editor.engine import answers, past, reel
from clflow.app.editor.engine.inspection import Inspection
from clflow.app.editor.engine.previewing import Previewer
from clflow.app.editor.engine.requests import Preview, Subject
from clflow.app.editor.engine.workbench import Workbench
from clflow.dataflow import Workflow
from tests.editor.hands import until
from tests.streams import READ_NUMBER, Camera
from tests.support import write
from tests.workflows.test_examples import SAMPLES

READ = f"""
    nodes:
      read:   {{op: io.ReadVideo, with: {{path: {SAMPLES / "belt.mp4"}}}}}
      floats: {{op: Cast, with: {{input: $read, to: float32}}}}
      level:  {{op: ReduceMax, with: {{data: $part, keepdims: 0}}}}
      part:   {{op: ReduceSum, with: {{data: $floats, axes: [0, 2]}}}}
"""
STATES = {
    "two back": """
      last:   {op: flow.Previous, with: {value: $level}}
      result: {op: flow.Previous, with: {value: $last}}
    """,
    "a cycle": """
      before: {op: flow.Previous, with: {value: $result, initial: 0}}
      result: {op: math.Expression, with: {expression: a / 2 + b}, args: {a: $before, b: $level}}
    """,
    "an op's own": """
      moving: {op: vision.Background, with: {image: $read}}
      result: {op: ReduceMax, with: {data: $moving.background, axes: [0], keepdims: 0}}
    """,
}


class Live:
    """The engine's side of Live, with no window."""

    def __init__(self, text):
        self.said, self.file = [], Path(write(text)).absolute()
        self.interrupted, self.inspection = threading.Event(), Inspection(self.said.append)
        self.bench = Workbench()
        self.previewer = Previewer(self.bench, self.inspection, self.said.append, self.interrupted)

    def at(self, item, name="result"):
        self.previewer.preview(
            Preview(Subject(self.file.read_text(), self.file, item=item, allow_streams=True), playing=True)
        )
        return next(np.asarray(value) for (node, _), value in self.inspection.values.items() if node == name)


def run_gives(file):
    return [np.asarray(each.outputs["result"]) for each in Workflow.load(file).compile().stream({})]


@pytest.mark.parametrize("state", STATES)
def test_any_way_to_a_frame_gives_what_a_run_does(state, monkeypatch):
    monkeypatch.setattr(past, "_MOST_CHECKPOINTS", 1)
    live = Live(f"{READ.rstrip()}{STATES[state].rstrip()}\n    outputs: {{result: $result}}")
    expected = run_gives(live.file)
    last = len(expected) - 1
    for item in (last - 9, last - 8, 3, 2, 0, 1, last, 17, 16, last - 1):
        np.testing.assert_allclose(live.at(item), expected[item], rtol=1e-6)
    live.file.write_text(live.file.read_text().replace("belt.mp4", "belt.mp4, step: 2"))
    np.testing.assert_allclose(live.at(9), run_gives(live.file)[9], rtol=1e-6)


def test_an_item_that_fails_is_passed_over():
    frames()
    Path("frames/3.png").write_bytes(b"no picture")
    live = Live(FOLDER)
    results = list(Workflow.load(live.file).compile().stream({}))
    assert results[3].error
    np.testing.assert_array_equal(live.at(5), results[5].outputs["result"])


def test_catching_up_gives_way_to_a_newer_request_and_shows_nothing(monkeypatch):
    monkeypatch.setattr(past, "_INTERVAL", -1)
    live = Live(READ.rstrip() + STATES["a cycle"])
    first = live.at(0)
    live.said.clear()
    live.interrupted.set()
    assert live.at(20) == first
    assert not any(isinstance(each, answers.Shown) for each in live.said)


def test_a_stream_says_where_its_state_starts_once_older_frames_are_gone(monkeypatch):
    monkeypatch.setattr(reel, "_MOST_KEPT_FRAMES", 4)
    with Camera(rate=100) as camera:
        live = Live(f"""
    nodes:
      read:   {{op: io.ReadVideo, with: {{path: '{camera.address}'}}}}{READ_NUMBER.rstrip()}
      before: {{op: flow.Previous, with: {{value: $result, initial: 0}}}}
      result: {{op: Add, with: {{A: $before, B: $number}}}}
        """)
        numbers = [live.at(item, "number") for item in range(8)]
        assert live.at(5) == sum(numbers[:6])
        live.file.write_text(live.file.read_text().replace("initial: 0", "initial: 1"))
        assert live.at(6) == 1 + sum(numbers[4:7])
        live.bench.forget_sources()
    assert [each.since for each in live.said if isinstance(each, answers.Shown)][-1] == 4


def test_new_files_appear_and_the_item_stays_the_same(hands):
    Path("photos").mkdir()
    for name in "bd":
        cv2.imwrite(f"photos/{name}.png", np.full((60, 80), ord(name), np.uint8))
    hands.drop_file(Path("photos").absolute(), hands.of(hands.canvas))
    hands.click(hands.item(1))
    cv2.imwrite("photos/a.png", np.zeros((60, 80), np.uint8))
    player = hands.session.player
    until(lambda: player.items.count == 3 and len(player.items.thumbnails) == 3)
    hands.settle()
    assert (player.item, hands.excerpt()[0, 0]) == (2, ord("d"))
    assert [player.items.thumbnails[f"{name}.png"][0, 0, 0] for name in "abd"] == [0, ord("b"), ord("d")]


def test_the_picture_moves_during_a_run(hands):
    Path("photos").mkdir()
    for number in range(30):
        cv2.imwrite(f"photos/{number}.png", np.full((60, 80), number, np.uint8))
    Path("gate.py").write_text(
        "import os, time\nfrom clflow.ops import op\n@op('my.Gate')\ndef gate(x):\n"
        "    time.sleep(0 if os.path.exists('seen') or not x.any() else 0.1)\n    return x"
    )
    hands.open(
        write("""
        plugins: [gate.py]
        nodes:
          read: {op: io.ReadImage, with: {path: photos}}
          gate: {op: my.Gate, with: {x: $read}}
        outputs: {y: $gate}
        """)
    )
    hands.press_button("Allow its code")
    hands.settle()
    hands.click(hands.card("gate"))
    hands.keys("F5")
    until(lambda: hands.excerpt().any() and hands.session.engines.in_job)
    Path("seen").touch()
    until(lambda: "30 of 30" in hands.status)
    hands.settle()
    assert not hands.excerpt().any()


FOLDER = """
    nodes:
      read:   {op: io.ReadImage, with: {path: frames}}
      square: {op: Reshape, with: {data: $read, shape: [8, 8, 1]}}
      moving: {op: vision.Background, with: {image: $square, rate: 0.5}}
      result: {op: ReduceMax, with: {data: $moving.background, keepdims: 0}}
    outputs: {result: $result}
"""


def frames():
    Path("frames").mkdir()
    for number in range(6):
        cv2.imwrite(f"frames/{number}.png", np.full((8, 8), 10 * number, np.uint8))


def last_of_run():
    return list(Workflow.load("flow.yaml").compile().stream({}))[-1].outputs["result"].numpy()


def test_showing_an_item_that_does_not_fit_leaves_the_others_their_state():
    frames()
    cv2.imwrite("frames/2.png", np.zeros((5, 5), np.uint8))
    live = Live(FOLDER)
    live.at(2, "read")
    assert live.at(5) == last_of_run()


def test_rewriting_an_earlier_file_changes_the_state(hands):
    frames()
    hands.open(write(FOLDER))
    hands.click(hands.item(5))
    hands.settle()
    before = hands.face("result").headline
    cv2.imwrite("frames/0.png", np.full((8, 8), 255, np.uint8))
    expected = f"{last_of_run():.4g}"
    assert expected != before
    until(lambda: hands.face("result").headline == expected)


def test_an_item_that_cannot_be_computed_shows_nothing_of_the_one_before(hands):
    frames()
    hands.open(write(FOLDER))
    hands.session.replace_text("Typing", hands.session.document.text + "bogus: [")
    hands.settle()
    assert hands.window.viewer.notice.text() == "From before the latest edit"
    hands.click(hands.item(3))
    hands.settle()
    assert (hands.window.viewer.notice.text(), hands.face("result").headline) == ("This item has not been computed", "")


def test_verdicts_go_gray_at_an_edit_but_not_at_a_copy_or_a_move(hands):
    frames()
    Path("frames/3.png").write_bytes(b"no picture")
    hands.open(write(FOLDER))
    hands.keys("F5")
    until(lambda: "1 failed" in hands.status)
    hands.settle()
    items = hands.session.player.items
    assert items.verdicts["3.png"].state == "failed" and not hands.face("read").lines
    hands.click(hands.card("moving"))
    hands.keys("Ctrl+C", "Ctrl+Down", "Ctrl+Z")
    assert not items.stale
    hands.keys("F5")
    hands.set_field("rate", "0.25")
    hands.settle()
    assert items.stale and len(items.verdicts) == 6
