"""Time the editor's window, off screen at 1280 × 720, from an input event to the picture that shows its result."""

import argparse
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import chdir, contextmanager
from pathlib import Path

import cv2
from PySide6.QtCore import QEvent, QObject, QPoint, Qt, QTimer
from PySide6.QtWidgets import QApplication

from clflow.app.editor.views.window import Window
from clflow.app.garbage_collector import collect_seldom
from clflow.dataflow.loading import examples
from tests.benchmarks.contest import blocks
from tests.editor.hands import Hands, pause, until
from tests.support import PHOTOS, write
from tests.workflows.test_examples import SAMPLES

TURNS = 15


def milliseconds(hands, act, done):
    start = time.perf_counter()
    act()
    until(done, step=0.002)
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
    hands.find("n0")
    times = []
    for size in range(17, 17 + TURNS):
        hands.fill(hands.window.properties.fields["shape"].text, f"[8, 16, {size}]")
        shape = (8, 16, size)
        times.append(milliseconds(hands, lambda: hands.keys("Return"), lambda x=shape: has_shape(hands, "n499", x)))
        hands.settle()
    hands.window.files.save()
    return statistics.median(times)


def picture_changes(hands):
    """A test of whether the viewer has been given something new."""
    picture = hands.window.viewer.main.picture
    before = picture.overlay
    return lambda: picture.overlay is not before


def dragging(hands, start, step):
    """The median time from a move of the mouse to the picture that shows its result."""
    times = []
    hands.hold(start)
    for turn in range(1, TURNS + 3):
        place = start + step * turn
        times.append(milliseconds(hands, lambda x=place: hands.move(x), picture_changes(hands)))
        pause(0.02)
    hands.release(place)
    hands.settle()
    return statistics.median(times[2:])


def open_photos(hands):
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
          mask:  {op: image.Threshold, with: {image: $gray, value: 60}}
          width: {op: vision.Caliper, with: {image: $gray, region: {line: [500, 300, 1400, 300]}}}
        """)
    )


def sliding(hands, name, port, shown):
    hands.find(name)
    hands.session.inspect(shown)
    hands.excerpt()
    return dragging(hands, hands.grip(hands.named(f"{port} slider")), QPoint(2, 0))


def pulling(hands):
    hands.find("width")
    hands.excerpt()
    pause(0.1)
    return dragging(hands, hands.pixel(1400, 300), QPoint(0, 3))


@contextmanager
def watching_pauses(pauses):
    ticks, timer = [time.perf_counter()], QTimer(interval=2)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start()
    yield
    timer.stop()
    pauses.append(max(later - earlier for earlier, later in itertools.pairwise(ticks)) * 1e3)


def longest_pause(hands):
    with watching_pauses(pauses := []):
        hands.click(hands.window.toolbar.run)
        hands.settle()
    return pauses[0]


def playing(hands, pauses):
    """Frames a second that were painted. The video has 60, so that it sets no limit."""
    filters = "-vf scale=1280:720,noise=alls=6:allf=t,setpts=N/60/TB -r 60 -pix_fmt yuv420p"
    subprocess.run(
        ["ffmpeg", "-v", "error", "-stream_loop", "1", "-i", SAMPLES / "road.mp4", *filters.split(), "road.mp4"],
        check=True,
    )
    Path("motion.yaml").write_text(examples()["motion"].read_text().replace("data/belt.mp4", "road.mp4"))
    hands.open("motion.yaml")
    hands.find("tinted")
    player, picture, painted = hands.session.player, hands.window.viewer.main.picture, set()
    for _ in range(2):
        player.step(1)
        hands.settle()

    class Counter(QObject):
        def eventFilter(self, _, event):
            if event.type() == QEvent.Type.Paint:
                painted.add(player.shown.index)
            return False

    picture.installEventFilter(counter := Counter())
    with watching_pauses(pauses):
        start = time.perf_counter()
        hands.click(hands.named("Play or pause"))
        until(lambda: not player.playing)
    picture.removeEventFilter(counter)
    return len(painted) / (time.perf_counter() - start)


def listing(hands, pauses):
    """Seconds until 20,000 items are listed, and frames a second while they scroll."""
    Path("many").mkdir()
    small = cv2.imencode(".jpg", cv2.imread(PHOTOS / "coffee.png")[::4, ::4])[1].tobytes()
    for number in range(20_000):
        Path(f"many/{number:05}.jpg").write_bytes(small)
    file, items = write("nodes: {read: {op: io.ReadImage, with: {path: many}}}"), hands.window.items
    with watching_pauses(pauses):
        taken = milliseconds(hands, lambda: hands.window.files.open(file), lambda: items.scrubber.maximum() == 19_999)
        hands.settle()
        frames, start = 300, time.perf_counter()
        for frame in range(frames):
            items.strip.horizontalScrollBar().setValue(frame * 500)
            pause()
    return taken / 1e3, frames / (time.perf_counter() - start)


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
        open_photos(hands)
        with watching_pauses(pauses := []):
            print(f"| a caliper's handle to its edges, 1080p | {pulling(hands):.0f} ms |")
            print(f"| a threshold's slider to its mask, 1080p | {sliding(hands, 'mask', 'value', 'mask'):.0f} ms |")
            print(f"| a blur's slider to its Sobel edges, 1080p | {sliding(hands, 'soft', 'sigma', 'slope'):.0f} ms |")
        hands.window.files.save()
        pauses.append(longest_pause(hands))
        print(f"| play `motion` at 720p | {playing(hands, pauses):.0f} frames/s |")
        seconds, rate = listing(hands, pauses)
        print(f"| list a folder of 20,000 photos | {seconds:.1f} s |")
        print(f"| scroll through them | {rate:.0f} frames/s |")
        print(f"| longest pause of the window in those, and in a run of 100 photos | {max(pauses):.0f} ms |")
        hands.window.close()
        application.quit()


if __name__ == "__main__":
    main()
