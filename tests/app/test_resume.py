"""Stopping a run and going on, and long runs, as real processes."""

import json
import os
import pty
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.app import forked
from tests.app.test_commands import BIN, command
from tests.support import files_in, rows_of, with_peak_memory, write
from tests.videos import make_video, steady

pytestmark = pytest.mark.slow

JOB = """
    inputs: {source: {type: path, default: in}, gain: {type: int, default: 1}}
    nodes:
      read: {op: io.ReadImage, with: {path: $source}}
      soft: {op: image.GaussianBlur, with: {image: $read, sigma: 6}}
      more: {op: Add, with: {A: $soft, B: $gain}}
      peak: {op: ReduceMax, with: {data: $more, keepdims: 0}}
      fine: {op: Less, with: {A: $peak, B: 250}}
      gate: {op: flow.Check, with: {condition: $fine, message: too bright}}
      bit:  {op: Mod, with: {A: $peak, B: 2}}
      word: {op: Cast, with: {input: $bit, to: int64}}
      name: {op: table.Lookup, with: {indices: $word, path: names.txt}}
      row:  {op: table.Make, with: {columns: {peak: $peak, name: $name}}}
      rows: {op: io.WriteTable, with: {table: $row, path: peaks.csv}}
      all:  {op: io.WriteTensor, with: {tensor: $peak, path: peaks.npy}}
      save: {op: io.WriteImage, with: {image: $more, path: "{stem}-soft.png"}}
"""


def prepare(count, side=16):
    Path("in").mkdir()
    Path("names.txt").write_text("even\nodd\n")
    for number in range(count):
        cv2.imwrite(f"in/{number}.png", np.full((side, side, 3), number, np.uint8))
    return write(JOB)


def run(*words, status=0):
    ended = command("run-workflow", *words, "--json", status=status)
    return json.loads(ended.stdout) | {"said": ended.stderr}


@contextmanager
def running(*words, until):
    """A run that has got as far as to write a file of the pattern `until`."""
    with forked.started("run-workflow", words) as process:
        while not any(Path("out").glob(until)):
            assert process.poll() is None, process.communicate()
            time.sleep(0.005)
        yield process


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_was_stopped_twice_ends_as_an_unbroken_one(how):
    flow = prepare(200, 400)
    run(flow, "--out", "whole", "--mode", "sequential")
    for words, number in (([], 20), (["--resume"], 70)):
        with running(flow, *words, until=f"{number}-soft.png") as process:
            process.send_signal(how)
            said = process.communicate()[1]
        assert (process.returncode, "--resume goes on" in said) == (
            (130, True) if how == signal.SIGINT else (-9, False)
        )
    summary = run(flow, "--resume")
    assert summary["resumed"] >= 70 and summary["done"] + summary["resumed"] == 200
    assert files_in("out") == files_in("whole")


def test_resume_redoes_what_has_changed_and_no_more():
    flow = prepare(6)
    run(flow)
    Path(flow).write_text(Path(flow).read_text() + "# a remark\nlayout: {read: [0, 0]}\n")
    assert run(flow, "--resume")["done"] == 0

    cv2.imwrite("in/1.png", np.full((9, 9), 252, np.uint8))
    cv2.imwrite("in/2b.png", np.full((9, 9), 50, np.uint8))
    Path("in/4.png").unlink(), Path("out/5-soft.png").unlink()
    assert run(flow, "--resume", status=3)["done"] == 3
    assert [row["peak"] for row in rows_of("out/peaks.csv")] == ["1", "253", "3", "51", "4", "6"]
    again = run(flow, "--resume", status=3)
    assert (again["done"], again["rejected"]) == (0, [{"item": "1.png", "node": "gate", "message": "too bright"}])

    Path("names.txt").write_text("low\nhigh\n")
    assert "names.txt has changed" in run(flow, "--resume", status=3)["said"]
    assert rows_of("out/peaks.csv")[0]["name"] == "high"
    assert run(flow, "--resume", "gain=2", status=3)["done"] == 6
    Path(flow).write_text(Path(flow).read_text().replace("sigma: 6", "sigma: 5"))
    assert run(flow, "--resume", "gain=2", status=3)["done"] == 6


def test_a_failed_item_is_tried_again_and_results_beside_the_sources_are_not_sources():
    flow = prepare(3)
    Path("in/1.png").write_text("junk")
    assert run(flow, "--out", "in", status=1)["done"] == 2
    cv2.imwrite("in/1.png", np.ones((9, 9), np.uint8))
    assert run(flow, "--out", "in", "--resume")["done"] == 1
    assert [row["item"] for row in rows_of("in/peaks.csv")] == ["0.png", "1.png", "2.png"]


def test_a_damaged_journal_costs_only_time():
    flow = prepare(3)
    run(flow)
    next(Path("out").glob("*.journal")).write_bytes(b"junk" * 999)
    assert run(flow, "--resume")["done"] == 3


def test_a_video_that_was_stopped_is_done_again_and_says_so():
    Path("in").mkdir()
    make_video("in/a.mp4", steady(5)), make_video("in/b.mp4", steady(400), (120, 160))
    run("motion", "video=in", "--out", "whole")
    with running("motion", "video=in", until="a-motion.mp4") as process:
        seen = set()
        while len(seen) < 4:  # until the journal has frames of the second
            assert process.poll() is None
            seen.add(max(each.stat().st_mtime_ns for each in Path("out").glob("*.journal*")))
            time.sleep(0.005)
        process.kill()
    assert not Path("out/b-motion.mp4").exists()
    summary = run("motion", "video=in", "--resume")
    assert (summary["resumed"], summary["done"]) == (5, 400) and "b-motion.mp4 cannot be resumed" in summary["said"]
    assert files_in("out") == files_in("whole")


def test_ten_times_the_frames_take_no_more_memory():
    def peak(count):
        video = make_video(f"{count}.mp4", steady(count), (120, 160))
        ended, held = with_peak_memory([BIN / "run-workflow", "motion", f"video={video}"])
        assert ended.returncode == 0 and len(rows_of("out/motion.csv")) == count
        return held

    peak(3)  # builds the kernels
    assert peak(3000) < 1.1 * peak(300)


def test_a_terminal_gets_a_bar_with_rate_and_time_left():
    flow, (screen, terminal) = prepare(120, 600), pty.openpty()
    with subprocess.Popen([BIN / "run-workflow", flow], stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # which is how a terminal ends
            while part := os.read(screen, 1 << 16):
                shown += part
    assert all(each in shown for each in (b"/120", b"items/s", b"0:00:0", b"120 items done"))


def test_a_resumed_run_that_stops_early_keeps_the_rows_that_it_had():
    flow = prepare(5)
    run(flow)
    Path("in/1.png").write_text("junk")
    run(flow, "--resume", "--fail-fast", status=1)
    assert [row["item"] for row in rows_of("out/peaks.csv")] == ["0.png", "2.png", "3.png", "4.png"]
    assert "an earlier run wrote out/1-soft.png" in run(flow, "--resume", status=1)["said"]
