"""Time the results of a stream that is served on loopback, and follow the memory of a long run."""

import subprocess
import sys
import tempfile
import time
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import psutil

from clflow.dataflow import Workflow
from clflow.dataflow.loading import examples
from tests.benchmarks.contest import heading, options, row
from tests.streams import READ_NUMBER, Camera
from tests.support import write

SECONDS = 8
FRAMES = 100_000


def traffic():
    """The example, also reading each frame's number."""
    text = examples()["count-traffic"].read_text().partition("outputs:")[0]
    Path("traffic.yaml").write_text(f"{text}{READ_NUMBER.replace('      ', '  ')}outputs: {{number: $number}}\n")
    return Workflow.load("traffic.yaml")


def delays(chosen):
    """From a frame's leaving the server to its rows and its picture being written."""
    heading("`count-traffic` on", "Frames dropped", "Median delay, ms", "99th percentile", "Median of the last second")
    executable = traffic().compile(chosen.device)
    for size, rate in (((480, 270), 25), ((1920, 1080), 25)) if chosen.only in "delay" else ():
        with (
            Camera(rate=rate, size=size) as camera,
            closing(executable.stream({"video": camera.address}, out=f"out-{size[0]}")) as results,
        ):
            seen = {}
            for count, result in enumerate(results):
                number = int(result.outputs["number"].numpy())
                if count >= 40:  # the plans are made
                    seen[number] = (time.monotonic() - camera.sent[number]) * 1e3
                    if number >= min(seen) + SECONDS * rate:
                        break
        last = [delay for each, delay in seen.items() if each > number - rate]
        figures = (*np.percentile(list(seen.values()), [50, 99]), np.median(last))
        dropped = 1 - len(seen) / (number - min(seen) + 1)
        row(f"{size[0]} × {size[1]} at {rate} frames/s", f"{dropped:.0%}", *(f"{each:.0f}" for each in figures))


def memory(chosen):
    """With state, a table and a video."""
    heading("Frames done", "MiB")
    flow = write(f"""
    inputs: {{video: {{type: path}}}}
    nodes:
      read:   {{op: io.ReadVideo, with: {{path: $video}}}}{READ_NUMBER}
      before: {{op: flow.Previous, with: {{value: $number}}}}
      row:    {{op: table.Make, with: {{columns: {{number: $number, before: $before}}}}}}
      rows:   {{op: io.WriteTable, with: {{table: $row, path: numbers.jsonl}}}}
      save:   {{op: io.WriteVideo, with: {{frame: $read, path: copy.mp4}}}}
    """)
    with Camera(rate=1000, size=(160, 16)) as camera:
        words = [Path(sys.executable).with_name("run-workflow"), flow, f"video={camera.address}"]
        with subprocess.Popen([*words, "--device", chosen.device.full_name], stderr=subprocess.DEVNULL) as process:
            while not Path("out/numbers.jsonl").exists():
                time.sleep(0.1)
            with Path("out/numbers.jsonl").open("rb") as rows:
                done = 0
                for wanted in (FRAMES // 20, FRAMES // 2, FRAMES):
                    while done < wanted and process.poll() is None:
                        time.sleep(0.2)
                        done += rows.read().count(b"\n")
                    row(f"{wanted:,}", f"{psutil.Process(process.pid).memory_info().rss / 2**20:.1f}")
            process.kill()


def main():
    chosen = options(__doc__, 1)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        delays(chosen)
        if chosen.only in "memory":
            memory(chosen)


if __name__ == "__main__":
    main()
