"""The vision nodes in a real window: Live gives what a run does, and a stream is opened only after asking."""

from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import QPoint

from clflow.dataflow.loading import examples
from tests.editor.hands import until
from tests.editor.test_journeys import value_of
from tests.streams import Camera
from tests.support import write
from tests.workflows.test_detect_tasks import exported
from tests.workflows.test_examples import SAMPLES

pytestmark = pytest.mark.slow


def problems(hands):
    return list(map(str, hands.session.findings.problems))


def test_a_formula_has_a_socket_for_each_name_and_a_region_is_typed_or_wired(hands):
    hands.open(
        write(f"""
        nodes:
          read: {{op: io.ReadImage, with: {{path: {SAMPLES / "bracket-template.png"}}}}}
          bore: {{op: vision.FitCircle, with: {{image: $read}}}}
          disc: {{op: image.Region, with: {{like: $read}}}}
          cut:  {{op: math.Expression, with: {{expression: "picture * mask"}}}}
    """)
    )
    hands.keys("Ctrl+0")
    assert [label for label, _ in hands.face("cut").inputs] == ["picture", "mask"]
    hands.click(hands.card("bore"))
    hands.set_field("region", "{circle: [45, 40, 11]}")
    for source, target, row in (("bore", "disc", 1), ("read", "cut", 0), ("disc", "cut", 1)):
        hands.wire(source, target, row)
        hands.settle()
    assert hands.data["nodes"]["bore"]["with"]["region"] == {"circle": [45, 40, 11]} and not problems(hands)
    hands.keys("Ctrl+0")
    assert np.count_nonzero(value_of(hands, "cut")) == pytest.approx(np.pi * 12**2, rel=0.03)


def test_an_edit_after_a_model_still_knows_its_task(hands):
    exported(np.ones((4, 2)), {"task": "segment"}, prototypes=np.ones((2, 40, 40), np.float32))
    text = examples()["detect"].read_text().replace("data/", f"{SAMPLES}/").replace("default: 640", "default: 160")
    Path("detect.yaml").write_text(text.replace("model: {type: path,", "model: {type: path, default: model.onnx,"))
    hands.open("detect.yaml")
    hands.session.select(["all"])
    hands.settle()
    hands.set_field("score", "0.5")
    hands.settle()
    computed = hands.session.findings.previewed.computed
    assert "all" in computed and "yolo" not in computed and not problems(hands)
    assert hands.face("boxes").outputs[0][1].remark == "8 columns"


def test_a_files_own_stream_is_opened_only_after_asking(hands):
    with Camera(rate=50, first=1 << 19) as camera:
        hands.open(write(f"nodes: {{read: {{op: io.ReadVideo, with: {{path: '{camera.address}'}}}}}}"))
        assert not camera.passwords
        hands.press_button("Open it")
        until(lambda: camera.passwords)
        frame = value_of(hands, "read")
    assert frame.shape == (48, 160, 3) and frame[:, -4:].min() > 128


def test_a_dropped_streams_password_opens_it_and_stays_out_of_the_document(hands):
    with Camera(rate=50) as camera:
        address = camera.address.replace("video", "secret")
        hands.drop_text(address.replace("://", "://me:s3cret@"), hands.of(hands.canvas, QPoint(120, 40)))
        until(lambda: camera.passwords)
    assert camera.passwords[0] == "me:s3cret"
    assert address in hands.session.document.text and "s3cret" not in hands.session.document.text
