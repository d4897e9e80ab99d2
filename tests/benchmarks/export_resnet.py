"""Export microsoft/resnet-50 with torch.onnx, its weights in a file beside it: export_resnet.py OUT.onnx"""

import sys
import tempfile
from pathlib import Path

import torch
import transformers

target = Path(sys.argv[1])
target.parent.mkdir(parents=True, exist_ok=True)
model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval()
with tempfile.TemporaryDirectory(dir=target.parent) as folder:
    torch.onnx.export(
        model,
        (torch.zeros(2, 3, 224, 224),),
        Path(folder, target.name),
        input_names=["pixel_values"],
        output_names=["logits"],
        dynamic_shapes=({0: "batch"},),
        external_data=True,
    )
    for file in sorted(Path(folder).iterdir(), reverse=True):  # the model last, since it marks the export as done
        file.replace(target.parent / file.name)
