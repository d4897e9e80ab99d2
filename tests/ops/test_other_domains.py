"""ONNX Runtime's own operators, and those of ai.onnx.ml, beside ONNX Runtime."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from scipy import special

from clflow.app.cli.importing import import_
from clflow.dataflow import RunError, Workflow, WorkflowError
from clflow.ops.declare.registry import op_names
from tests.ops.cases import Case, Fed, Weights
from tests.support import arrays, assert_same, onnxruntime_outputs, plans_made, workflow_of

RANDOM = np.random.default_rng(2)


def ms(operator, *inputs, outputs=1, **attributes):
    return Case(f"com.microsoft.{operator}", inputs, attributes, outputs=outputs)


def u8(*shape):
    return Fed(shape, 0, 256, "uint8")


def stored(*shape, dtype="uint8", low=0, high=256):
    return np.asarray(RANDOM.uniform(low, high, shape)).astype(np.float32 if dtype == "float32" else int).astype(dtype)


def s8(*shape):
    """ONNX Runtime's products of wider ones saturate on some processors."""
    return stored(*shape, dtype="int8", low=-63, high=64)


def scales(*shape):
    return stored(*shape, dtype="float32", low=0.01, high=0.05)


def i32(*values):
    return np.array(values, np.int32)


def grid(scale=0.05, zero=120):
    return np.array(scale, np.float32), np.array(zero, np.uint8)


def codes(rows, k, n, bits, block, zeros=None, bias=None):
    blocks = -(-k // block)
    zeros = {"packed": stored(n, -(-blocks * bits // 8)), "float": scales(n, blocks) * 200}.get(zeros)
    weights = (stored(n, blocks, block * bits // 8), scales(n, blocks), zeros, None, bias)
    return ms("MatMulNBits", (*rows, k), *weights, K=k, N=n, bits=bits, block_size=block)


def grouped(tokens, past, lengths, total, *more, features=16, packed=False, **attributes):
    batch = len(lengths)
    parts = [(batch, tokens, heads * features) for heads in (4, 2, 2)]
    parts = [(batch, tokens, 8 * features), None, None] if packed else parts
    filled = (np.arange(past) < i32(*lengths)[:, None] - tokens).reshape(batch, 1, past, 1)
    cache = [RANDOM.standard_normal((batch, 2, past, features), "f") * filled if past else None for _ in range(2)]
    counts = (i32(*lengths) - 1, i32(total))
    return ms(
        "GroupQueryAttention", *parts, *cache, *counts, *more, outputs=3, num_heads=4, kv_num_heads=2, **attributes
    )


def angles(pairs):
    turns = RANDOM.uniform(0, 6, (80, pairs)).astype(np.float32)
    return np.cos(turns), np.sin(turns)


def forest(**attributes):
    tensors = {
        "nodes_modes": np.array([0, 1, 2, 3, 6, 5], np.uint8),
        "nodes_splits": np.array([1, 2, 1, 2, 0, 3], np.float32),
        "leaf_weights": np.arange(-3, 5, dtype=np.float32),
        "membership_values": np.array([0, 3, np.nan], np.float32),
    }
    trees = {
        "tree_roots": [0, 3],
        "nodes_featureids": [0, 1, 2, 2, 0, 1],
        "nodes_truenodeids": [1, 0, 2, 4, 4, 6],
        "nodes_trueleafs": [0, 1, 1, 0, 1, 1],
        "nodes_falsenodeids": [2, 1, 3, 5, 5, 7],
        "nodes_falseleafs": [0, 1, 1, 0, 1, 1],
        "nodes_missing_value_tracks_true": [1, 0, 1, 0, 0, 1],
        "leaf_targetids": [0, 1, 0, 1, 1, 0, 1, 1],
        "n_targets": 2,
    }
    samples = RANDOM.choice([0, 1, 2, 3, np.nan], (60, 3)).astype(np.float32)
    trees |= {name: numpy_helper.from_array(array) for name, array in tensors.items()}
    return Case("ai.onnx.ml.TreeEnsemble", (samples,), trees | attributes)


IDS, HALVES = Fed((2, 5), 0, 9, "int32"), Fed((2, 5), 0, 2, "int32")
MASK = np.array([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]], np.int32)
PROJECTION = (Fed((2, 5, 12), -0.5, 0.5), Weights(12, 96), Weights(96))
QKV = ((2, 3, 32), (2, 5, 32), (2, 5, 32))
CASES = [
    ms("Gelu", (3, 7)),
    ms("BiasGelu", (3, 7), Weights(7)),
    ms("FastGelu", (3, 7), Weights(7)),
    ms("QuickGelu", (3, 7), alpha=1.3),
    ms(
        "FusedConv",
        (1, 3, 6, 5),
        Weights(4, 3, 3, 3),
        Weights(4),
        (1, 4, 4, 3),
        activation="Clip",
        activation_params=[-1.0, 2.0],
    ),
    ms("FusedGemm", (3, 5), Weights(6, 5), Weights(6), transB=1, activation="LeakyRelu", activation_alpha=0.2),
    ms("FusedMatMul", (5, 2, 3), (2, 6, 5), alpha=0.5, transA=1, transBatchA=1, transB=1),
    Case("SimplifiedLayerNormalization", ((2, 3, 9), Weights(9)), {"epsilon": 0.1}),
    ms("SkipLayerNormalization", (2, 3, 9), (3, 9), Weights(9), Weights(9), Weights(9)),
    ms("SkipSimplifiedLayerNormalization", (2, 3, 9), (2, 3, 9), Weights(9), Weights(9), epsilon=0.1),
    ms(
        "EmbedLayerNormalization",
        IDS,
        HALVES,
        Weights(9, 6),
        Weights(7, 6),
        Weights(2, 6),
        Weights(6),
        Weights(6),
        MASK,
        outputs=3,
    ),
    ms(
        "QEmbedLayerNormalization",
        *(IDS, HALVES, stored(9, 6), stored(7, 6), stored(2, 6), stored(6), stored(6), MASK),
        *(scales() for _ in range(5)),
        *(stored() for _ in range(5)),
        outputs=2,
    ),
    codes((1,), 96, 70, 4, 32),
    codes((2, 9), 70, 37, 4, 16, "packed", Weights(37)),
    codes((3,), 64, 9, 4, 32, "float"),
    codes((1,), 160, 9, 8, 32, "packed"),
    codes((5,), 64, 9, 2, 16, "packed"),
    codes((2,), 48, 3, 4, 16),
    ms("GatherBlockQuantized", stored(9, 24), IDS, scales(9, 3), stored(9, 2), block_size=16),
    ms("GatherBlockQuantized", stored(9, 32), IDS, scales(9, 2), bits=8, block_size=16),
    ms(
        "GatherBlockQuantized",
        stored(20, 9, dtype=ml_dtypes.int4, low=-8, high=8),
        IDS,
        scales(2, 9),
        gather_axis=1,
        quantize_axis=0,
        block_size=16,
    ),
    ms("MatMulIntegerToFloat", u8(2, 7, 19), s8(19, 6), scales(), scales(6), stored(), s8(6), Weights(6)),
    ms("DynamicQuantizeMatMul", (1, 19), stored(19, 6), scales(), stored()),
    ms("QGemm", u8(7, 3), *grid(), s8(5, 7), scales(5), s8(5), i32(5, -900, 3, 70, 0), transA=1, transB=1, alpha=0.5),
    ms("QGemm", u8(3, 7), *grid(), stored(7, 5), *grid(), None, *grid(0.5)),
    ms(
        "DynamicQuantizeLSTM",
        (3, 2, 5),
        s8(1, 5, 16),
        s8(1, 4, 16),
        Weights(1, 32),
        *[None] * 4,
        *(scales(1), np.zeros(1, np.int8)) * 2,
        outputs=3,
        hidden_size=4,
    ),
    ms("QuantizeLinear", (3, 4), scales(4) / 100, stored(4, dtype="int16"), axis=1),
    ms("DequantizeLinear", Fed((3, 4), 0, 60000, "uint16"), scales(), stored(dtype="uint16")),
    ms("QLinearAdd", u8(3, 7), *grid(), u8(7), *grid(0.03, 9), *grid(0.07, 60)),
    ms("QLinearMul", u8(3, 7), *grid(), u8(7), *grid(0.03, 9), *grid(0.3)),
    ms("QLinearSigmoid", u8(3, 7), *grid(), *grid(1 / 256, 0)),
    ms("QLinearLeakyRelu", u8(3, 7), *grid(), *grid(0.03, 40), alpha=0.2),
    ms("QLinearSoftmax", u8(3, 7), *grid(), *grid(1 / 256, 0), opset=13),
    ms("QLinearWhere", stored(3, 7, high=2, dtype=bool), u8(3, 7), *grid(), u8(7), *grid(0.03, 9), *grid(0.07, 60)),
    ms("QLinearConcat", *grid(0.07), u8(3, 2), *grid(), u8(3, 4), *grid(0.03, 9), axis=1),
    ms("QLinearGlobalAveragePool", u8(2, 5, 4, 3), *grid(), *grid(0.02), channels_last=1),
    ms("QLinearAveragePool", u8(1, 2, 5, 5), *grid(), *grid(0.03), kernel_shape=[3, 3], pads=[1] * 4),
    ms(
        "QLinearConv",
        u8(1, 5, 5, 3),
        *grid(),
        stored(4, 3, 2, 2),
        *grid(),
        *grid(1),
        i32(9, 0, -700, 4),
        channels_last=1,
    ),
    ms("Attention", *PROJECTION, i32(3, 5), num_heads=2),
    ms(
        "Attention",
        *PROJECTION,
        i32(3, 5, 1, 0),
        None,
        (1, 2, 5, 5),
        num_heads=2,
        qkv_hidden_sizes=[16, 16, 64],
        scale=0.2,
    ),
    ms("Attention", *PROJECTION, None, (2, 2, 2, 3, 16), outputs=2, num_heads=2, unidirectional=1),
    ms(
        "QAttention",
        u8(2, 5, 12),
        s8(12, 96),
        Weights(96),
        np.array(0.003, np.float32),
        scales(),
        MASK,
        stored(),
        num_heads=2,
    ),
    ms("MultiHeadAttention", *QKV, Weights(96), MASK, (2, 1, 3, 5), num_heads=2),
    ms("MultiHeadAttention", (2, 3, 32), (2, 2, 5, 16), (2, 2, 5, 16), Weights(96), num_heads=2),
    ms(
        "MultiHeadAttention",
        *[(2, 3, 32)] * 3,
        None,
        None,
        None,
        *[(2, 2, 4, 16)] * 2,
        outputs=3,
        num_heads=2,
        unidirectional=1,
    ),
    ms("RotaryEmbedding", (2, 5, 24), Fed((2, 5), 0, 80, "int64"), *angles(4)),
    ms("RotaryEmbedding", (2, 3, 5, 8), np.array([7]), *angles(2), interleaved=1, rotary_embedding_dim=4, num_heads=3),
    grouped(70, 0, [70], 70, *angles(8), packed=True, do_rotary=1),
    grouped(1, 70, [71, 40], 71, *angles(8), do_rotary=1, rotary_interleaved=1),
    grouped(9, 40, [49], 49, local_window_size=5),
    grouped(1, 6, [7], 7, None, None, None, (1, 4, 1, 7), Weights(4), softcap=2.0, scale=0.3),
    forest(),
    forest(aggregate_function=0),
    forest(aggregate_function=3),
]


def assert_agrees(actual, expected):
    """A value that lies between two levels may round to either."""
    for name, wanted in expected.items():
        if wanted.dtype.itemsize == 1:
            gaps = abs(actual[name].astype(int) - wanted)
            assert actual[name].dtype == wanted.dtype and gaps.max() <= 1 and gaps.mean() < 0.1
        else:
            assert_same({name: actual[name]}, {name: wanted})


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op.rpartition(".")[2])
def test_as_a_model_in_both_families_and_imported_as_a_workflow(case, quick_cpu, gpu):
    model, fed = case.build()
    expected = onnxruntime_outputs(model, fed)
    assert_agrees(arrays(workflow_of(model).compile(quick_cpu).run(fed)), expected)
    assert_agrees(arrays(workflow_of(model).compile(gpu, _family="gpu").run(fed)), expected)
    onnx.save(model, "case.onnx")
    import_("case.onnx", Path("case.yaml"), force=False)
    assert_agrees(arrays(Workflow.load("case.yaml").compile(quick_cpu).run(fed)), expected)


def test_every_operator_has_a_case():
    tested = {case.op.rpartition(".")[2] for case in CASES} | {"QLinearReduceMean"}
    assert {name.rpartition(".")[2] for name in op_names() if name.startswith("com.microsoft")} <= tested


@pytest.mark.parametrize(("number", "function"), [(1, partial(special.softmax, axis=1)), (2, special.expit)])
def test_trees_transform_their_sums_as_the_specification_numbers_it(number, function, quick_cpu):
    """ONNX Runtime takes each of these two numbers for the other."""
    case = forest()
    sums = onnxruntime_outputs(*case.build())["y0"]
    model, _ = replace(case, attributes=case.attributes | {"post_transform": number}).build()
    assert_agrees(arrays(workflow_of(model).compile(quick_cpu).run({})), {"y0": function(sums)})


def test_a_quantised_mean_which_onnxruntime_only_declares(quick_cpu):
    model, fed = ms("QLinearReduceMean", u8(3, 7), *grid(), *grid(0.025, 100), axes=[1], keepdims=0).build()
    expected = np.rint((fed["x0"] - 120.0).mean(1) * 2 + 100).astype(np.uint8)
    assert_agrees(arrays(workflow_of(model).compile(quick_cpu).run(fed)), {"y0": expected})


@pytest.mark.parametrize(
    "case", [CASES[12], CASES[21], ms("MultiHeadAttention", *[(1, 9, 32)] * 3, num_heads=2)], ids=str
)
def test_one_plan_serves_every_count_of_rows_and_none_gives_nothing(case, quick_cpu):
    model, fed = case.build()
    for declared in model.graph.input:
        declared.type.tensor_type.shape.dim[-1].dim_value = fed[declared.name].shape[-1]
    executable = workflow_of(model).compile(quick_cpu)

    def with_rows(count):
        return {name: np.resize(x, (*x.shape[:-2], count, x.shape[-1])) for name, x in fed.items()}

    for count in (7, 33, 130):
        assert_agrees(arrays(executable.run(with_rows(count))), onnxruntime_outputs(model, with_rows(count)))
    assert plans_made(executable) == 1
    assert executable.run(with_rows(0))["y0"].shape[-2] == 0


@pytest.mark.parametrize(
    ("case", "words"),
    [
        (grouped(1, 6, [7], 7, qk_output=1), 'supports "qk_output" only as 0'),
        (
            grouped(1, 6, [7], 7, q_norm_epsilon=0.1),
            'the attribute "q_norm_epsilon" of com.microsoft.GroupQueryAttention',
        ),
        (ms("FusedConv", (1, 1, 3), Weights(1, 1, 1), activation="Swish"), 'activation: "Swish" is not allowed'),
        (forest(post_transform=4), 'post_transform: "4" is not allowed'),
        (forest(nodes_truenodeids=[0, 0, 2, 4, 4, 6]), "does a node lead back to itself"),
        (ms("NGramRepeatBlock", (3,)), "the operator com.microsoft.NGramRepeatBlock is not supported"),
        (grouped(1, 90, [91], 91, *angles(8), do_rotary=1), "a position is past the 80"),
        (grouped(1, 6, [9], 7), "seqlens_k does not fit 7 tokens"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(case, words, quick_cpu):
    model, fed = case.build()
    with pytest.raises((WorkflowError, RunError), match=words):
        arrays(workflow_of(model).compile(quick_cpu).run(fed))
