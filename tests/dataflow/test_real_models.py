"""Other people's exports against ONNX Runtime, at sizes that vary."""

import numpy as np
import onnx
import pytest
import skimage
from onnxruntime.transformers.float16 import convert_float_to_float16

from clflow.dataflow import Workflow
from clflow.dataflow.comparison.backends import OnnxRuntimeBackend, OwnBackend
from clflow.dataflow.comparison.compare import compare
from clflow.dataflow.compiler.settings import Settings
from clflow.dataflow.loading import load_graph
from tests import downloads
from tests.dataflow.test_models import tokens
from tests.support import arrays, assert_same, onnxruntime_outputs

pytestmark = [pytest.mark.slow, pytest.mark.optimised]

TOLERANCE = 1e-3


def page(height, width, top=0, bottom=None):
    gray = skimage.transform.resize(skimage.data.page()[top:bottom], (height, width))
    return np.tile(gray.astype(np.float32) * 2 - 1, (1, 3, 1, 1))


def check(path, options, each_runs_inputs):
    executable = Workflow.load(path).compile(**options)
    for inputs in each_runs_inputs if options["_family"] == "cpu" else each_runs_inputs[:1]:
        assert_same(arrays(executable.run(inputs)), onnxruntime_outputs(path, inputs), TOLERANCE)


def test_text_detection(family):
    check(downloads.text_detector(), family, [{"x": page(*size)} for size in [(96, 192), (352, 640)]])


def test_text_recognition(family):
    batch = np.concatenate([page(48, 417, 8, 38), page(48, 417, 44, 68)])
    check(downloads.text_recogniser(), family, [{"x": page(48, 320, 8, 38)}, {"x": batch}])


@pytest.mark.parametrize(("rate", "batch"), [(16_000, 1), (8_000, 3)])
def test_voice_detection_carries_its_state(rate, batch, family):
    path, random = downloads.voice_detector(), np.random.default_rng(0)
    executable, ours = Workflow.load(path).compile(**family), np.zeros((2, batch, 128), np.float32)
    theirs, time = ours, np.arange(576 * rate // 16_000) / rate
    for pitch in (110, 140, 180, 130):
        hum = sum(np.sin(2 * np.pi * pitch * overtone * time) / overtone for overtone in range(1, 20))
        sound = {"input": np.float32(0.1 * hum + random.normal(0, 0.01, (batch, len(time)))), "sr": np.array(rate)}
        outputs, expected = (
            executable.run(sound | {"state": ours}),
            onnxruntime_outputs(path, sound | {"state": theirs}),
        )
        assert_same(arrays(outputs), expected, TOLERANCE)
        ours, theirs = outputs["stateN"], expected["stateN"]


def test_speech_whose_length_depends_on_the_data(cpu):
    def phonemes(count):
        ids = np.random.default_rng(count).integers(14, 60, (1, count))
        return {"input": ids, "input_lengths": np.array([count]), "scales": np.float32([0, 1, 0])}

    check(downloads.voice(), {"device": cpu, "_family": "cpu"}, [phonemes(9), phonemes(31)])


def test_a_dynamically_quantised_export_node_by_node(cpu):
    graph = load_graph(str(downloads.minilm("model_quantized")))
    found = compare(
        OwnBackend(graph, Settings.chosen(graph, cpu)), OnnxRuntimeBackend(graph), tokens(2, 19), isolate=True
    )
    assert sum(row.op == "MatMulInteger" for row in found.nodes) > 30 and not found.unmatched
    assert [row for row in found.nodes if not row.difference.error < TOLERANCE] == []


def test_a_float16_export(cpu):
    onnx.save(convert_float_to_float16(onnx.load(downloads.minilm()), keep_io_types=True), "half.onnx")
    check("half.onnx", {"device": cpu, "_family": "cpu"}, [tokens(1, 40), tokens(3, 7)])
