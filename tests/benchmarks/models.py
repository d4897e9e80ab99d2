"""Time MiniLM and ResNet-50 beside ONNX Runtime: same cores, host array in to host array out, taking turns."""

import argparse
import os
import statistics
import sys
import time
from dataclasses import dataclass

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download

from clflow.dataflow import Workflow
from clflow.devices.discovery import select_device
from tests.support import relative_error

CORES = len(os.sched_getaffinity(0))
RANDOM = np.random.default_rng(0)
TOLERANCE = 1e-4


@dataclass(frozen=True)
class Timing:
    ours: float
    peers: float
    error: float


class Contest:
    """One model, loaded by both."""

    def __init__(self, path, device):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES
        # It spins within a run as usual, but not between runs, on the cores that we are being timed on.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self.session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        self.executable = Workflow.load(path).compile(device)

    def turn(self, inputs):
        start = time.perf_counter()
        (ours,) = (tensor.numpy() for tensor in self.executable.run(inputs).values())
        middle = time.perf_counter()
        (peers,) = self.session.run(None, inputs)
        return Timing(middle - start, time.perf_counter() - middle, relative_error(ours, peers))

    def medians(self, each_turns_inputs):
        turns = [self.turn(inputs) for inputs in each_turns_inputs]
        ours, peers = statistics.median(each.ours for each in turns), statistics.median(each.peers for each in turns)
        return Timing(ours, peers, np.max([each.error for each in turns]))

    def steady(self, inputs, turns):
        self.medians([inputs] * 3)
        return self.medians([inputs] * turns)


def tokens(batch, length):
    ids = RANDOM.integers(0, 30_522, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def measure(resnet, device, turns):
    contest = Contest(resnet, device)
    yield "ResNet-50, batch 1", contest.steady({"pixel_values": RANDOM.standard_normal((1, 3, 224, 224), "f")}, turns)
    contest.executable.close()
    contest = Contest(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), device)
    yield "MiniLM-L6, 1×128 tokens", contest.steady(tokens(1, 128), turns)
    yield "MiniLM-L6, 16×64 tokens", contest.steady(tokens(16, 64), turns)
    yield "MiniLM-L6, first run at each new length, 119 to 127", contest.medians(tokens(1, n) for n in range(119, 128))


def main():
    parser = argparse.ArgumentParser("./dev bench", description=__doc__)
    parser.add_argument("resnet", help=argparse.SUPPRESS)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--turns", type=int, default=41)
    arguments = parser.parse_args()
    device = select_device(arguments.device)
    print(f"clflow on {device.full_name}; ONNX Runtime {onnxruntime.__version__} on {CORES} cores\n")
    print("| Work | clflow, ms | ONNX Runtime, ms | Ratio | Relative error |\n|---|--:|--:|--:|--:|")
    for name, timing in measure(arguments.resnet, device, arguments.turns):
        times = f"{timing.ours * 1e3:.1f} | {timing.peers * 1e3:.1f} | {timing.ours / timing.peers:.2f}"
        print(f"| {name} | {times} | {timing.error:.0e} |")
        if not timing.error < TOLERANCE:
            sys.exit(f"{name}: the results differ by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
