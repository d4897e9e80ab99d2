"""Time whole commands over 200 photos, in each mode, beside the plain script that does the same."""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import cv2
import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from clflow.dataflow.workflow.graph import MODES
from tests.resnet18 import resnet18
from tests.support import PHOTOS, rows_of

COUNT, SIZE = 200, (1024, 768)
ORIGINALS = (
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "hubble_deep_field.jpg",
    "ihc.png",
    "rocket.jpg",
)
LEAST_AGREEMENT = 0.97


def make_photos(folder):
    """Random parts of scikit-image's photos. Every fourth is upright."""
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(COUNT):
        photo = cv2.imread(PHOTOS / ORIGINALS[number % len(ORIGINALS)])
        top, left, bottom, right = (random.uniform(0, 0.2, 4) * min(photo.shape[:2])).astype(int)
        part = cv2.resize(photo[top : -bottom - 1, left : -right - 1], SIZE[:: 1 if number % 4 else -1])
        cv2.imwrite(folder / f"{number:03}.jpg", part)


def agreement(example, ours, peers):
    """The share of the script's pixels, of its parts' areas within 3%, or of its best classes, that we have too."""
    if example == "edges":
        return np.mean([(cv2.imread(each) == cv2.imread(ours / each.name)).mean() for each in peers.glob("*.png")])
    if example == "classify":
        mine, theirs = (
            Counter((x["item"], x["name"]) for x in rows_of(each / "classes.csv")[::5]) for each in (ours, peers)
        )
        return (mine & theirs).total() / theirs.total()
    areas = defaultdict(list)
    for row in rows_of(ours / "parts.csv"):
        areas[row["item"]].append(float(row["area"]))
    return np.mean([np.isclose(areas[x["item"]], float(x["area"]), 0.03).any() for x in rows_of(peers / "parts.csv")])


def seconds(command, out):
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode not in (0, 3):
        sys.exit(ended.stderr)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser("./dev bench jobs", description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--turns", type=int, default=3)
    arguments = parser.parse_args()
    print(f"\n| Example | Script, s | {' | '.join(MODES)} | Agreement |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        photos, model, ours, peers = (Path(scratch, name) for name in ("photos", "model.onnx", "ours", "peers"))
        make_photos(photos)
        onnx.save(resnet18(), model)
        for example in ("edges", "inspect-parts", "classify"):
            more = [model, hf_hub_download("microsoft/resnet-50", "config.json")] * (example == "classify")
            script = [sys.executable, Path(__file__).with_name("plain.py"), example, photos, peers, *more]
            own = [Path(sys.executable).with_name("run-workflow"), example, f"photo={photos}", "--out", ours]
            own += ["--device", arguments.device]
            seconds(own, ours)  # builds the kernels
            turns = [
                [seconds(script, peers), *(seconds([*own, "--mode", mode], ours) for mode in MODES)]
                for _ in range(arguments.turns)
            ]
            (peer, *times), same = map(statistics.median, zip(*turns, strict=True)), agreement(example, ours, peers)
            print(f"| `{example}` | {peer:.1f} | {' | '.join(f'{each / peer:.2f}' for each in times)} | {same:.1%} |")
            if same < LEAST_AGREEMENT:
                sys.exit(f"{example}: the results differ from the script's")


if __name__ == "__main__":
    main()
