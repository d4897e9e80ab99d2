"""Streams that are served on loopback, and watched folders."""

import functools
import json
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import pytest

from clflow.dataflow import Workflow, WorkflowError
from tests.app import forked
from tests.app.test_commands import command
from tests.app.test_resume import prepare
from tests.streams import READ_NUMBER, Camera, numbered
from tests.support import files_in, rows_of, write
from tests.videos import make_video, steady

pytestmark = pytest.mark.slow


def flow(more="", ports=""):
    return write(f"""
    inputs: {{video: {{type: path}}}}
    outputs: {{number: $number}}
    nodes:
      read:   {{op: io.ReadVideo, with: {{path: $video{ports}}}}}{READ_NUMBER}
      row:    {{op: table.Make, with: {{columns: {{number: $number}}}}}}
      rows:   {{op: io.WriteTable, with: {{table: $row, path: numbers.csv}}}}
      {more}
    """)


def numbers(path="out/numbers.csv", column="number"):
    return [int(row[column]) for row in rows_of(path)] if Path(path).exists() else []


@contextmanager
def live(*words):
    with forked.started("run-workflow", [*words, "--json"]) as process:

        def until(condition):
            while not condition():
                assert process.poll() is None, process.communicate()
                time.sleep(0.005)

        process.until = until
        yield process


def interrupted(process):
    process.send_signal(signal.SIGINT)
    printed, said = process.communicate()
    assert process.returncode == 130 and "Traceback" not in said
    return json.loads(printed), said


def test_a_result_leaves_before_the_next_frame_comes_and_slow_work_gets_the_latest():
    with Camera() as camera, closing(Workflow.load(flow()).compile().stream({"video": camera.address})) as results:
        camera.release(8)  # FFmpeg looks at a few to tell the format
        while next(results).outputs["number"].numpy() < 7:
            pass
        for number in range(8, 12):
            camera.release()
            result = next(results)
            assert result.outputs["number"].numpy() == numbers()[-1] == number
            assert result.name == f"http://127.0.0.1:{camera.server_port}#{number + 1}"
        camera.release(300)
        taken = 0
        while next(results).outputs["number"].numpy() < 311:
            taken += 1
            time.sleep(0.05)  # the slow work
        assert taken < 100


def test_a_server_that_goes_and_returns_loses_no_result_and_no_password_shows():
    more = "save: {op: io.WriteImage, with: {image: $read, path: '{name}.png'}}"
    camera = Camera(rate=100)
    port = camera.server_port
    with live(flow(more), f"video=http://user:hunter2@127.0.0.1:{port}/secret?token=hunter2") as process:
        with camera:
            process.until(lambda: len(numbers()) > 5)
        process.until(lambda: "was lost" in process.said())
        with Camera(port, first=50_000, rate=100) as again:
            process.until(lambda: numbers()[-1] > 50_005)
            summary, said = interrupted(process)
    assert camera.passwords == again.passwords == ["user:hunter2"]
    assert f"http://127.0.0.1:{port} was lost" in said and "is back" in said
    rows = rows_of("out/numbers.csv")
    assert numbers() == sorted(set(numbers())) and len(rows) - summary["done"] in (0, 1)
    assert summary["dropped"] + summary["done"] >= int(rows[summary["done"] - 1]["item"].partition("#")[2])
    written = [said, json.dumps(summary), *map(str, Path().rglob("*"))]
    written += [path.read_text("latin-1") for path in Path().rglob("*") if path.is_file()]
    assert "hunter2" not in "".join(written)


def test_after_a_kill_tables_are_whole_and_videos_play_and_the_next_run_keeps_them():
    endings = ("mp4", "mkv", "webm")
    nodes = [f"{each}: {{op: io.WriteVideo, with: {{frame: $read, path: copy.{each}}}}}" for each in endings]
    nodes.append("json: {op: io.WriteTable, with: {table: $row, path: numbers.json}}")
    with Camera(rate=50) as camera:
        with live(flow("\n      ".join(nodes)), f"video={camera.address}") as process:
            process.until(lambda: len(numbers()) > 20)
            process.kill()
        first = files_in("out")
        assert [row["number"] for row in json.loads(first["numbers.json"])][:20] == numbers()[:20]
        for ending in endings:
            with av.open(f"out/copy.{ending}") as video:
                frames = [frame.to_ndarray(format="gray") for frame in video.decode(video=0)]
            assert len(frames) >= len(numbers()) - 2
            assert ((frames[15] > 128) == (numbered(numbers()[15]) > 128)).all()
        ended = command("run-workflow", flow(ports=", stop: 3"), f"video={camera.address}")
    assert Path("out/numbers.1.csv").read_bytes() == first["numbers.csv"] and "kept under new names" in ended.stderr


def test_a_recording_behind_an_address_is_read_whole_and_ends():
    make_video("clip.mkv", steady(40))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=Path.cwd())
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        ended = command(
            "run-workflow", flow(ports=", step: 2"), f"video=http://127.0.0.1:{server.server_port}/clip.mkv", "--json"
        )
        server.shutdown()
    assert [json.loads(ended.stdout)[each] for each in ("done", "dropped")] == [20, 0]


@pytest.mark.parametrize(("scheme", "words"), [("udp", "-f mpegts"), ("rtmp", "-listen 1 -f flv")])
def test_h264_from_ffmpeg(scheme, words):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs FFmpeg")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"{scheme}://127.0.0.1:{unused.getsockname()[1]}"
    cv2.imwrite("frame.png", numbered(1234))
    sending = f"ffmpeg -v error -re -loop 1 -i frame.png -c:v libx264 -tune zerolatency -g 10 {words} {address}"
    with subprocess.Popen(sending.split(), stdin=subprocess.DEVNULL) as server:
        try:
            while not psutil.Process(server.pid).net_connections():
                time.sleep(0.005)
            results = list(Workflow.load(flow(ports=", stop: 20")).compile().stream({"video": address}))
        finally:
            server.kill()
    assert numbers() == [1234] * len(results) and results[-1].name == f"{address}#20"


def test_what_cannot_be_opened_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unused.getsockname()[1]}"
        address = f"rtsp://me:hunter2@{place}/a"
        for words, message in (
            ([flow(), f"video={address}", "--debug"], f"cannot open rtsp://{place}: Connection refused"),
            ([flow(), "video=camera:9876"], "cannot open camera:9876: there is no /dev/video9876"),
            ([flow(), f"video={address}", "--resume"], "--resume cannot go with a stream"),
            ([flow(), f"video={address}", "--cluster", "local"], "--cluster cannot go with a stream"),
            ([flow(), address], "is not NAME=VALUE"),
            (["edges", f"photo={address}"], "only io.ReadVideo opens"),
            (["edges", "--watch"], "--watch needs a source that is a folder"),
        ):
            said = command("run-workflow", *words, status=2).stderr
            assert message in said and "hunter2" not in said


def test_a_workflows_own_address_is_not_opened():
    with Camera(rate=100) as camera:
        own = write(f"nodes: {{read: {{op: io.ReadVideo, with: {{path: '{camera.address}'}}}}}}")
        with pytest.raises(WorkflowError, match="only if it is given for the run"):
            Workflow.load(own).compile().stream()
    assert not camera.passwords


def test_a_watched_folder_gives_each_file_once_it_is_whole():
    job = prepare(2)
    whole = cv2.imencode(".png", np.full((300, 300, 3), 77, np.uint8))[1].tobytes()
    peaks = functools.partial(numbers, "in/peaks.csv", "peak")
    with live(job, "--watch", "--out", "in") as process:
        process.until(lambda: peaks() == [1, 2])
        Path("in/slow.png").write_bytes(whole[:-40])
        process.until(lambda: "slow.png seems half-written" in process.said())
        cv2.imwrite("in/quick.png", np.full((9, 9), 40, np.uint8))
        process.until(lambda: peaks() == [1, 2, 41])
        Path("in/slow.png").write_bytes(whole)
        process.until(lambda: peaks() == [1, 2, 41, 78])
        cv2.imwrite("in/0.png", np.full((9, 9), 50, np.uint8))
        process.until(lambda: len(peaks()) == 5)
        summary, _ = interrupted(process)
    assert peaks() == [1, 2, 41, 78, 51] and not summary["failed"] and Path("in/slow-soft.png").exists()
    cv2.imwrite("in/later.png", np.full((9, 9), 60, np.uint8))
    with live(job, "--watch", "--out", "in", "--resume") as process:
        process.until(lambda: sorted(peaks()) == [2, 41, 51, 61, 78])
        assert interrupted(process)[0]["resumed"] >= 3


def test_an_empty_folder_can_be_watched():
    job = prepare(0)
    with live(job, "--watch") as process:
        process.until(lambda: "Watching" in process.said())
        cv2.imwrite("in/a.png", np.full((9, 9), 40, np.uint8))
        process.until(lambda: numbers("out/peaks.csv", "peak") == [41])
        process.kill()
