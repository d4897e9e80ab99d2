"""Time the editor's window, off screen at 1280 × 720, from an input event to the picture that shows its result."""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import cv2
from PySide6.QtCore import QPoint, Qt, QTimer
from PySide6.QtWidgets import QApplication

from clflow.app.editor.views.window import Window
from clflow.app.garbage_collector import collect_seldom
from tests.benchmarks.contest import blocks
from tests.editor.hands import Hands, pause, until
from tests.support import PHOTOS, write

TURNS = 15


def milliseconds(hands, act, done):
    start = time.perf_counter()
    act()
    until(done)
    pause()  # for the repaint
    return (time.perf_counter() - start) * 1e3


def has_shape(hands, name, shape):
    return name in hands.session.board.cards and hands.face(name).outputs[0][1].shape == shape


def opening(hands):
    file = blocks(2000)
    taken = milliseconds(hands, lambda: hands.window.files.open(file), lambda: has_shape(hands, "n1999", (8, 16, 16)))
    hands.settle()
    return taken


def panning(hands, zoom):
    hands.canvas.zoom_by(zoom / hands.canvas.zoom)
    middle, frames, start = hands.of(hands.canvas), 120, time.perf_counter()
    for _ in range(frames // 10):
        hands.hold(middle, *(middle - QPoint(30 * n, 0) for n in range(1, 11)), button=Qt.MouseButton.MiddleButton)
        hands.release(middle - QPoint(300, 0), Qt.MouseButton.MiddleButton)
    return frames / (time.perf_counter() - start)


def editing(hands):
    hands.open(blocks(500))
    hands.click(hands.card("n0"))
    times = []
    for size in range(17, 17 + TURNS):
        hands.fill(hands.window.properties.fields["shape"].text, f"[8, 16, {size}]")
        shape = (8, 16, size)
        times.append(milliseconds(hands, lambda: hands.keys("Return"), lambda x=shape: has_shape(hands, "n499", x)))
        hands.settle()
    hands.window.files.save()
    return statistics.median(times)


def sliding(hands):
    Path("photos").mkdir()
    for number in range(100):
        cv2.imwrite(f"photos/{number}.jpg", cv2.resize(cv2.imread(PHOTOS / "coffee.png"), (1920, 1080)))
    hands.open(
        write("""
        nodes:
          read:  {op: io.ReadImage, with: {path: photos}}
          gray:  {op: image.Gray, with: {image: $read}}
          soft:  {op: image.GaussianBlur, with: {image: $gray, sigma: 1}}
          slope: {op: image.Sobel, with: {image: $soft}}
          save:  {op: io.WriteImage, with: {image: $slope, path: "{stem}.jpg"}}
        """)
    )
    hands.keys("Ctrl+0")
    hands.click(hands.output("slope"))
    hands.excerpt()
    hands.session.select(["soft"])
    pause()
    pane, times = hands.window.inspector.main, []
    hands.hold(grip := hands.grip(hands.window.properties.fields["sigma"].slider))
    for step in range(1, TURNS + 1):
        place, before = grip + QPoint(2 * step, 0), pane.excerpt
        times.append(milliseconds(hands, lambda x=place: hands.move(x), lambda x=before: pane.excerpt is not x))
        hands.settle()
    hands.release(place)
    hands.window.files.save()
    return statistics.median(times)


def longest_pause(hands):
    ticks, timer = [], QTimer(interval=2)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start()
    hands.click(hands.window.toolbar.run)
    hands.settle()
    return max(later - earlier for earlier, later in itertools.pairwise(ticks)) * 1e3


def main():
    argparse.ArgumentParser("./dev bench editor", description=__doc__).parse_known_args()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ |= {"QT_QPA_PLATFORM": "offscreen", "XDG_STATE_HOME": scratch, "XDG_CONFIG_HOME": scratch}
        os.environ["QT_LOGGING_RULES"] = "default.warning=false"
        application = QApplication([])
        hands = Hands(Window())
        collect_seldom()
        hands.settle()
        print("\n| Editor | Measured |\n|---|--:|")
        print(f"| open, lay out and show the shapes of 2,000 nodes | {opening(hands) / 1e3:.1f} s |")
        slowest = min(panning(hands, zoom) for zoom in (1, 0.5, 0.3, 0.01))
        print(f"| pan them, at the slowest of four zooms | {slowest:.0f} frames/s |")
        print(f"| longest pause of the window while they run | {longest_pause(hands):.0f} ms |")
        print(f"| an edit that changes all shapes of 500 nodes | {editing(hands):.0f} ms |")
        print(f"| a blur's slider to its edges in the inspector, 1080p | {sliding(hands):.0f} ms |")
        print(f"| longest pause of the window over 100 such photos | {longest_pause(hands):.0f} ms |")
        hands.window.close()
        application.quit()


if __name__ == "__main__":
    main()
