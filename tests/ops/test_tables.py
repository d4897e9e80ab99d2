"""Tables and text: making, filtering, looking up, reading and writing."""

import json
from pathlib import Path

import numpy as np
import pytest

from clflow.dataflow import RunError, WorkflowError
from tests.support import arrays, load, plans_made, rows_of, run_op

SCORES = """
    inputs: {scores: {type: tensor}}
    nodes:
      made: {op: table.Make, with: {columns: {score: $scores, name: [a, b, c, d], run: 7}}}
      high: {op: table.Filter, with: {table: $made, column: score, min: 0.5}}
      band: {op: table.Filter, with: {table: $high, column: Score, max: 2}}
"""


def test_filters_chain_and_a_column_has_only_the_kept_rows(family):
    executable = load(f"""{SCORES}
      twice: {{op: Mul, with: {{A: $band.score, B: 2}}}}
      more: {{op: table.Make, with: {{table: $band, columns: {{twice: $twice}}}}}}
    outputs: {{table: $more, count: $band.count, names: $high.table.name}}
    """).compile(**family)
    outputs = arrays(executable.run({"scores": np.float32([1, 0, 3, 0.5])}))
    table = {name: column.tolist() for name, column in outputs["table"].items()}
    assert table == {"score": [1, 0.5], "name": ["a", "d"], "run": [7, 7], "twice": [2, 1]}
    assert (outputs["count"], outputs["names"].tolist()) == (2, ["a", "c", "d"])
    assert executable.run({"scores": np.zeros(4, np.float32)})["table"]["name"].shape == (0,)


def test_one_plan_serves_every_count_of_rows():
    executable = load(SCORES + "      save: {op: io.WriteTable, with: {table: $band, path: t.csv}}").compile()
    for count in range(5):
        executable.run({"scores": np.float32(np.arange(4) < count)})
        assert len(rows_of("out/t.csv")) == count
    assert plans_made(executable) == 1


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("{op: Neg, with: {X: $band.scroe}}", 'no column "scroe"; did you mean "score"'),
        ("{op: Neg, with: {X: $band}}", "this is a table; name one of its columns: score, name, run"),
        ("{op: table.Make, with: {table: $made, columns: {x: [1, 2]}}}", "score has 4, .* x has 2"),
        ("{op: table.Filter, with: {table: $scores, column: x}}", "expected a table"),
        ("{op: io.WriteTable, with: {table: $band, path: t.xlsx}}", "ends in .csv, .json or .jsonl"),
    ],
)
def test_a_misused_table_is_refused(node, message):
    with pytest.raises(WorkflowError, match=f"flow.yaml:7: bad: .*{message}"):
        load(f"{SCORES}      bad: {node}").compile().run({"scores": np.ones(4, np.float32)})


def test_text_stays_text_in_a_csv_and_numbers_stay_numbers():
    table = {
        "label": ["=1+1", "-x", "@a", 'say "hi",\nthere', "<b>写</b>"],
        "value": np.float32([-1.5, 0.1, np.nan, 3, 1e20]),
        "pair": np.arange(10).reshape(5, 2),
    }
    load("""
        inputs: {t: {type: table}}
        nodes:
          csv: {op: io.WriteTable, with: {table: $t, path: t.csv}}
          json: {op: io.WriteTable, with: {table: $t, path: t.jsonl}}
    """).compile().run({"t": table})
    rows = rows_of("out/t.csv")
    assert list(rows[0]) == ["item", "label", "value", "pair_0", "pair_1"]
    assert [row["label"] for row in rows] == ["'=1+1", "'-x", "'@a", *table["label"][3:]]
    assert [row["value"] for row in rows] == ["-1.5", "0.1", "nan", "3", "1e+20"]
    lines = list(map(json.loads, Path("out/t.jsonl").read_text("utf-8").splitlines()))
    assert (lines[0], lines[2]["value"]) == (
        {"item": "flow.yaml", "label": "=1+1", "value": -1.5, "pair": [0, 1]},
        None,
    )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("n.txt", "\ufeffcat\r\ndog\r\nhen\r\n"),
        ("n.json", '["cat", "dog", "hen"]'),
        ("n.json", '{"id2label": {"2": "hen", "0": "cat"}}'),
        ("n.json", '{"cat": 0, "hen": 2}'),
    ],
)
def test_lookup(name, content):
    Path(name).write_bytes(content.encode())
    assert run_op("table.Lookup", indices=np.array([[2, 0]]), path=name).tolist() == [["hen", "cat"]]
    with pytest.raises(RunError, match="names, and none for 3"):
        run_op("table.Lookup", indices=np.array(3), path=name)


def batches(name, content, column="text"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    workflow = load(f"""
        nodes: {{read: {{op: io.ReadText, with: {{path: {name}, column: {column}, batch: 2}}}}}}
        outputs: {{text: $read}}
    """)
    return {result.name: result.outputs["text"].numpy().tolist() for result in workflow.compile().stream()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeffone, 1\r\n\r\ntwo; 2\r\n  \r\né"),
        ("a.csv", 'id,text\n1,"one, 1"\n2,two; 2\n3,é\n'),
        ("a.csv", '\ufeff\r\nId;Text;\r\n1;one, 1;\r\n;;\r\n\r\n2;"two; 2";\r\n3;é;\r\n'),
        ("a.csv", 'sep=;\nid;text\n1;one, 1\n2;"two; 2"\n3;é'),
        ("a.tsv", "text\tid\none, 1\t1\ntwo; 2\t2\né\t3"),
        ("a.jsonl", '{"text": "one, 1"}\n\n{"id": 2, "text": "two; 2"}\n{"text": "\\u00e9"}\n'),
    ],
)
def test_text_is_read_in_batches_from_any_form(name, content):
    assert batches(name, content) == {f"{name}#1": ["one, 1", "two; 2"], f"{name}#2": ["é"]}


def test_a_quoted_line_break_stays_in_its_cell():
    assert batches("a.csv", 'text\r\n"one\r\ntwo"\r\n') == {"a.csv": ["one\ntwo"]}


@pytest.mark.parametrize(
    ("name", "content", "column", "message"),
    [
        ("a.csv", "id,text\n1,a\n", "null", "has the columns id, text; choose one"),
        ("a.csv", "id,text\n1,a\n", "txet", 'no column "txet"; did you mean "text"'),
        ("a.csv", "id,text\n1,a,b\n", "text", "line 2 of a.csv has 3 values"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "text", "stray quote"),
        ("a.jsonl", '{"text": 1}\n{text}', "text", "line 2 of a.jsonl is not JSON"),
        ("a.txt", b"fine\ncaf\xe9", "null", "line 2 of a.txt is not UTF-8"),
        ("a.txt", "\n\n", "null", "no lines of text"),
    ],
)
def test_a_bad_text_file_is_refused_with_its_cause(name, content, column, message):
    with pytest.raises(WorkflowError, match=message):
        batches(name, content, column)


@pytest.mark.parametrize(("alphabet", "text"), [("_\na\nb\nc", "aabc"), ("a\nb\nc", "aabc"), ("a\nb", "aab ")])
def test_ctc_merges_repeats_and_drops_blanks(alphabet, text, family):
    Path("letters.txt").write_text(alphabet)
    scores = np.eye(4, dtype=np.float32)[[[1, 1, 0, 1, 2, 2, 3], [0] * 7]] * np.float32([1, 0.5, 1, 1])
    lines, score = run_op("text.CtcDecode", family, ("text", "score"), scores=scores, path="letters.txt")
    assert (lines.tolist(), score.tolist()) == ([text, ""], [0.75, 0])


def test_a_bad_text_file_in_a_folder_fails_alone():
    Path("a.txt").write_bytes(b"caf\xe9"), Path("b.txt").write_text("fine")
    workflow = load("nodes: {read: {op: io.ReadText, with: {path: .}}}\noutputs: {text: $read}")
    assert [(result.name, bool(result.error)) for result in workflow.compile().stream()] == [
        ("a.txt", True),
        ("b.txt", False),
    ]


def test_a_bypassed_filter_counts_every_row_and_a_table_is_written_even_if_no_item_adds_to_it():
    workflow = load(f"""{SCORES.replace("max: 2}", "max: 2}, bypass: true")}
      save: {{op: io.WriteTable, with: {{table: $band, path: t.csv, when: false}}}}
    outputs: {{count: $band.count}}
    """)
    assert workflow.compile().run({"scores": np.float32([9, 9, 9, 0])})["count"].numpy() == 3
    assert Path("out/t.csv").read_text() == "item,score,name,run\n"


def test_the_cell_that_makes_a_column_of_numbers_text_is_named():
    Path("t.csv").write_text("name,score\na,1\nb,N/A\nc,2.5\n")
    workflow = load("inputs: {t: {type: table, default: t.csv}}\nnodes: {}\noutputs: {y: $t.score}")
    with pytest.warns(UserWarning, match='"score" is read as text, since row 2 has "N/A"') as said:
        assert workflow.compile().run()["y"].numpy().tolist() == ["1", "N/A", "2.5"]
    assert len(said) == 1
