"""Each of our own ops, exported from one sample, gives in ONNX Runtime what it gives here at every size."""

import re

import numpy as np
import pytest

from clflow.dataflow import WorkflowError
from clflow.dataflow.export.support import obstacle
from clflow.ops.declare.registry import find_op
from tests.export.exporting import Exported, assert_alike, flat
from tests.sizes.shared import outcome
from tests.sizes.test_image_ops import NODES, inputs_at, workflow_with
from tests.support import arrays, load

SIZES = [(1, 1), (16, 24), (19, 19), (33, 31), (127, 259)]
WRITTEN = [node for node in NODES if not obstacle(find_op(node.partition(",")[0])) and "Background" not in node]


@pytest.mark.slow
@pytest.mark.parametrize("node", WRITTEN)
def test_an_op_gives_our_results_or_refuses_a_size_that_it_warned_of(node, quick_cpu):
    workflow = workflow_with(node)
    exported, executable = Exported(workflow, inputs_at((100, 140), workflow)), workflow.compile(quick_cpu)
    for size in SIZES:
        inputs = inputs_at(size, workflow)
        expected = outcome(executable, inputs)
        if isinstance(expected, str) or (
            size == (1, 1) and any(re.search(r"(gray|x)\.0 to be at", x) for x in exported.limits)
        ):
            with pytest.raises(Exception, match="node: "):
                exported.run(inputs)
        else:
            assert_alike(exported.run(inputs), flat(expected))


@pytest.mark.parametrize("node", [node for node in NODES if obstacle(find_op(node.partition(",")[0]))])
def test_an_op_whose_page_says_no_has_no_form(node, monkeypatch):
    for module in ("whole", "refusal"):
        monkeypatch.setattr(f"clflow.dataflow.export.{module}.obstacle", lambda _: None)
    workflow = workflow_with(node)
    with pytest.raises(WorkflowError, match="node: cannot be exported"):
        Exported(workflow, inputs_at((100, 140), workflow))


def check(text, sample, others, cpu):
    workflow = load(text)
    exported, executable = Exported(workflow, sample), workflow.compile(cpu)
    for inputs in [sample, *others]:
        assert_alike(exported.run(inputs), flat(arrays(executable.run(inputs))))
    return exported


def picture(height, width, dtype=np.uint8):
    return {"x": np.random.default_rng(height).integers(0, 256, (height, width, 3)).astype(dtype)}


@pytest.mark.parametrize(
    "node",
    [
        "image.Letterbox, with: {image: $x, width: 32}",
        "image.Resize, with: {image: $x, width: 32, height: 24, method: area}",
    ],
)
def test_a_sample_that_needs_no_resizing_does_not_decide_for_others(node, quick_cpu):
    text = f"inputs: {{x: {{type: tensor}}}}\nnodes: {{node: {{op: {node}}}}}\noutputs: {{y: $node}}"
    others = [picture(*size) for size in [(70, 90), (10, 12), (12, 90), (90, 12), (2, 300)]]
    assert not check(text, picture(24, 32), others, quick_cpu).limits


def test_a_size_that_the_model_refuses_is_an_error_that_names_the_node():
    workflow = workflow_with("image.Morphology, with: {image: $gray, operation: dilate, size: 21}")
    exported = Exported(workflow, inputs_at((100, 140), workflow))
    assert "node needs gray.0 to be at least 10" in exported.limits
    with pytest.raises(Exception, match="node: the model was not exported for these sizes"):
        exported.run(inputs_at((9, 140), workflow))


def boxes(count, seed=0):
    random = np.random.default_rng(seed)
    table = {name: random.uniform(5, 60, count).astype("f") for name in ("left", "top", "width", "height")}
    return {
        "boxes": table | {"score": random.integers(0, 20, count).astype("f"), "class": random.integers(0, 3, count)}
    }


def test_suppression_keeps_classes_apart_and_ties_in_order(quick_cpu):
    text = """
        inputs: {boxes: {type: table}}
        nodes:
          some: {op: table.Filter, with: {table: $boxes, column: score, min: 3}}
          best: {op: vision.Nms, with: {boxes: $some, iou: 0.3, limit: 25}}
        outputs: {best: $best, count: $some.count}
    """
    assert "NonMaxSuppression" in check(text, boxes(40), [boxes(count) for count in (0, 1, 200)], quick_cpu).operators


def test_a_body_runs_for_each_row_that_is_kept(quick_cpu):
    text = """
        inputs: {boxes: {type: table}}
        nodes:
          some: {op: table.Filter, with: {table: $boxes, column: score, min: 10}}
          areas: {op: flow.ForEach, with: {body: area, over: $some}}
        outputs: {areas: $areas}
        subflows:
          area:
            inputs: {width: {type: tensor}, height: {type: tensor}}
            nodes: {product: {op: Mul, with: {A: $width, B: $height}}}
            outputs: {area: $product}
    """
    assert "Loop" in check(text, boxes(9), [boxes(count) for count in (0, 1, 30)], quick_cpu).operators


def test_the_model_chooses_a_branch_for_each_input(quick_cpu):
    text = """
        inputs: {x: {type: tensor}}
        nodes:
          mean: {op: ReduceMean, with: {data: $x, keepdims: 0}}
          dark: {op: Less, with: {A: $mean, B: 60}}
          either: {op: If, with: {cond: $dark, then_branch: halve, else_branch: invert}, args: {x: $x}}
        outputs: {y: $either}
        subflows:
          halve:
            inputs: {x: {type: tensor}}
            nodes: {small: {op: image.Resize, with: {image: $x, scale: 0.5}}}
            outputs: {y: $small}
          invert:
            inputs: {x: {type: tensor}}
            nodes: {inverted: {op: image.Invert, with: {image: $x}}}
            outputs: {y: $inverted}
    """
    dark = {"x": picture(20, 30, "f")["x"] / 4}
    assert "If" in check(text, picture(16, 24, "f"), [dark], quick_cpu).operators


def test_a_crop_follows_the_data(quick_cpu):
    text = """
        inputs: {x: {type: tensor}, left: {type: tensor}, width: {type: tensor}}
        nodes: {part: {op: image.Crop, with: {image: $x, left: $left, width: $width}}}
        outputs: {y: $part}
    """
    each = [picture(20, 30) | {"left": np.array(x), "width": np.array(n)} for x, n in [(2, 9), (25, 9), (0, 1)]]
    check(text, each[0], each[1:], quick_cpu)


def test_a_spectrogram(cpu):
    text = """
        inputs: {x: {type: tensor}}
        nodes: {mel: {op: audio.LogMel, with: {audio: $x}}}
        outputs: {y: $mel}
    """
    each = [{"x": np.random.default_rng(0).normal(0, 0.1, count).astype("f")} for count in (16_000, 40_001, 480_000)]
    check(text, each[0], each[1:], cpu)


@pytest.mark.parametrize(
    "node",
    [
        "image.Crop, with: {image: $x, region: $some}",
        "table.Sort, with: {table: $named, column: name}",
    ],
)
def test_the_uses_that_a_page_excepts_are_refused(node):
    workflow = load(f"""
        inputs: {{x: {{type: tensor}}, boxes: {{type: table}}}}
        nodes:
          some: {{op: table.Filter, with: {{table: $boxes, column: score}}}}
          named: {{op: table.Make, with: {{table: $boxes, columns: {{name: a}}}}}}
          node: {{op: {node}}}
        outputs: {{y: $node}}
    """)
    with pytest.raises(WorkflowError, match="node: cannot be exported"):
        Exported(workflow, picture(80, 90) | boxes(1))
