"""Whole tasks, by mouse and keyboard, with the real engine behind the window."""

import difflib
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import cv2
import numpy as np
import onnx
import psutil
import pytest
from onnx import helper
from PySide6.QtCore import QPoint

from clflow.app.editor.views.recovery import state_folder
from tests.editor.hands import until
from tests.support import PHOTOS, files_in, model_of, onnxruntime_outputs, relative_error, write

pytestmark = pytest.mark.slow

COMMANDS = Path(sys.executable).parent
BRANCHES = f"""
    nodes:
      read:  {{op: io.ReadImage, with: {{path: {PHOTOS / "coffee.png"}}}}}
      soft:  {{op: image.GaussianBlur, with: {{image: $read, sigma: 2}}}}
      gray:  {{op: image.Gray, with: {{image: $soft}}}}
      small: {{op: image.Resize, with: {{image: $soft, width: 100, height: 80}}}}
      both:  {{op: Max, with: {{data_0: [$gray, $soft]}}}}
"""


def thumbnail(hands, name):
    return hands.session.findings.thumbnail(name, hands.face(name).picture)[1]


def value_of(hands, name):
    hands.settle()
    hands.click(hands.output(name))
    return hands.excerpt()


def test_a_workflow_made_from_nothing_writes_what_the_command_does(hands):
    shutil.copy(PHOTOS / "coffee.png", "photo.png")
    assert hands.window.start.isVisible()
    hands.drop_file(Path("photo.png").absolute(), hands.on_board(70, 0))
    for number, op in enumerate(("gray", "gaussianblur", "sobel"), 1):
        hands.drag_in(op, hands.on_board(70 + 240 * number, 0))
    for source, target in (("read_image", "gray"), ("gray", "gaussian_blur"), ("gaussian_blur", "sobel")):
        hands.wire(source, target)
    hands.settle()
    assert str(hands.face("sobel").outputs[0][1]) == "f32 400×600×1"

    hands.click(hands.card("gaussian_blur"))
    slider, edges = hands.window.properties.fields["sigma"].slider, [thumbnail(hands, "sobel")]
    before = hands.session.document.text
    hands.hold(grip := hands.grip(slider))
    for step in (20, 40, 60):
        hands.move(grip + QPoint(step, 0))
        hands.settle()
        previewed = hands.session.findings.previewed
        assert not np.array_equal(thumbnail(hands, "sobel"), edges[-1])
        assert (previewed.computed, previewed.kernels_built * (step > 20)) == (["gaussian_blur", "sobel"], 0)
        edges.append(thumbnail(hands, "sobel"))
    hands.release(grip + QPoint(60, 0))
    hands.keys("Ctrl+Z")
    assert hands.session.document.text == before
    hands.keys("Ctrl+Shift+Z")

    hands.drag(hands.output("sobel"), hands.on_board(800, 320))
    hands.type("writeim")
    hands.keys("Return")
    hands.settle()
    assert "write .tif" in " ".join(hands.face("write_image").lines)
    hands.set_field("path", "{stem}-result.tif")
    hands.settle()
    assert not Path("out").exists()
    hands.answer_dialog(lambda: hands.keys("Ctrl+S"), Path("mine.yaml").absolute())
    hands.click(hands.window.toolbar.run)
    until(lambda: "1 of 1 done" in hands.status)
    subprocess.run([COMMANDS / "run-workflow", "mine.yaml", "--out", "again"], check=True)
    assert files_in("again") == files_in("out")
    shown = value_of(hands, "sobel")
    np.testing.assert_array_equal(cv2.imread("again/photo-result.tif", cv2.IMREAD_UNCHANGED), shown)


def test_a_branch_on_another_device(hands, cpu, twin):
    hands.open(write(f"    device: {cpu}\n{BRANCHES}"))
    expected = value_of(hands, "both")
    assert not any(wire.dashed for wire in hands.session.board.wires)
    hands.choose(hands.chip("gray"), str(twin))
    hands.click(hands.window.toolbar.run)
    np.testing.assert_array_equal(value_of(hands, "both"), expected)
    dashed = {(x.source.face.name, x.target.face.name) for x in hands.session.board.wires if x.dashed}
    assert dashed == {("soft", "gray"), ("gray", "both")}
    hands.show_tab("Timeline")
    bars = hands.window.timeline.bars
    awaited = {(bars[each].track.split()[0], bar.track.split()[0]) for bar in bars for each in bar.waits}
    assert awaited >= {(str(cpu), str(twin)), (str(twin), str(cpu))}
    timeline = hands.window.timeline
    bar = max((each for each in bars if each.node == "soft"), key=lambda each: each.end - each.start)
    hands.click(hands.of(timeline, timeline.box(bar).center().toPoint()))
    assert hands.session.selection == ["soft"]


@pytest.fixture
def model():
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["a"], "first", pads=[1] * 4),
        helper.make_node("Relu", ["a"], ["b"], "middle"),
        helper.make_node("Conv", ["b", "w2"], ["c"], "second", pads=[1] * 4),
        helper.make_node("Add", ["b", "c"], ["y"], "last"),
    ]
    weights = {name: random.normal(size=(12, depth, 3, 3)).astype("f") for name, depth in (("w1", 3), ("w2", 12))}
    x = random.normal(size=(1, 3, 24, 32)).astype("f")
    made = model_of(nodes, {"x": x}, ["y", "b"], weights)
    made.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, x.shape))
    onnx.save(made, "net.onnx")
    np.save("x.npy", x)
    return onnxruntime_outputs(made, {"x": x})


def test_looking_into_a_model(hands, model):
    hands.answer_dialog(lambda: hands.keys("Ctrl+O"), Path("net.onnx").absolute())
    until(lambda: "middle" in hands.session.board.cards)
    hands.checked()
    cards = hands.session.board.cards
    assert [cards[name].x for name in ("x", "first", "middle", "second", "last")] == [0, 260, 520, 780, 1040]
    assert str(hands.face("middle").outputs[0][1]) == "f32 1×12×24×32"

    hands.drop_file(Path("x.npy").absolute(), hands.card("x"))
    hands.click(hands.window.toolbar.run)
    until(lambda: "1 of 1 done" in hands.status)
    assert relative_error(np.load("out/y.npy"), model["y"]) < 1e-5
    sheet = value_of(hands, "middle")
    assert hands.window.viewer.main.slicing.mode.currentText() == "Channels"
    assert relative_error(sheet[:24, 33:65], model["b"][0, 1]) < 1e-5

    hands.choose(hands.window.toolbar.colouring, "time")
    until(lambda: 1 in (hands.face(name).heat for name in ("first", "second")))
    hands.choose(hands.window.toolbar.colouring, "error against float16")
    until(lambda: hands.face("last").figure.startswith("error"))
    assert 1e-5 < hands.session.findings.compared.errors["last"] < 1e-2

    Path("kept").mkdir()
    hands.answer_dialog(lambda: hands.keys("Ctrl+S"), Path("kept/net.yaml").absolute())
    subprocess.run([COMMANDS / "run-workflow", "kept/net.yaml", "--out", "again"], check=True)
    assert files_in("again") == files_in("out")


def test_a_wrong_wire_is_explained_before_any_run(hands):
    hands.click(hands.window.toolbar.live)
    hands.open(write(BRANCHES))
    hands.wire("small", "both", 1)
    hands.checked()
    assert "[80, 100, 3]" in " ".join(hands.face("both").lines)
    hands.show_tab("Problems (1)")
    assert "Line 7: both" in hands.window.problems.item(0).text()
    assert hands.session.findings.previewed.forms == {}
    hands.keys("Ctrl+Z")
    hands.checked()
    assert (hands.face("both").lines, hands.window.problems.problems) == ((), [])
    assert not hands.session.document.modified


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_one_changed_value_is_one_changed_line(hands, ending):
    text = f"""\
# Written by hand.
version: 1

nodes:
    read:
        op: io.ReadImage   # any photo
        with: {{ path: '{PHOTOS / "coffee.png"}' }}

    # Not too much.
    soft:
        op: image.GaussianBlur
        with:
            sigma:   2.50    # pixels
            image: "$read"
""".replace("\n", ending).encode()
    Path("mine.yaml").write_bytes(text)
    hands.open("mine.yaml")
    hands.keys("Ctrl+S")
    assert Path("mine.yaml").read_bytes() == text
    hands.click(hands.card("soft"))
    hands.set_field("sigma", "4")
    hands.keys("Ctrl+S")
    lines = (each.decode().splitlines(keepends=True) for each in (text, Path("mine.yaml").read_bytes()))
    changed = [line for line in difflib.ndiff(*lines) if line[0] in "+-"]
    assert changed == [f"{sign}             sigma:   {x}    # pixels{ending}" for sign, x in (("-", "2.50"), ("+", 4))]


GATE = """
import time
from pathlib import Path
from clflow.ops import op

@op("my.Gate")
def gate(x):
    while x.max() == 39 or (x.max() >= 20 and not Path("go").exists()):
        time.sleep(0.01)
    return x
"""


def test_stepping_through_a_folder_and_stopping_half_way(hands):
    Path("photos").mkdir()
    for number in range(40):
        cv2.imwrite(f"photos/{number:03}.png", np.full((60, 80), number, np.uint8))
    Path("gate.py").write_text(GATE)
    hands.open(
        write("""
        plugins: [gate.py]
        nodes:
          read: {op: io.ReadImage, with: {path: photos}}
          gate: {op: my.Gate, with: {x: $read}}
          soft: {op: image.GaussianBlur, with: {image: $gate, sigma: 9}}
          save: {op: io.WriteImage, with: {image: $soft, path: "{stem}.png"}}
        """)
    )
    hands.press_button("Allow its code")
    hands.settle()
    toolbar = hands.window.toolbar
    for _ in range(3):
        hands.click(hands.named("Next item"))
    hands.keys("Alt+Left")
    assert (value_of(hands, "soft") == 2).all()
    assert (hands.named("Go to item").value(), hands.window.items.place.text().split()) == (3, ["of", "40", "002.png"])
    hands.click(toolbar.run)
    until(lambda: hands.window.progress.isVisible() and Path("out/010.png").exists())
    hands.click(toolbar.stop)
    Path("go").touch()
    until(lambda: hands.status.startswith("Stopped"))
    written = sorted(Path("out").glob("*.png"))
    assert 10 < len(written) < 40
    assert all((cv2.imread(each) == int(each.stem)).all() for each in written)


KERNEL = """
    nodes:
      mine:
        op: opencl.Kernel
        with:
          outputs: {y: {dtype: int32, shape: [4]}}
          source: |
            kernel void mine(int how, global volatile int *y) {
                y[get_global_id(0)] = 7;
                while (how == 1) y[0]++;
                if (how == 2) *(global volatile int *)8 = 1;
            }
        args: {how: 0}
"""


def test_endless_and_crashing_kernels_leave_the_window_working(hands, cpu):
    hands.open(write(f"    device: {cpu}\n{KERNEL}"))
    assert hands.session.findings.previewed.forms == {}
    hands.press_button("Allow its code")
    assert value_of(hands, "mine").tolist() == [7] * 4
    hands.set_field("how", "1")
    hands.click(hands.window.toolbar.run)
    endless = hands.session.engines.runner.process
    times = psutil.Process(endless.pid).cpu_times
    idle = times().user
    until(lambda: times().user > idle + 1)  # which nothing but the loop takes
    assert hands.session.engines.busy
    hands.click(hands.window.toolbar.stop)
    until(lambda: hands.status == "Stopped." and endless.poll() is not None)

    hands.set_field("how", "2")
    until(lambda: "crashed" in " ".join(hands.face("mine").lines))
    assert hands.session.document.text == Path("flow.yaml").read_text().replace("{how: 0}", "{how: 2}")

    hands.set_field("how", "0")
    hands.click(hands.window.toolbar.run)
    until(lambda: "1 of 1 done" in hands.status)
    assert (value_of(hands, "mine").tolist(), hands.face("mine").lines) == ([7] * 4, ())


@pytest.fixture
def xdotool():
    """Its `environment` leads other processes to its display."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x860x24", "-nolisten", "tcp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        environment = os.environ | {"DISPLAY": f":{server.stdout.readline().strip()}", "QT_QPA_PLATFORM": "xcb"}

        def do(words):
            subprocess.run(["xdotool", *words.split()], env=environment, check=True, timeout=120, capture_output=True)

        do.environment = environment
        yield do
        server.terminate()


def test_work_dragged_in_with_a_real_mouse_is_offered_back_after_a_kill(start, xdotool):
    def unsaved():
        return "".join(each.read_text() for each in state_folder().glob("unsaved/*.json"))

    def after(words, event):
        xdotool(words)
        return next(line.split()[1:] for line in editor.stdout if line.startswith(event))

    command = [sys.executable, "-m", "tests.editor.observed", write("name: Mine\n")]
    environment = xdotool.environment | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as editor:
        watchdog = threading.Timer(120, editor.kill)
        watchdog.start()
        try:
            x, y, left, top = map(int, after("search --sync --onlyvisible --name clflow", "placed"))
            after(f"mousemove {x} {y} mousedown 1", "pressed")
            after(f"mousemove {x + 3} {y}", "moved")
            after(f"mousemove {x + 30} {y} mousemove {x + 40} {y}", "dragging")
            after(f"mousemove {left + 40} {top + 30} mousemove {left + 50} {top + 30}", "entered")
            xdotool("mouseup 1")
            until(lambda: "io.ReadImage" in unsaved(), 60)
        finally:
            watchdog.cancel()
            editor.send_signal(signal.SIGKILL)
    assert Path("flow.yaml").read_text() == "version: 1\nname: Mine\n"
    hands = start()
    hands.press_button("Restore")
    hands.keys("Ctrl+S")
    assert "read_image: {op: io.ReadImage}" in Path("flow.yaml").read_text()
    assert (unsaved(), start().window.banners.shown) == ("", {})
