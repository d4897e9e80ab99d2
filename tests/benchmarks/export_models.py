"""Export the benchmark's models with their weights in files beside them: export_models.py FOLDER"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Decoder(torch.nn.Module):
    """A language model whose cache goes in and out as a key and a value for each layer."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask, position_ids, past):
        cache = transformers.DynamicCache(config=self.model.config)
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.model(input_ids, attention_mask, position_ids, past_key_values=cache, use_cache=True).logits
        return logits, *(each for layer in cache.layers for each in (layer.keys, layer.values))


def resnet50():
    model = transformers.ResNetForImageClassification.from_pretrained("microsoft/resnet-50")
    return model, *_classifier_options()


def mobilenet():
    """MobileNetV2 with seeded weights. One batch sets its norms, so that its values keep a trained one's size."""
    torch.manual_seed(0)
    config = transformers.MobileNetV2Config(tf_padding=False, num_labels=1000)
    model = transformers.MobileNetV2ForImageClassification(config).train()
    for each in model.modules():
        if isinstance(each, torch.nn.BatchNorm2d):
            each.momentum = 1
    model(torch.randn(8, 3, 224, 224))
    return model, *_classifier_options()


def _classifier_options():
    names = {"input_names": ["pixel_values"], "output_names": ["logits"]}
    return (torch.zeros(2, 3, 224, 224),), names | {"dynamic_shapes": ({0: "batch"},)}


def smollm2():
    model = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32, attn_implementation="eager")
    config = model.config
    parts = [f"{layer}.{kind}" for layer in range(config.num_hidden_layers) for kind in ("key", "value")]
    past = [torch.zeros(1, config.num_key_value_heads, 5, config.head_dim) for _ in parts]
    sample = (torch.ones(1, 4, dtype=torch.int64), torch.ones(1, 9, dtype=torch.int64), torch.arange(5, 9)[None], past)
    options = {
        "input_names": ["input_ids", "attention_mask", "position_ids", *(f"past.{part}" for part in parts)],
        "output_names": ["logits", *(f"present.{part}" for part in parts)],
        "dynamic_shapes": ({1: "tokens"}, {1: "total"}, {1: "tokens"}, [{2: "past"} for _ in parts]),
    }
    return Decoder(model), sample, options


def export(make, target):
    model, sample, options = make()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        torch.onnx.export(model.eval(), sample, Path(folder, target.name), external_data=True, **options)
        for file in sorted(Path(folder).iterdir(), reverse=True):  # the model last, since it marks the export as done
            file.replace(target.parent / file.name)


def build_in_four_bits(target):
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        options = ["-m", SMOLLM, "-p", "int4", "-e", "cpu", "-o", f"{folder}/model", "-c", f"{folder}/cache"]
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        subprocess.run([*builder, *options, "--extra_options", "hf_token=false"], check=True)
        Path(folder, "model").replace(target)


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for make in (resnet50, mobilenet, smollm2):
        if not (target := Path(sys.argv[1], f"{make.__name__}.onnx")).exists():
            export(make, target)
    if not (target := Path(sys.argv[1], "smollm2-int4")).exists():
        build_in_four_bits(target)
