"""Time models beside ONNX Runtime and OpenVINO: same cores, host array in to host array out, taking turns."""

import time
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pyopencl as cl

from clflow.dataflow import Workflow
from tests import downloads
from tests.benchmarks.contest import CORES, MOBILENET, RANDOM, RESNET, first_output, heading, options, race, row
from tests.dataflow.test_real_models import page

TOLERANCE = 1e-4
QUANTISED_TOLERANCE = 0.2  # one rounding that flips spreads to all that follows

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


def openvino_on(path, inputs):
    """Compiled for these shapes, in float32. It would take bfloat16 where the processor has that."""
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": CORES}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda inputs: request.infer(inputs, share_inputs=True)[0]


def tokens(batch, length):
    ids = RANDOM.integers(0, 30_522, (batch, length))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def quantised_resnet():
    """By ONNX Runtime's static quantiser, with a scale for each filter."""
    from onnxruntime import quantization

    samples = iter([{"pixel_values": np.random.default_rng(1).standard_normal((4, 3, 224, 224), "f")}])
    if not (target := RESNET.with_name("resnet50-int8.onnx")).exists():
        reader = SimpleNamespace(get_next=lambda: next(samples, None))
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            RESNET, target, reader, per_channel=True, reduce_range=True, activation_type=unsigned
        )
    return target


def models():
    return {
        "ResNet-50, batch 1": (RESNET, {"pixel_values": RANDOM.standard_normal((1, 3, 224, 224), "f")}),
        "ResNet-50 in int8, as QDQ": (
            quantised_resnet(),
            {"pixel_values": RANDOM.standard_normal((1, 3, 224, 224), "f")},
        ),
        "MiniLM-L6, 1×128 tokens": (downloads.minilm(), tokens(1, 128)),
        "MiniLM-L6, 16×64 tokens": (downloads.minilm(), tokens(16, 64)),
        "MiniLM-L6 in int8, 1×128": (downloads.minilm("model_quantized"), tokens(1, 128)),
        "MiniLM-L6 in int8, 16×64": (downloads.minilm("model_quantized"), tokens(16, 64)),
        "MobileNetV2, batch 8": (MOBILENET, {"pixel_values": RANDOM.standard_normal((8, 3, 224, 224), "f")}),
        "PP-OCR's direction classifier, batch 8": (
            downloads.text_direction(),
            {"x": RANDOM.random((8, 3, 48, 192), "f")},
        ),
        "PP-OCR detection, 640×640": (downloads.text_detector(), {"x": page(640, 640)}),
        "PP-OCR recognition, 48×320": (downloads.text_recogniser(), {"x": page(48, 320, 8, 38)}),
    }


def main():
    chosen = options(__doc__, 41)
    device, limit = chosen.device, peak(chosen.device) if chosen.device.type == "cpu" else None
    print(f"clflow on {device.full_name}; ONNX Runtime {onnxruntime.__version__} on {CORES} cores")
    print(f"The cores' peak is {limit / 1e9:.0f} GFLOP/s." if limit else "")
    heading("Model", "clflow, ms", "Over ONNX Runtime", "Over OpenVINO", "Error", "Share of peak")
    for name, (path, inputs) in models().items():
        if chosen.only in name:
            in_floats = "int8" not in name
            peers = [onnxruntime_on(path), *([openvino_on(path, inputs)] if in_floats else [])]
            with Workflow.load(path).compile(device) as executable:
                results = []
                for peer in peers:
                    for turns in (3, chosen.turns):
                        tolerance = TOLERANCE if in_floats else QUANTISED_TOLERANCE
                        result = race(name, first_output(executable), peer, [inputs] * turns, tolerance)
                    results.append(result)
                seconds, _, error = results[0]
                rate = sum(node.flops for node in executable.report()) / seconds
                ratios = [f"{ours / theirs:.2f}" for ours, theirs, _ in results] + [""]
                share = f"{rate / limit:.0%}" if limit and in_floats else ""
                row(name, f"{seconds * 1e3:.1f}", *ratios[:2], f"{error:.0e}", share)


if __name__ == "__main__":
    main()
