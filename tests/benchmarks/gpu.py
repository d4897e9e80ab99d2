"""Time a GPU beside PyTorch on CUDA, in float32 with TF32 off: host array in to host array out.

It needs torch and transformers, which the project does not install.
"""

import importlib.util
import sys

import numpy as np

from clflow.dataflow import Workflow
from tests.benchmarks.contest import RANDOM, RESNET, figures, first_output, heading, options, race, row
from tests.benchmarks.images import edges, photo_4k, share


def torch_resnet(place):
    import torch
    import transformers

    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50").eval().to(place)
    return lambda inputs: model(torch.from_numpy(inputs["pixel_values"]).to(place)).logits.cpu().numpy()


def torch_edges(place):
    import torch
    from torch.nn.functional import conv2d, pad

    bell = torch.exp(-0.5 * (torch.arange(-6, 7, device=place) / 2) ** 2)
    bell, weights = bell / bell.sum(), torch.tensor([0.299, 0.587, 0.114], device=place)
    sobel = torch.tensor([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]], device=place)
    slopes, mark = torch.stack([sobel, sobel.T])[:, None], torch.tensor([255, 64, 0], dtype=torch.uint8, device=place)

    def marked(inputs):
        photo = torch.from_numpy(inputs["read"]).to(place)
        gray = pad((photo.float() @ weights)[None], (6, 6, 6, 6), "reflect")
        smooth = conv2d(conv2d(gray, bell.view(1, 1, -1, 1)), bell.view(1, 1, 1, -1))
        slope = torch.hypot(*conv2d(pad(smooth, (1, 1, 1, 1), "reflect"), slopes))
        return torch.where(slope[..., None] > 40, mark, photo).cpu().numpy()

    return marked


def main():
    chosen = options(__doc__, 21)
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        sys.exit("To compare with PyTorch, install torch and transformers into .venv")
    import torch

    place = "cuda" if chosen.device.type == "gpu" else "cpu"
    if place == "cuda" and not torch.cuda.is_available():
        sys.exit("PyTorch finds no CUDA device")
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    torch.backends.cudnn.benchmark = True
    print(f"\nclflow on {chosen.device.full_name}; PyTorch {torch.__version__} on {place}")
    heading("Work", "clflow, ms", "PyTorch, ms", "Ratio", "Error", "Aim")
    batch = {"pixel_values": RANDOM.standard_normal((16, 3, 224, 224), np.float32)}
    for name, aim, workflow, peer, inputs, limit in (
        ("ResNet-50, batch 16", 1.5, Workflow.load(RESNET), torch_resnet, batch, [1e-4]),
        ("`edges` without files, 4K", 1.0, edges(), torch_edges, {"read": photo_4k()}, [1e-4, share]),
    ):
        if chosen.only in name:
            with workflow.compile(chosen.device) as executable:
                rivals = (name, first_output(executable), peer(place))
                race(*rivals, [inputs] * 3, *limit)
                row(name, *figures(*race(*rivals, [inputs] * chosen.turns, *limit)), aim)


if __name__ == "__main__":
    main()
