"""Time work whose size changes from one input to the next, and short runs, beside ONNX Runtime and OpenCV.

In the rows of varied sizes, every timed input has a size not seen before, after three others to warm up.
"""

import tempfile
from contextlib import chdir
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnx import helper

from clflow.dataflow import Workflow, cache_files
from tests import downloads
from tests.benchmarks.contest import RANDOM, RESNET, SMOLLM, figures, first_output, heading, options, race, row
from tests.benchmarks.images import edges, share
from tests.benchmarks.models import TOLERANCE, onnxruntime_on, onnxruntime_session, tokens
from tests.benchmarks.plain import marked_edges
from tests.dataflow.test_real_models import page
from tests.support import PHOTOS, load, model_of, relative_error

WARM_UP = 3
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def drawn(low, high, count):
    """Different sizes, in no order."""
    return RANDOM.permutation(np.arange(low, high + 1))[: count + WARM_UP].tolist()


def photos(count, low=300, high=900):
    original = cv2.imread(PHOTOS / "astronaut.png", cv2.IMREAD_COLOR_RGB)
    return [cv2.resize(original, size) for size in zip(drawn(low, high, count), drawn(low, high, count), strict=True)]


def model(path, device, each_turns_inputs):
    executable = Workflow.load(path).compile(device)
    return [executable], first_output(executable), onnxruntime_on(path), each_turns_inputs, TOLERANCE


def minilm(device):
    return model(downloads.minilm(), device, [tokens(1, length) for length in drawn(8, 160, 100)])


def recognition(device):
    return model(downloads.text_recogniser(), device, [{"x": page(48, x, 8, 38)} for x in drawn(100, 800, 60)])


def voice(device):
    """Without noise, so that both make the same sound."""
    sentences = [RANDOM.integers(14, 60, (1, count)) for count in drawn(20, 120, 30)]
    given = [{"input": x, "input_lengths": np.array([x.size]), "scales": np.float32([0, 1, 0])} for x in sentences]
    return *model(downloads.voice(), device, given)[:-1], 1e-3


def language_model(device):
    """Each turn is one token, chosen greedily, after a prompt of 16. The cache stays where each side leaves it."""
    executable, session = Workflow.load(SMOLLM).compile(device), onnxruntime_session(SMOLLM)
    names = [each.name for each in session.get_inputs()[3:]]

    def decoder(step):
        state = {"ids": np.arange(100, 116)[None], "seen": 0, "past": [np.zeros((1, 3, 0, 64), "f")] * len(names)}

        def next_token(_):
            seen, total = state["seen"], state["seen"] + state["ids"].size
            given = {"input_ids": state["ids"], "attention_mask": np.ones((1, total), np.int64)}
            given |= {"position_ids": np.arange(seen, total)[None], **dict(zip(names, state["past"], strict=True))}
            logits, *past = step(given)
            last = np.asarray(logits)[0, -1]
            state.update(ids=last.argmax().reshape(1, 1), seen=total, past=past)
            return last

        return next_token

    rivals = decoder(lambda given: executable.run(given).values()), decoder(lambda given: session.run(None, given))
    return [executable], *rivals, [None] * (64 + WARM_UP), TOLERANCE


def classifier(device):
    executable = load(f"""
        inputs: {{photo: {{type: tensor}}}}
        nodes:
          small: {{op: image.Resize, with: {{image: $photo, width: 224, height: 224}}}}
          tensor: {{op: image.ToTensor, with: {{image: $small, mean: {MEAN}, std: {STD}}}}}
          network: {{op: onnx.Model, with: {{path: "{RESNET}"}}, args: [$tensor]}}
        outputs: {{logits: $network}}
    """).compile(device)
    network, (mean, std) = onnxruntime_on(RESNET), np.float32([MEAN, STD])[..., None, None]

    def peer(given):
        return network({"pixel_values": (cv2.dnn.blobFromImage(given["photo"], 1 / 255, (224, 224)) - mean) / std})

    # The two resizes round some levels apart.
    return [executable], first_output(executable), peer, [{"photo": each} for each in photos(60)], 0.03


def edges_on(device, pictures):
    executable = edges().compile(device)
    given = [{"read": picture} for picture in pictures]
    return [executable], first_output(executable), lambda x: marked_edges(x["read"], rgb=True), given, 1e-3, share


def voice_detection(device):
    sound = {"input": RANDOM.normal(0, 0.1, (1, 576)).astype("f"), "state": np.zeros((2, 1, 128), "f")}
    return model(downloads.voice_detector(), device, [sound | {"sr": np.array(16_000)}] * 500)


def lstm(device, batch):
    x = {"x": RANDOM.standard_normal((64, batch, 128), "f")}
    weights = {name: RANDOM.normal(0, 0.1, (1, 512, 128)).astype("f") for name in "WR"}
    onnx.save(
        model_of([helper.make_node("LSTM", ["x", *"WR"], ["y"], hidden_size=128)], x, ["y"], weights), "lstm.onnx"
    )
    return model("lstm.onnx", device, [x] * 200)


ROWS = {
    "MiniLM-L6, 100 lengths from 8 to 160": minilm,
    "PP-OCR recognition, 60 widths from 100 to 800": recognition,
    "a Piper voice, 30 sentences": voice,
    "SmolLM2-135M, 64 tokens with a growing cache": language_model,
    "resize to 224 and ResNet-50, 60 photos of mixed sizes": classifier,
    "`edges`, 100 photos of 300 to 900 pixels a side": lambda device: edges_on(device, photos(100)),
    "`edges` on 64 × 64, repeated": lambda device: edges_on(device, [cv2.resize(photos(0)[0], (64, 64))] * 500),
    "Silero VAD, one chunk, repeated": voice_detection,
    "an LSTM of 128 units over 64 steps, batch 1": lambda device: lstm(device, 1),
    "the same LSTM, batch 16": lambda device: lstm(device, 16),
}


def contest(name, executables, ours, peer, inputs, tolerance, error=relative_error):
    """Means, so that a plan that is made on the way counts."""
    race(name, ours, peer, inputs[:WARM_UP], tolerance, error)
    before = sum(each._engine.resources.plans_made for each in executables)
    result = race(name, ours, peer, inputs[WARM_UP:], tolerance, error, summary=np.mean)
    row(name, *figures(*result), sum(each._engine.resources.plans_made for each in executables) - before)
    for each in executables:
        each.close()


def main():
    chosen = options(__doc__, 1)
    heading("Work", "clflow, ms", "Peer, ms", "Ratio", "Error", "New plans")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        cache_files.FOLDER = Path(scratch, "plans")  # so that no plan comes from an earlier run
        for name, prepared in ROWS.items():
            if chosen.only in name:
                contest(name, *prepared(chosen.device))


if __name__ == "__main__":
    main()
