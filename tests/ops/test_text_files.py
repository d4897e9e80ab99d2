"""Lines, rows and names count alike everywhere; tokenizers of any version; files from the hub."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest
import tokenizers
from onnx import helper

from clflow.dataflow import Workflow, WorkflowError
from clflow.ops.io import paths
from tests import downloads
from tests.support import load, model_of, run_op, write

NAMES = ["cat", "dog, large", 'the "bird"']
TABLES = {
    "a.csv": 'id,name\r\n1,cat\r\n\r\n2,"dog, large"\r\n3,"the ""bird"""\r\n',
    "b.csv": '\ufeffid;Name\n1;cat\n2;dog, large\n3;"the ""bird"""\n',
    "c.tsv": 'name\tid\ncat\t1\ndog, large\t2\n"the ""bird"""\t3',
    "d.jsonl": "\n\n".join(json.dumps({"id": 1, "name": name}) for name in NAMES),
    "e.json": json.dumps([{"id": 1, "name": name} for name in NAMES]),
}


@pytest.mark.parametrize("file", TABLES)
def test_lookup_reads_a_table_by_column(file):
    Path(file).write_text(TABLES[file], "utf-8", newline="")
    assert run_op("table.Lookup", indices=np.arange(3), path=file, column="name").tolist() == NAMES
    with pytest.raises(WorkflowError, match='choose one with "column"'):
        run_op("table.Lookup", indices=np.arange(3), path=file)


def test_a_header_that_may_be_a_name_is_noted():
    Path("a.csv").write_text("cat\ndog\n")
    with pytest.warns(UserWarning, match='"cat", is taken for its header'):
        assert run_op("table.Lookup", indices=np.arange(1), path="a.csv").tolist() == ["dog"]


@pytest.mark.parametrize("order", ["file", "length"])
@pytest.mark.parametrize("file", ["a.txt", "a.csv"])
def test_a_texts_line_looks_that_text_up(file, order):
    Path(file).write_bytes(b"text\r\n" * (file == "a.csv") + b"\r\nthe longest\r\n\r\n  \r\nshort\r\nmiddling\r\n\r\n")
    workflow = load(f"""
        nodes:
          read: {{op: io.ReadText, with: {{path: {file}, batch: 2, order: {order}}}}}
          again: {{op: table.Lookup, with: {{indices: $read.line, path: {file}}}}}
        outputs: {{text: $read, line: $read.line, again: $again}}
    """)
    results = list(workflow.compile().stream())
    text, line, again = (np.concatenate([x.outputs[name] for x in results]).tolist() for name in workflow.outputs)
    expected = ["the longest", "short", "middling"]
    assert text == again == (expected if order == "file" else sorted(expected, key=len))
    assert sorted(line) == ([1, 4, 5] if file == "a.txt" else [0, 1, 2])


@pytest.mark.parametrize(("lines", "least"), [(1, 0), (4, 0), (4, 2), (4, 9), (1, 9)])
def test_a_json_table_is_one_array(lines, least):
    texts = [f'é "{number}"],' for number in range(lines)]
    Path("a.txt").write_text("\n".join(texts), "utf-8")
    workflow = load(f"""
        nodes:
          read: {{op: io.ReadText, with: {{path: a.txt}}}}
          rows: {{op: table.Make, with: {{columns: {{text: $read, line: $read.line, bad: .nan}}}}}}
          some: {{op: table.Filter, with: {{table: $rows, column: line, min: {least}}}}}
          save: {{op: io.WriteTable, with: {{table: $some, path: rows.json}}}}
    """)
    rows = [
        {"item": result.name, "text": texts[line], "line": line, "bad": None}
        for line, result in enumerate(workflow.compile().stream())
    ]
    assert json.loads(Path("out/rows.json").read_bytes()) == rows[least:]


@pytest.mark.parametrize("file", ["a.csv", "d.jsonl"])
def test_a_table_cut_short_gives_its_first_rows_or_a_message(file):
    """Text has no end mark, so a cut between two rows, or within a last cell that has no quotes, cannot be seen."""
    data = TABLES[file].encode()
    workflow = load(
        f"nodes: {{read: {{op: io.ReadText, with: {{path: {file}, column: name}}}}}}\noutputs: {{y: $read}}"
    )
    executable, refused = workflow.compile(), 0
    for size in random.Random(file).sample(range(len(data)), 40):
        Path(file).write_bytes(data[:size])
        try:
            *whole, last = (result.outputs["y"].numpy().item() for result in executable.stream())
        except WorkflowError as error:
            refused += 1
            assert file in str(error)
        else:
            assert whole == NAMES[: len(whole)] and NAMES[len(whole)].startswith(last)
    assert refused > 15


def tokenizing(path):
    return f"""
        inputs: {{lines: {{type: tensor, dtype: string, default: ["a cat", "the naïve dog sat on it"]}}}}
        nodes: {{tokens: {{op: text.Tokenize, with: {{text: $lines, path: "{path}", max_length: 7, multiple: 4}}}}}}
        outputs: {{ids: $tokens.input_ids, mask: $tokens.attention_mask}}
    """


@pytest.mark.slow
def test_the_tokenizers_that_transformers_needs_gives_the_same_tokens():
    flow = write(tokenizing("hf://Xenova/all-MiniLM-L6-v2/tokenizer.json"))
    ids = Workflow.load(flow).compile().run()["ids"].numpy().tolist()
    assert ids == [[101, 1037, 4937, 102, 0, 0, 0, 0], [101, 1996, 15743, 3899, 2938, 2006, 102, 0]]
    older = os.environ | {"PYTHONPATH": str(downloads.unpacked("tokenizers==0.23.3"))}
    subprocess.run([Path(sys.executable).with_name("run-workflow"), flow], env=older, check=True)
    assert np.load("out/ids.npy").tolist() == ids


def test_a_librarys_error_is_not_passed_off_as_the_files(monkeypatch):
    Path("good.json").write_text('{"model": {}}'), Path("other.json").write_text("[1]")
    monkeypatch.delattr(tokenizers, "Tokenizer")
    with pytest.raises(WorkflowError, match=r"tokenizers \S+ cannot load good\.json"):
        load(tokenizing("good.json")).compile().run()
    with pytest.raises(WorkflowError, match=r"other\.json is not a tokenizer\.json"):
        load(tokenizing("other.json")).compile().run()


@pytest.fixture
def fetched(monkeypatch):
    """What was asked of a stand-in for the hub, which serves the folder `hub`."""
    asked = []

    def download(repository, name, *, repo_type, revision):
        asked.append((repo_type, repository, revision, name))
        target = Path("snapshots/c0ffee", name).absolute()
        target.parent.mkdir(parents=True, exist_ok=True)
        return shutil.copy(Path("hub", name), target)

    Path("hub/onnx").mkdir(parents=True)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    return asked


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("me/it", ("model", "me/it", None)),
        ("models/me/it@v1.0", ("model", "me/it", "v1.0")),
        ("datasets/me/it@refs/convert/parquet", ("dataset", "me/it", "refs/convert/parquet")),
        ("spaces/me/it@refs/pr/12", ("space", "me/it", "refs/pr/12")),
        ("me/it@fix%2Fscale", ("model", "me/it", "fix/scale")),
    ],
)
def test_the_hubs_grammar(start, expected, fetched):
    Path("hub/onnx/a@2x.txt").touch()
    paths.locate(f"hf://{start}/onnx/a@2x.txt", Path())
    assert fetched == [(*expected, "onnx/a@2x.txt")]


def test_a_models_external_weights_come_from_the_same_commit(fetched):
    inputs, weights = {"x": np.ones(999, np.float32)}, np.arange(999, dtype=np.float32)
    model = model_of([helper.make_node("Mul", ["x", "w"], ["y"])], inputs, ["y"], {"w": weights})
    onnx.save(model, "hub/onnx/model.onnx", save_as_external_data=True, location="model.onnx_data")
    executable = Workflow.load("hf://me/it@main/onnx/model.onnx").compile()
    np.testing.assert_array_equal(executable.run(inputs)["y"], weights)
    assert fetched[1:] == [("model", "me/it", "c0ffee", "onnx/model.onnx_data")]
    with pytest.raises(WorkflowError, match=re.escape("should read hf://OWNER/REPO/PATH")):
        Workflow.load("hf://me/it")
