"""Time clflow and a peer in turns, check that they agree, and print a row."""

import argparse
import os
import statistics
import sys
import time

import numpy as np
import platformdirs

from clflow.devices.discovery import select_device
from tests.support import relative_error, write

CORES = len(os.sched_getaffinity(0))
RANDOM = np.random.default_rng(0)
RESNET = platformdirs.user_cache_path("clflow") / "benchmark/resnet50.onnx"
SMOLLM = RESNET.with_name("smollm2.onnx")
SMOLLM_INT4 = RESNET.with_name("smollm2-int4")
MOBILENET = RESNET.with_name("mobilenet.onnx")


def options(description, turns):
    parser = argparse.ArgumentParser("./dev bench", description=description)
    parser.add_argument("--device", type=select_device, default="cpu")
    parser.add_argument("--turns", type=int, default=turns)
    parser.add_argument("--only", default="", help="the rows whose names have this in them")
    return parser.parse_args()


def heading(*titles):
    print(f"\n| {' | '.join(titles)} |\n|---|{'--:|' * (len(titles) - 1)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def first_output(executable):
    return lambda inputs: next(iter(executable.run(inputs).values())).numpy()


def race(name, ours, peer, each_turns_inputs, tolerance, error=relative_error, summary=statistics.median):
    """The median seconds of each, and the worst error. Both are functions from host arrays to a host array."""

    def timed(function, inputs):
        start = time.perf_counter()
        result = function(inputs)
        return result, time.perf_counter() - start

    def turn(inputs):
        (mine, my_time), (theirs, their_time) = timed(ours, inputs), timed(peer, inputs)
        return my_time, their_time, error(mine, theirs)

    my_times, their_times, errors = zip(*map(turn, each_turns_inputs), strict=True)
    if not np.max(errors) <= tolerance:
        sys.exit(f"{name}: the results differ by {np.max(errors):.1e}, which is more than {tolerance}")
    return summary(my_times), summary(their_times), np.max(errors)


def figures(ours, peers, error):
    digits = 1 if peers >= 2e-3 else 3
    return (
        f"{ours * 1e3:.{digits}f}",
        f"{peers * 1e3:.{digits}f}",
        f"{ours / peers:.2f}",
        f"{error:.0e}" if error else "0",
    )


def blocks(count):
    """A chain of residual blocks with no layout, after a node whose `shape` decides every other's."""
    lines = ["inputs:", "  x: {type: tensor, dtype: float32, shape: [1, 1, 1]}", "nodes:"]
    lines.append("  n0: {op: Expand, with: {input: $x, shape: [8, 16, 16]}}")
    steps = ("Mul, with: {{A: $n{0}, B: 0.5}}", "Tanh, with: {{input: $n{0}}}", "Relu, with: {{X: $n{0}}}")
    steps += ("Add, with: {{A: $n{0}, B: $n{1}}}",)
    lines += [f"  n{n}: {{op: {steps[(n - 1) % 4].format(n - 1, n - 4)}}}" for n in range(1, count)]
    lines.append(f"outputs: {{y: $n{count - 1}}}")
    return write("\n".join(lines), f"blocks-{count}.yaml")
