"""The rules: what each changes, and that tracing itself is the same for every device."""

import gc
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from clflow.dataflow import Workflow, WorkflowError
from clflow.dataflow.compiler.rewrites.rule import Rewriter, rule
from clflow.dataflow.compiler.rewrites.rules import NEUTRAL, RULES
from clflow.dataflow.jobs.preview import preview
from clflow.ops.primitives.kinds import Map, Placeholder
from clflow.ops.primitives.lazy import FLOAT32, Lazy, constant
from clflow.ops.primitives.scope import Origin, tracing
from tests.support import arrays, assert_same, first_plan, load, model_of, onnxruntime_outputs, workflow_of, write

RANDOM = np.random.default_rng(0)
X = {"x": RANDOM.standard_normal((5, 64), np.float32)}
WEIGHTS = RANDOM.standard_normal((64, 64), np.float32)

# It gives every rule something to do.
EVERYTHING = """
    inputs: {image: {type: tensor}}
    nodes:
      weights: {op: io.ReadTensor, with: {path: weights.npy}}
      half:    {op: Div, with: {A: 1.0, B: 2.0}}
      soft:    {op: image.GaussianBlur, with: {image: $image, sigma: 2}}
      again:   {op: image.GaussianBlur, with: {image: $image, sigma: 2}}
      small:   {op: image.Resize, with: {image: $again, width: 40}}
      mask:    {op: image.Threshold, with: {image: $soft, method: otsu}}
      regions: {op: image.Label, with: {mask: $mask}}
      planes:  {op: Reshape, with: {data: $soft, shape: [1, 32, 48, 48]}}
      conv:    {op: Conv, with: {X: $planes, W: $weights, pads: [1, 1, 1, 1]}}
      scaled:  {op: Mul, with: {A: $conv, B: $half}}
      rows:    {op: Reshape, with: {data: $soft, shape: [-1, 64]}}
      tied:    {op: onnx.Model, with: {path: tied.onnx}, args: {x: $rows}}
      bytes:   {op: DynamicQuantizeLinear, with: {x: $image}}
      levels:  {op: Reshape, with: {data: $bytes, shape: [-1, 64]}}
      square:  {op: Reshape, with: {data: $bytes, shape: [64, -1]}}
      whole:   {op: MatMulInteger, with: {A: $square, B: $levels}}
      coded:
        op: com.microsoft.MatMulNBits
        with: {a: $rows, b: $codes, scales: $scales, k: 64, n: 4, block_size: 64}
      codes:   {op: Constant, with: {value: {dtype: uint8, shape: [4, 1, 32], values: 77}}}
      scales:  {op: Constant, with: {value_floats: [1, 2, 3, 4]}}
      heads:   {op: Reshape, with: {data: $soft, shape: [64, 72, 16]}}
      turned:  {op: Transpose, with: {data: $heads, perm: [0, 2, 1]}}
      scores:  {op: MatMul, with: {A: $heads, B: $turned}}
      shares:  {op: Softmax, with: {input: $scores}}
      mixed:   {op: MatMul, with: {A: $shares, B: $heads}}
      pooled:  {op: MaxPool, with: {X: $planes, kernel_shape: [3, 3], pads: [1, 1, 1, 1]}}
      twice:   {op: Concat, with: {inputs: [$soft, $again], axis: 0}}
      wide:    {op: Reshape, with: {data: $twice, shape: [4, -1]}}
      deep:    {op: Gemm, with: {A: $wide, B: $wide, transB: 1}}
    outputs:
      {small: $small, regions: $regions, scaled: $scaled, tied: $tied, whole: $whole, coded: $coded, mixed: $mixed,
       pooled: $pooled, deep: $deep}
"""
ONLY_ON_A_GPU = ("split_depth", "padding_in_tiles", "padding_in_loops")
ON_A_GPU = ("byte_products", "packed_codes", *ONLY_ON_A_GPU, "pack_panels")
IMAGE = {"image": RANDOM.random((256, 288, 1), np.float32)}


def two_products(second, first=WEIGHTS):
    nodes = [helper.make_node("MatMul", ["x", "a"], ["h"]), helper.make_node("MatMul", ["h", "b"], ["y"])]
    return model_of(nodes, X, ["y"], {"a": first, "b": second})


@pytest.fixture
def everything(request):
    """Each test has its own weights: equal ones are shared with any in the process, which moves their lines."""
    random = np.random.default_rng(list(request.node.name.encode()))
    np.save("weights.npy", random.standard_normal((64, 32, 3, 3), np.float32))
    tied = random.standard_normal((64, 64), np.float32)
    onnx.save(two_products(tied.copy(), tied), "tied.onnx")
    return load(EVERYTHING)


def stages(workflow, **options):
    return dict(preview(workflow.compile(**options)._engine, IMAGE, explain=True).stages)


def test_the_graph_is_the_same_for_every_device_until_the_target_rules(everything, cpu, oclgrind):
    own = stages(everything, device=cpu)
    gc.collect()  # or the second trace may share the weights that the first has read
    other = stages(everything, device=oclgrind)
    assert list(own) == ["tracing", *(name for name in RULES if name not in ONLY_ON_A_GPU), "decompose"]
    assert list(other) == ["tracing", *(each.name for each in NEUTRAL), *ON_A_GPU, "decompose"]
    for stage in ("tracing", *(each.name for each in NEUTRAL)):
        assert own[stage] == other[stage]
    assert all(f"= {name}(" in own["tracing"] for name in ("blur", "resize", "conv", "histogram"))
    assert "winograd_in" in own["winograd"] and " as %" not in own["decompose"]


@pytest.mark.parametrize("name", RULES)
def test_a_rule_can_be_switched_off_and_changes_only_rounding(name, everything, cpu, gpu):
    options = {"device": cpu}
    if name in ONLY_ON_A_GPU:
        options = {"device": gpu, "_family": "gpu"}
        everything = load(EVERYTHING.partition("outputs:")[0] + "outputs: {a: $scaled, b: $pooled, c: $deep}")
    assert name not in stages(everything, **options, _without=[name])
    usual, without = (arrays(everything.compile(**options, _without=each).run(IMAGE)) for each in ([], [name]))
    if name == "cpu_separable":  # a pixel at the threshold may go either way
        del usual["regions"], without["regions"]
    assert_same(without, usual)


def test_rules_run_until_none_changes_anything(cpu):
    @rule(Map)
    def no_double_negation(tensor, context):
        (source, *_) = tensor.sources
        return source.sources[0] if tensor.primitive == source.primitive == Map("negative") else None

    @rule(Map)
    def no_subtraction(tensor, context):
        return tensor.sources[0] + -tensor.sources[1] if tensor.primitive == Map("subtract") else None

    @rule(Placeholder)
    def known_input(tensor, context):
        return constant(np.float32([2]))

    with tracing(Origin("node", "Sub", cpu, "float32")):
        x = Lazy(Placeholder(0), [], FLOAT32, (1,))
        difference = x - -x
    graph = Rewriter([difference], None)
    graph.run([no_double_negation, no_subtraction])
    assert (graph.roots[0].primitive, graph.roots[0].sources) == (Map("add"), (x, x))
    assert graph.successors()[difference.serial] is graph.roots[0] and not graph.roots[0].is_constant
    graph.run([known_input])
    assert graph.roots[0].is_constant and graph.roots[0].is_invariant


def twice(op, first, second, **options):
    executable = load(f"""
        inputs: {{x: {{type: tensor}}}}
        nodes:
          first: {{op: {op}, {first}}}
          second: {{op: {op}, {second}}}
        outputs: {{first: $first, second: $second}}
    """).compile(**options)
    return executable, arrays(executable.run(X))


def test_equal_nodes_are_computed_once(family):
    ports = "with: {input: $x, axis: 1}"
    executable, outputs = twice("Softmax", ports, ports, **family)
    powers = np.exp(X["x"])
    assert_same(outputs, dict.fromkeys(("first", "second"), powers / powers.sum(1, keepdims=True)))
    assert len(first_plan(executable).steps) == 1
    assert [node.fused_into for node in executable.report()] == [None, "first"]


@pytest.mark.parametrize(
    ("op", "first", "second"),
    [
        ("Softmax", "with: {input: $x, axis: 1}", "with: {input: $x, axis: 0}"),
        ("Div", "with: {A: $x, B: 0.0}", "with: {A: $x, B: -0.0}"),
        ("Sub", "with: {A: $x, B: 1}", "with: {A: 1, B: $x}"),
        ("CumSum", "with: {x: $x, axis: 1}", "with: {x: $x, axis: 1, reverse: 1}"),
        ("TopK", "with: {X: $x, K: [3]}", "with: {X: $x, K: [3], largest: 0}"),
        ("RandomUniformLike", "with: {input: $x}", "with: {input: $x}"),
    ],
)
def test_nodes_that_differ_a_little_are_not_shared(op, first, second):
    outputs = twice(op, first, second)[1]
    assert (outputs["first"] != outputs["second"]).mean() > 0.9


def test_equal_nodes_keep_their_own_devices(cpu, twin):
    executable, _ = twice("Neg", *(f'with: {{X: $x}}, device: "{each}"' for each in (cpu, twin)))
    assert [step.target.device for step in first_plan(executable).steps] == [cpu, twin]


def packed(*executables):
    """The buffers of weights that their plans hold, in all."""
    storages = (read for each in executables for step in first_plan(each).steps for read in step.reads)
    return {id(each.device._context().invariants[each.content_key]) for each in storages if each.content_key}


@pytest.mark.parametrize(("change", "count"), [(0, 1), (1, 2)])
def test_equal_weights_are_packed_once(change, count, family):
    second = WEIGHTS.copy()
    second[30, 30] += change  # far from the ends, which are compared first
    model = two_products(second)
    executable = workflow_of(model).compile(**family)
    assert_same(arrays(executable.run(X)), onnxruntime_outputs(model, X))
    assert len(packed(executable)) == count


def test_a_model_that_is_loaded_twice_is_held_once_and_outlives_the_first(cpu):
    model = two_products(-WEIGHTS)
    first, second = (workflow_of(model).compile(cpu) for _ in range(2))
    first.run(X), second.run(X)
    assert len(packed(first, second)) == 2
    first.close()
    del first
    gc.collect()
    assert_same(arrays(second.run({"x": X["x"][:2]})), onnxruntime_outputs(model, {"x": X["x"][:2]}))


def test_weights_rewritten_in_their_file_are_not_taken_for_the_old_ones(cpu):
    onnx.save(two_products(WEIGHTS + 1), "m.onnx", save_as_external_data=True, location="m.data")
    old = Workflow.load("m.onnx").compile(cpu)
    before = arrays(old.run(X))
    with Path("m.data").open("r+b") as stream:  # in place, so that the old mapping shows the change
        stream.seek(8000)
        stream.write(np.float32(99).tobytes())
    after = arrays(Workflow.load("m.onnx").compile(cpu).run(X))
    assert_same(after, onnxruntime_outputs("m.onnx", X))
    assert_same(arrays(old.run(X)), before)
    assert not np.allclose(before["y"], after["y"])


def test_a_problem_has_a_code():
    with pytest.raises(WorkflowError) as caught:
        Workflow.load(write("plugins: [flow.yaml]\nnodes: {n: {op: Neg, with: {X: 1}}}")).compile()
    assert [each.code for each in caught.value.problems] == ["code_not_allowed"]
