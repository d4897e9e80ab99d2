"""Time models beside ONNX Runtime: same cores, host array in to host array out, taking turns."""

import time

import numpy as np
import onnxruntime
import pyopencl as cl

from clflow.dataflow import Workflow
from tests import downloads
from tests.benchmarks.contest import CORES, RANDOM, RESNET, figures, first_output, heading, options, race, row
from tests.dataflow.test_real_models import page

TOLERANCE = 1e-4

_MULTIPLY_ADDS = """
#if WIDTH == 16
__attribute__((target("avx512f"), min_vector_width(512)))
#endif
__attribute__((noinline)) void spin(global float *values) {
    typedef float Vector __attribute__((ext_vector_type(WIDTH), aligned(4)));
    Vector sums[12], factor = values[0], term = values[1];
    for (int i = 0; i < 12; i++) sums[i] = values[i];
    for (int step = 0; step < 20000; step++) {
        #pragma unroll
        for (int i = 0; i < 12; i++) sums[i] = sums[i] * factor + term;
    }
    for (int i = 0; i < 12; i++) if (sums[i].x < 0) ((global Vector *)values)[i] = sums[i];
}
kernel void peak(global float *values) { spin(values); }
"""


def peak(device):
    """The FLOP/s of a loop of independent multiply-adds on all cores."""
    context, width, items = cl.Context([device._native]), device._verdict.vector_width, 512
    kernel = cl.Kernel(cl.Program(context, _MULTIPLY_ADDS).build([f"-DWIDTH={width}", "-w"]), "peak")
    values = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.full(256, 0.5, "f"))
    queue, times = cl.CommandQueue(context), []
    for _ in range(9):
        start = time.perf_counter()
        kernel(queue, (items,), (1,), values).wait()
        times.append(time.perf_counter() - start)
    return items * 20000 * 12 * width * 2 / min(times)


def onnxruntime_session(path):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = CORES, 3
    # It spins within a run as usual, but not between runs, on the cores that we are being timed on.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])


def onnxruntime_on(path):
    session = onnxruntime_session(path)
    return lambda inputs: session.run(None, inputs)[0]


def tokens(batch, length):
    ids = RANDOM.integers(0, 30_522, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def models():
    return {
        "ResNet-50, batch 1": (RESNET, {"pixel_values": RANDOM.standard_normal((1, 3, 224, 224), "f")}),
        "MiniLM-L6, 1×128 tokens": (downloads.minilm(), tokens(1, 128)),
        "MiniLM-L6, 16×64 tokens": (downloads.minilm(), tokens(16, 64)),
        "PP-OCR detection, 640×640": (downloads.text_detector(), {"x": page(640, 640)}),
        "PP-OCR recognition, 48×320": (downloads.text_recogniser(), {"x": page(48, 320, 8, 38)}),
    }


def main():
    chosen = options(__doc__, 41)
    device, limit = chosen.device, peak(chosen.device) if chosen.device.type == "cpu" else None
    print(f"clflow on {device.full_name}; ONNX Runtime {onnxruntime.__version__} on {CORES} cores")
    print(f"The cores' peak is {limit / 1e9:.0f} GFLOP/s." if limit else "")
    heading("Model", "clflow, ms", "ONNX Runtime, ms", "Ratio", "Error", "Share of peak")
    for name, (path, inputs) in models().items():
        if chosen.only in name:
            with Workflow.load(path).compile(device) as executable:
                rivals = (name, first_output(executable), onnxruntime_on(path))
                race(*rivals, [inputs] * 3, TOLERANCE)
                result = race(*rivals, [inputs] * chosen.turns, TOLERANCE)
                rate = sum(node.flops for node in executable.report()) / result[0]
                row(name, *figures(*result), f"{rate / limit:.0%}" if limit else "")


if __name__ == "__main__":
    main()
