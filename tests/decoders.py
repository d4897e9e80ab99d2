"""Small language models with seeded weights, in the forms that exporters give them."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser

from tests.support import onnxruntime_outputs

WORDS = 40

# Two layers, each with two heads of 16 features. `{layers}` takes x0 to x2.
_MODEL = """
    <ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>
    decoder (int64[batch, tokens] input_ids, int64[batch, total] attention_mask {inputs})
    => (float[batch, tokens, 40] logits {outputs}) {{
        words = Gather(embedding, input_ids)
        {start}
        {layers}
        logits = MatMul(x2, head)
    }}
"""
_PARTS = {
    "start": """
        places = Gather(positions, position_ids)
        x0 = Add(words, places)
        rows = Unsqueeze(position_ids, odd_axes)
        counts = CumSum(attention_mask, one)
        sums = Sub(counts, one)
        columns = Unsqueeze(sums, middle_axes)
        seen = LessOrEqual(columns, rows)
    """,
    "layer": """
        all{n} = MatMul(x{n}, weights{n})
        split{n} = Reshape(all{n}, by_head)
        heads{n} = Transpose <perm = [0, 2, 1, 3]> (split{n})
        q{n}, k{n}, v{n} = Split <axis = 1, num_outputs = 3> (heads{n})
        {join}
        turned{n} = Transpose <perm = [0, 1, 3, 2]> (present_{n}_key)
        products{n} = MatMul(q{n}, turned{n})
        scaled{n} = Div(products{n}, four)
        masked{n} = Where(seen, scaled{n}, lowest)
        shares{n} = Softmax(masked{n})
        mixed{n} = MatMul(shares{n}, present_{n}_value)
        back{n} = Transpose <perm = [0, 2, 1, 3]> (mixed{n})
        y{n} = Reshape(back{n}, joined)
        x{next} = Add(x{n}, y{n})
    """,
}
_JOINS = {
    "concat": "present_{n}_{kind} = Concat <axis = 2> (past_{n}_{kind}, {kind[0]}{n})",
    "copying": """joined_{n}_{kind} = Concat <axis = 2> (past_{n}_{kind}, {kind[0]}{n})
                  present_{n}_{kind} = Max(joined_{n}_{kind}, lowest)""",
    "no cache": "present_{n}_{kind} = Identity({kind[0]}{n})",
}
_GROUPED = {
    "start": """
        x0 = Identity(words)
        count = ReduceSum <keepdims = 0> (attention_mask, second_axis)
        last = Sub(count, one)
        seqlens = Cast <to = 6> (last)
        size = Shape <start = 1> (attention_mask)
        total = Cast <to = 6> (size)
    """,
    "layer": """
        all{n} = MatMul(x{n}, weights{n})
        y{n}, present_{n}_key, present_{n}_value = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 2, do_rotary = 1>
            (all{n}, "", "", past_{n}_key, past_{n}_value, seqlens, total, cos, sin)
        x{next} = Add(x{n}, y{n})
    """,
}
FORMS = (*_JOINS, "grouped")


def decoder(form, file="decoder.onnx"):
    random = np.random.default_rng(3)
    parts = [] if form == "no cache" else [f"{n}_{kind}" for n in range(2) for kind in ("key", "value")]
    texts = _GROUPED if form == "grouped" else _PARTS

    def layer(n):
        join = "\n".join(_JOINS.get(form, "").format(n=n, kind=kind) for kind in ("key", "value"))
        return texts["layer"].format(n=n, next=n + 1, join=join)

    positions = "" if form == "grouped" else ", int64[batch, tokens] position_ids"
    text = _MODEL.format(
        inputs=positions + "".join(f", float[batch, 2, past, 16] past_{part}" for part in parts),
        outputs="".join(f", float[batch, 2, total, 16] present_{part}" for part in parts),
        start=texts["start"],
        layers=layer(0) + layer(1),
    )
    shapes = {
        "embedding": (WORDS, 32),
        "positions": (64, 32),
        "weights0": (32, 96),
        "weights1": (32, 96),
        "head": (32, WORDS),
    }
    weights = {
        name: random.standard_normal(shape, "f") * (0.3 if shape[0] == 32 else 1) for name, shape in shapes.items()
    }
    turns = np.outer(np.arange(64), 0.5 ** np.arange(8)).astype("f")
    weights |= {"cos": np.cos(turns), "sin": np.sin(turns), "four": np.float32(4), "lowest": np.finfo("f").min}
    weights |= {"one": 1, "second_axis": [1], "odd_axes": [1, 3], "middle_axes": [1, 2]}
    weights |= {"by_head": [0, 0, 6, 16], "joined": [0, 0, 32]}
    model = parser.parse_model(text)
    model.graph.initializer.extend(numpy_helper.from_array(np.array(x), name) for name, x in weights.items())
    onnx.save(model, file)
    return model


def next_scores(model, tokens):
    """By ONNX Runtime, from all the tokens at once."""
    ids = np.array([tokens])
    made = {"input_ids": ids, "attention_mask": np.ones_like(ids), "position_ids": np.arange(len(tokens))[None]}
    fed = {each.name: made.get(each.name, np.zeros((1, 2, 0, 16), "f")) for each in model.graph.input}
    return onnxruntime_outputs(model, fed)["logits"][0, -1]


def likeliest(model, prompt, count, stop=()):
    new = []
    while len(new) < count and not set(new) & set(stop):
        new.append(int(next_scores(model, [*prompt, *new]).argmax()))
    return new


def word_tokenizer(file="tokenizer.json"):
    """Token 7 is "w7"."""
    model = {"type": "WordLevel", "vocab": {f"w{n}": n for n in range(WORDS)}, "unk_token": "w0"}
    parts = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"}, "model": model}
    Path(file).write_text(json.dumps(parts))
