"""Sizes and branches that are known only at run time."""

import numpy as np
import pytest
from onnx import ValueInfoProto, helper

from clflow.dataflow import RunError
from clflow.dataflow.runtime.engine import Engine
from clflow.devices import Tensor
from tests.support import arrays, assert_same, kernels_built, load, model_of, onnxruntime_outputs, stalled, workflow_of

POSITIVES = """
    inputs: {x: {type: tensor}}
    nodes:
      doubled: {op: Mul, with: {A: $x, B: 2}}
      positive: {op: Greater, with: {A: $doubled, B: 0}}
      places: {op: NonZero, with: {X: $positive}}
      picked: {op: Gather, with: {data: $doubled, indices: $places}}
      total: {op: ReduceSum, with: {data: $picked, keepdims: 0}}
    outputs: {picked: $picked, total: $total}
"""
BRANCHES = """
    inputs: {x: {type: tensor}}
    nodes:
      total: {op: ReduceSum, with: {data: $x, keepdims: 0}}
      positive: {op: Greater, with: {A: $total, B: 0}}
      chosen: {op: If, with: {cond: $positive, then_branch: twice, else_branch: first}, args: {v: $x}}
      moved: {op: Add, with: {A: $chosen, B: $total}}
    outputs: {y: $moved}
    subflows:
      twice:
        inputs: {v: {type: tensor}}
        nodes: {joined: {op: Concat, with: {inputs: [$v, $v], axis: 0}}}
        outputs: {r: $joined}
      first:
        inputs: {v: {type: tensor}}
        nodes: {head: {op: Slice, with: {data: $v, starts: [0], ends: [1]}}}
        outputs: {r: $head}
"""


@pytest.fixture
def traces(monkeypatch):
    """Those that are run, and so not the one that first checks the workflow."""
    calls, real = [], Engine._trace

    def trace(engine, given, boundary):
        if boundary:
            calls.append(boundary)
        return real(engine, given, boundary)

    monkeypatch.setattr(Engine, "_trace", trace)
    return calls


def test_a_size_known_only_at_run_time(family, traces):
    executable = load(POSITIVES).compile(**family)
    for count in (40, 7, 0, 300, 7, 40):
        x = np.random.default_rng(len(traces)).permutation(np.arange(300, dtype=np.float32) - 299 + count)
        outputs = arrays(executable.run({"x": x}))
        np.testing.assert_array_equal(outputs["picked"], [x[x > 0] * 2])
        assert outputs["total"] == count * (count + 1)
    # One for none, and one for more; on a GPU, a long sum has another method than a short one.
    assert len(traces) == {"cpu": 2, "gpu": 3}[family["_family"]]


def test_a_new_count_builds_no_kernel(device):
    executable = load(POSITIVES).compile(device)
    built = []
    for count in (50, 51, 90, 13):
        executable.run({"x": np.arange(100, dtype=np.float32) - 99 + count})
        built.append(kernels_built(device))
    assert len(set(built)) == 1


def test_if_runs_the_branch_that_the_data_chooses(family, traces):
    executable = load(BRANCHES).compile(**family)
    results = [executable.run({"x": np.float32(x)})["y"] for x in ([1, 2], [1, -5], [3, 4], [-1, -1])]
    assert [each.numpy().tolist() for each in results] == [[4, 5, 4, 5], [-3], [10, 11, 10, 11], [-3]]
    assert len(traces) == 2


def test_nested_ifs_of_a_model_see_outer_tensors():
    def branch(nodes, output):
        return helper.make_graph(nodes, output, [], [ValueInfoProto(name=output)])

    inner = helper.make_node(
        "If", ["second"], ["inner"],
        then_branch=branch([helper.make_node("Mul", ["grown", "weights"], ["product"])], "product"),
        else_branch=branch([helper.make_node("Neg", ["x"], ["negated"])], "negated"),
    )  # fmt: skip
    otherwise = branch([helper.make_node("Relu", ["grown"], ["clipped"])], "clipped")
    nodes = [
        helper.make_node("Exp", ["x"], ["grown"]),
        helper.make_node("If", ["first"], ["y"], then_branch=branch([inner], "inner"), else_branch=otherwise),
    ]
    inputs = {"x": np.float32([1, 2, 3]), "first": np.array(True), "second": np.array(True)}
    model = model_of(nodes, inputs, ["y"], {"weights": np.float32([5, 6, 7])})
    executable = workflow_of(model).compile()
    for first, second in [(True, True), (True, False), (False, True), (True, True)]:
        inputs |= {"first": np.array(first), "second": np.array(second)}
        assert_same(arrays(executable.run(inputs)), onnxruntime_outputs(model, inputs))


def test_a_misfit_found_after_kernels_ran_is_a_run_error():
    workflow = load(
        POSITIVES.replace("ReduceSum, with: {data: $picked, keepdims: 0}", "Add, with: {A: $picked, B: [1, 2]}")
    )
    executable = workflow.compile()
    with pytest.raises(RunError, match=r"total: shapes \[1, 3\] and \[2\]"):
        executable.run({"x": np.float32([1, 1, 1])})
    assert executable.run({"x": np.float32([1, 0, 1])})["total"].numpy().tolist() == [[3, 4]]


@pytest.mark.parametrize("after", ["[early]", "[]"])
def test_after_orders_nodes_that_share_no_data(after, cpu, twin):
    executable = load(f"""
        inputs: {{x: {{type: tensor}}, y: {{type: tensor}}}}
        nodes:
          late: {{op: Neg, with: {{X: $y}}, after: {after}, device: "{twin}"}}
          early: {{op: Neg, with: {{X: $x}}, device: "{cpu}"}}
        outputs: {{late: $late, early: $early}}
    """).compile()
    inputs = {"x": Tensor(np.float32([1]), cpu), "y": Tensor(np.float32([2]), twin)}
    executable.run(inputs)
    executable._engine.resources.drain()
    with stalled(executable._engine.resources.streams[cpu, 0]):
        late = executable.run(inputs)["late"]
        held_back = not late._buffer.written._enqueued  # as it is until another device's event has happened
    assert (held_back, late.numpy().tolist()) == (after == "[early]", [-2])


def test_keeping_a_value_of_the_branch_not_taken_gives_nothing():
    with pytest.warns(UserWarning, match="its body did not run"):
        outputs = load(BRANCHES).compile(keep=["chosen/head", "chosen/joined"]).run({"x": np.float32([1, 2])})
    assert (outputs["chosen/head"], outputs["chosen/joined"].shape) == (None, (4,))
