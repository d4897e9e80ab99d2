"""Time whole commands beside the plain scripts that do the same: jobs over 200 photos, and one run of a model."""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
import onnx
from huggingface_hub import hf_hub_download

from clflow.dataflow import Workflow
from clflow.dataflow.workflow.graph import MODES
from tests.benchmarks.contest import blocks, heading, options, row
from tests.benchmarks.models import TOLERANCE, models
from tests.resnet18 import resnet18
from tests.support import PHOTOS, files_in, relative_error, rows_of, with_peak_memory

COUNT, LONG_SIDES = 200, (640, 1400)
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
OURS, PEERS = Path("ours"), Path("peers")

_ONE_RUN = """
import os, sys, numpy, onnxruntime
model, out, *ports = sys.argv[1:]
results = onnxruntime.InferenceSession(model).run(None, {port: numpy.load(port + ".npy") for port in ports})
os.mkdir(out)
numpy.save(out + "/result", results[0])
"""


def make_photos(folder):
    """Random parts of scikit-image's photos, each of its own size. Every fourth is upright."""
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(COUNT):
        photo = cv2.imread(PHOTOS / ORIGINALS[number % len(ORIGINALS)])
        top, left, bottom, right = (random.uniform(0, 0.2, 4) * min(photo.shape[:2])).astype(int)
        size = (random.integers(*LONG_SIDES) * np.array([1, random.uniform(0.55, 0.95)])).astype(int).tolist()
        part = cv2.resize(photo[top : -bottom - 1, left : -right - 1], size[:: 1 if number % 4 else -1])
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
    for part in rows_of(ours / "parts.csv"):
        areas[part["item"]].append(float(part["area"]))
    return np.mean([np.isclose(areas[x["item"]], float(x["area"]), 0.03).any() for x in rows_of(peers / "parts.csv")])


def cost(command, out, **environment):
    """Its seconds, and its peak memory in MiB."""
    shutil.rmtree(out, ignore_errors=True)
    start = time.perf_counter()
    ended, held = with_peak_memory(command, env=os.environ | environment)
    if ended.returncode not in (0, 3):
        sys.exit(ended.stderr)
    return time.perf_counter() - start, held


def costs(script, own, turns):
    """The medians of ours and of the script's."""
    cost(own, OURS)  # builds the kernels
    return np.median([(cost(own, OURS), cost(script, PEERS)) for _ in range(turns)], axis=0)


def run_workflow(device, *arguments):
    return [Path(sys.executable).with_name("run-workflow"), *arguments, "--out", OURS, "--device", device.full_name]


def jobs(chosen):
    heading("200 JPEGs", "Script, s", *MODES, "Agreement")
    make_photos(Path("photos"))
    onnx.save(resnet18(), "model.onnx")
    for example in ("edges", "classify", "inspect-parts"):
        if chosen.only in example:
            more = ["model.onnx", hf_hub_download("microsoft/resnet-50", "config.json")] * (example == "classify")
            script = [sys.executable, Path(__file__).with_name("plain.py"), example, "photos", PEERS, *more]
            own = run_workflow(chosen.device, example, "photo=photos")
            cost(own, OURS)  # builds the kernels
            peers, ours, same = [], defaultdict(list), 1
            for turn in range(chosen.turns):
                peers.append(cost(script, PEERS)[0])
                for mode in MODES:
                    ours[mode].append(cost([*own, "--mode", mode], OURS)[0])
                    same = same if turn else min(same, agreement(example, OURS, PEERS))
            ratios = (f"{np.median(ours[mode]) / np.median(peers):.2f}" for mode in MODES)
            row(f"`{example}`", f"{np.median(peers):.1f}", *ratios, f"{same:.1%}")
            if same < LEAST_AGREEMENT:
                sys.exit(f"{example}: the results differ from the script's")


def starts(chosen):
    heading("One run", "Script, s", "Cold start, s", "Ratio", "Second start, s", "Ratio", "MiB", "Script, MiB")
    for name, (path, inputs) in models().items():
        if chosen.only in name and not any(word in name for word in ("16×", "int8", "batch 8")):
            for port, array in inputs.items():
                np.save(port, array)
            script = [sys.executable, "-c", _ONE_RUN, path, PEERS, *inputs]
            own = run_workflow(chosen.device, path, *(f"{port}={port}.npy" for port in inputs))
            cold, _ = cost(own, OURS, XDG_CACHE_HOME=tempfile.mkdtemp(dir=Path.cwd()))
            (ours, held), (peers, needed) = costs(script, own, 3 * chosen.turns)
            times = (f"{peers:.2f}", f"{cold:.1f}", f"{cold / peers:.1f}", f"{ours:.2f}", f"{ours / peers:.2f}")
            row(name, *times, f"{held:.0f}", f"{needed:.0f}")
            if not relative_error(*(np.load(next(each.glob("*.npy"))) for each in (OURS, PEERS))) < TOLERANCE:
                sys.exit(f"{name}: the results differ from the script's")


def bundles(chosen):
    """A first start has an empty cache and the bundle's binaries. A warm one is that of the file it was built from."""
    heading("A bundle of", "MiB", "First start, s", "Warm start, s", "Ratio", "Without its binaries, s")
    cases = {"`edges`": ("edges", {}), "`classify`": ("classify", {})}
    cases |= {
        name: case for name, case in models().items() if name in ("ResNet-50, batch 1", "MiniLM-L6, 1×128 tokens")
    }
    for name, (path, inputs) in cases.items():
        if chosen.only in f"bundle of {name}":
            for port, array in inputs.items():
                np.save(port, array)
            words = [f"{port}={port}.npy" for port in inputs]
            build = [Path(sys.executable).with_name("clflow"), "build", path, "one.clflow", *words]
            cost([*build, "--device", chosen.device.full_name], OURS)
            original, bundle = run_workflow(chosen.device, path, *words), run_workflow(chosen.device, "one.clflow")
            cost(original, OURS)  # builds the kernels
            expected = files_in(OURS)
            turns = [(cost(original, OURS)[0], first_start([*bundle, "--allow-code"])) for _ in range(3 * chosen.turns)]
            if files_in(OURS) != expected:
                sys.exit(f"{name}: the bundle's results differ")
            warm, first = np.median(turns, axis=0)
            size = Path("one.clflow").stat().st_size / 2**20
            row(name, f"{size:.1f}", f"{first:.2f}", f"{warm:.2f}", f"{first / warm:.2f}", f"{first_start(bundle):.1f}")


def first_start(command):
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as cache:
        return cost(command, OURS, XDG_CACHE_HOME=cache)[0]


def growth(chosen):
    def seconds(count):
        start = time.perf_counter()
        with Workflow.load(blocks(count)).compile(chosen.device) as executable:
            executable.run({"x": np.ones((1, 1, 1), "f")})["y"].numpy()
        return time.perf_counter() - start

    heading("Nodes", "Reading, compiling and a first run, s", "µs a node")
    for count in (1_000, 10_000) if chosen.only in "nodes" else ():
        seconds(count)  # builds the kernels
        taken = statistics.median(seconds(count) for _ in range(chosen.turns))
        row(f"{count:,}", f"{taken:.2f}", f"{taken / count * 1e6:.0f}")


def scale(chosen):
    """Ten times the items, and ten times the pixels."""
    heading("`inspect-parts` on", "Seconds", "MiB")
    coins = cv2.imread(PHOTOS / "coins.png")
    for count, tiles in ((100, (1, 1)), (1_000, (1, 1)), (1, (5, 5)), (1, (10, 25))) if chosen.only in "scale" else ():
        folder, picture = Path(tempfile.mkdtemp(dir=Path.cwd())), np.tile(coins, (*tiles, 1))
        for number in range(count):
            cv2.imwrite(folder / f"{number}.jpg", picture)
        own = run_workflow(chosen.device, "inspect-parts", f"photo={folder}")
        cost(own, OURS)  # builds the kernels
        seconds, held = np.median([cost(own, OURS) for _ in range(chosen.turns)], axis=0)
        row(f"{count:,} × {picture[..., 0].size / 1e6:.1f} megapixels", f"{seconds:.1f}", f"{held:.0f}")


def main():
    chosen = options(__doc__, 3)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for part in (jobs, starts, bundles, growth, scale):
            part(chosen)


if __name__ == "__main__":
    main()
