"""Every op on pictures, boxes and tables serves every size with a few plans, and gives a fresh compile's bytes."""

import cv2
import numpy as np
import pytest

from clflow.ops.declare.registry import op_names
from tests.sizes.shared import THOROUGH, at_every_size, fresh, outcome
from tests.support import load, plans_made

NODES = [
    "image.Color, with: {image: $x, to: lab}",
    "image.Colormap, with: {image: $gray}",
    "image.Composite, with: {image: $x, overlay: [255, 0, 0], mask: $gray}",
    "image.Crop, with: {image: $x, width: 20}",
    "image.Crop, with: {image: $x, left: 3, top: 1, height: 500}",
    "image.Equalize, with: {image: $x}",
    "image.FillHoles, with: {mask: $mask}",
    "image.Filter, with: {image: $x, kernel: [[0, 1, 0], [1, -3, 1], [0, 1, 0]]}",
    "image.FromTensor, with: {tensor: $x, layout: HWC, scale: 2}",
    "image.GaussianBlur, with: {image: $x, sigma: 1.5}",
    "image.Gray, with: {image: $x}",
    "image.Label, with: {mask: $mask}",
    "image.Letterbox, with: {image: $x, width: 32}",
    "image.Measure, with: {labels: $labels, image: $gray}",
    "image.Median, with: {image: $gray}",
    "image.Morphology, with: {image: $gray, operation: open, shape: ellipse, size: 5}",
    "image.Morphology, with: {image: $gray, operation: dilate, size: 21}",
    "image.Resize, with: {image: $x, width: 24, height: 16}",
    "image.Resize, with: {image: $x, short_side: 19, method: area}",
    "image.Resize, with: {image: $x, scale: 1.7, method: cubic}",
    "image.Resize, with: {image: $x, width: 30, method: nearest, multiple: 4}",
    "image.Resize, with: {image: $x, width: 12, height: 40, antialias: true}",
    "image.Sobel, with: {image: $gray}",
    "image.Threshold, with: {image: $gray, method: otsu}",
    "image.Threshold, with: {image: $gray, method: adaptive, value: 2}",
    "image.ToTensor, with: {image: $x, mean: [0.5, 0.4, 0.3]}",
    "image.Warp, with: {image: $x, matrix: [[0.9, 0.2, 1], [-0.2, 0.9, 2]], border: reflect}",
    "vision.Draw, with: {image: $x, boxes: $boxes}",
    "vision.DecodeBoxes, with: {tensor: $predictions, format: v8}",
    "vision.MapBack, with: {boxes: $boxes, image: $x, resized: $x}",
    "vision.Nms, with: {boxes: $boxes}",
    "vision.TextBoxes, with: {tensor: $chances}",
    "table.Filter, with: {table: $boxes, column: score, min: 0.5}",
    "table.Make, with: {table: $boxes, columns: {one: 1}}",
    "flow.Tiled, with: {image: $x, body: soft, size: 48, overlap: 4}",
    "image.Canny, with: {image: $gray, low: 300, high: 900}",
    "image.Channel, with: {image: $x, index: 1}",
    "image.Clahe, with: {image: $gray, limit: 2, tiles: 4}",
    "image.ClearBorder, with: {labels: $labels}",
    "image.Crop, with: {image: $x, region: {circle: [6, 5, 30]}}",
    "image.Distance, with: {mask: $mask}",
    "image.ExpandLabels, with: {labels: $labels, distance: 2}",
    "image.FlatField, with: {image: $x, flat: $gray}",
    "image.InRange, with: {image: $x, low: 50}",
    "image.Invert, with: {image: $x}",
    "image.KeepLabels, with: {labels: $labels, table: $boxes, column: class}",
    "image.Measure, with: {labels: $labels, image: $gray, extra: [feret, std], parents: $mask}",
    "image.Merge, with: {images: [$x, $gray]}",
    "image.Normalize, with: {image: $x, low: 5}",
    "image.Peaks, with: {image: $gray, min_distance: 9}",
    "image.Project, with: {stack: $stack}",
    "image.Region, with: {like: $x, region: $boxes}",
    "image.Skeleton, with: {mask: $mask}",
    "image.SplitTouching, with: {mask: $mask, min_distance: 2}",
    "image.Watershed, with: {image: $gray, markers: $mask}",
    "math.Expression, with: {expression: a / 2 < b}, args: {a: $x, b: $gray}",
    "table.Sort, with: {table: $boxes, column: score, count: 3}",
    "table.Summarize, with: {table: $boxes, columns: score}",
    "vision.Align, with: {image: $x, boxes: $boxes}",
    "vision.Background, with: {image: $x}",
    "vision.Caliper, with: {image: $gray, region: {line: [1, 2, 40, 9]}}",
    "vision.Count, with: {boxes: $boxes, region: {line: [1, 2, 40, 9]}}",
    "vision.Draw, with: {image: $x, labels: $labels, region: $boxes, text: hello}",
    "vision.FitCircle, with: {image: $gray, region: {circle: [9, 9, 7]}}",
    "vision.FitLine, with: {image: $gray, region: {line: [1, 2, 40, 9]}, tolerance: 9}",
    "vision.Match, with: {image: $gray, template: $patch, score: 0.1}",
    "vision.ReadCodes, with: {image: $x}",
    "vision.Track, with: {boxes: $boxes}",
]
TENSORS = ("x", "gray", "mask", "labels", "predictions", "chances", "stack", "patch")
EDGES = [(0, 7), (5, 0), (1, 1), (1, 13), (11, 1), (2, 2), (3, 4), (4, 5), (5, 3)]
ORDINARY = [(16, 24), (17, 23), (31, 32), (33, 31), (64, 63), (65, 64), (19, 19), (127, 259), (181, 182), (128, 256)]
PHOTOS = [(211, 307), (223, 293), (227, 311), (240, 320), (233, 283), (239, 317), (229, 301), (219, 313)]


def workflow_with(node):
    tensors = [f"{name}: {{type: tensor}}" for name in TENSORS if f"${name}" in node]
    return load(f"""
        inputs: {{{", ".join(tensors + ["boxes: {type: table}"] * ("$boxes" in node))}}}
        nodes: {{node: {{op: {node}}}}}
        outputs: {{y: $node}}
        subflows:
          soft:
            inputs: {{tile: {{type: tensor}}}}
            nodes: {{blur: {{op: image.GaussianBlur, with: {{image: $tile}}}}}}
            outputs: {{y: $blur}}
    """)


def inputs_at(size, workflow):
    random = np.random.default_rng(size)
    x = random.integers(0, 256, (*size, 3), np.uint8)
    gray = x[..., :1].copy()
    count = size[0] // 8
    boxes = {name: random.uniform(5, 12, count).astype("f") for name in ("left", "top", "width", "height")}
    boxes |= {"score": random.random(count, "f"), "class": random.integers(0, 2, count), "id": np.arange(count)}
    made = {"x": x, "gray": gray, "mask": gray > 140, "labels": (gray // 40).astype(np.int32), "boxes": boxes}
    made |= {"predictions": random.random((1, 7, size[1]), "f"), "chances": np.zeros((1, 1, *size), "f")}
    made |= {"stack": np.stack([x, ~x]), "patch": np.arange(120, dtype=np.uint8).reshape(10, 12, 1) ** 2}
    made["chances"][..., 2:9, 3:-3] = 0.9
    return {name: made[name] for name in workflow.inputs}


def test_every_image_op_is_here():
    wanted = {name for name in op_names() if name.startswith(("image.", "vision."))}
    assert wanted <= {node.partition(",")[0] for node in NODES}


@pytest.mark.slow
@pytest.mark.parametrize("node", NODES)
def test_one_executable_gives_what_a_fresh_one_does(node, family, quick_cpu):
    workflow = workflow_with(node)
    sizes = EDGES + ORDINARY
    if not THOROUGH:  # the others need kernels of their own
        sizes = EDGES[:3] + ORDINARY if family["_family"] == "cpu" else EDGES[:1] + ORDINARY[::3]
        family |= {"device": quick_cpu} if family["_family"] == "cpu" else {}
    outcomes, _ = at_every_size(workflow, [inputs_at(size, workflow) for size in sizes], **family)
    assert not [each for each, size in zip(outcomes, sizes, strict=True) if size in ORDINARY and isinstance(each, str)]


@pytest.mark.parametrize("node", NODES)
def test_a_new_size_needs_no_new_plan(node, quick_cpu):
    workflow = workflow_with(node)
    with fresh(workflow, device=quick_cpu) as executable:
        counts = []
        for size in PHOTOS:
            assert not isinstance(outcome(executable, inputs_at(size, workflow)), str)
            counts.append(plans_made(executable))
        assert not executable._engine.resources.pinned
    assert counts[-1] == counts[3]


def test_nearest_picks_the_pixels_that_opencv_does(cpu):
    workflow = load("""
        inputs: {x: {type: tensor}, like: {type: tensor}}
        nodes: {node: {op: image.Resize, with: {image: $x, like: $like, method: nearest}}}
        outputs: {y: $node}
    """)
    executable = workflow.compile(cpu)
    for old, new in [*np.random.default_rng(0).integers(5, 150, (1500, 2)).tolist(), (3840, 1120), (49, 4900)]:
        x = np.tile(np.arange(old, dtype=np.float32), (2, 1))
        found = executable.run({"x": x[..., None], "like": np.zeros((2, new, 1), np.uint8)})["y"].numpy()[..., 0]
        assert (found == cv2.resize(x, (new, 2), interpolation=cv2.INTER_NEAREST)).all(), (old, new)
