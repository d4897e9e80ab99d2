"""Estimate, from plans alone, the share of a GPU's arithmetic that a model could use. Nothing is run or timed."""

from clflow.dataflow import Workflow
from tests import downloads
from tests.benchmarks.contest import MOBILENET, RANDOM, RESNET, heading, options, row
from tests.benchmarks.models import tokens
from tests.dataflow.test_real_models import page
from tests.gpu.described import GPUS, Described, ceiling


def main():
    chosen = options(__doc__, 1)
    pictures = RANDOM.standard_normal((16, 3, 224, 224), "f")
    heading("Model", "Launches", *GPUS)
    for name, (path, inputs) in {
        "ResNet-50, batch 1": (RESNET, {"pixel_values": pictures[:1]}),
        "ResNet-50, batch 16": (RESNET, {"pixel_values": pictures}),
        "MiniLM-L6, 1×128 tokens": (downloads.minilm(), tokens(1, 128)),
        "MiniLM-L6, 1×12 tokens": (downloads.minilm(), tokens(1, 12)),
        "MobileNetV2, batch 1": (MOBILENET, {"pixel_values": pictures[:1]}),
        "PP-OCR detection, 640×640": (downloads.text_detector(), {"x": page(640, 640)}),
        "PP-OCR recognition, 48×320": (downloads.text_recogniser(), {"x": page(48, 320, 8, 38)}),
    }.items():
        if chosen.only in name:
            workflow = Workflow.load(path)
            shares, launches = zip(*(ceiling(workflow, inputs, Described(each)) for each in GPUS), strict=True)
            row(name, max(launches), *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    main()
