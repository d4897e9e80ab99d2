"""Free sizes are shown by their names, and a profile tells what made new plans."""

import cv2
import numpy as np
import pytest

from clflow.app.cli import main, plain_run, running
from tests.app.test_commands import command
from tests.sizes.shared import fresh
from tests.support import load, plans_made, write

JOINING = """
    inputs:
      new: {type: tensor, dtype: float32, shape: [1, tokens, 8]}
      old: {type: tensor, dtype: float32, shape: [1, past, 8]}
    nodes:
      soft: {op: Softmax, with: {input: $new}}
      joined: {op: Concat, with: {inputs: [$old, $soft], axis: 1}}
    outputs: {y: $joined}
"""


@pytest.mark.slow
def test_check_names_free_sizes():
    printed = command("clflow", "check", write(JOINING)).stdout
    assert "float32 [1, tokens, 8]" in printed and "float32 [1, tokens+past, 8]" in printed


@pytest.mark.slow
def test_a_profile_counts_plans_and_names_the_node_that_pinned_a_size(tmp_path):
    (tmp_path / "photos").mkdir()
    for height in (5, 6, 7):
        cv2.imwrite(f"photos/{height}.png", np.zeros((height, 9), np.uint8))
    flow = write("""
        inputs: {photo: {type: path}}
        nodes:
          read: {op: io.ReadImage, with: {path: $photo}}
          rows: {op: SplitToSequence, with: {input: $read}}
          first: {op: SequenceAt, with: {input_sequence: $rows, position: 0}}
        outputs: {y: $first}
    """)
    said = command("run-workflow", flow, "photo=photos", "--profile", "trace.json").stderr
    assert "3 plans made" in said and "rows needs a new plan for each value of a size" in said


def test_memory_levels_off_over_thousands_of_sizes(cpu):
    held = []
    with fresh(load(JOINING), device=cpu) as executable:
        for count, (new, old) in enumerate(np.random.default_rng(0).integers(5, 3000, (4000, 2)).tolist()):
            executable.run({"new": np.zeros((1, new, 8), "f"), "old": np.zeros((1, old, 8), "f")})["y"].numpy()
            held += [cpu.memory_used] * (count % 1000 == 0)
        assert plans_made(executable) <= 3
    assert held[-1] - held[1] < 1 << 20


@pytest.mark.parametrize(
    "line",
    [
        "edges",
        "model.onnx x=a.npy --out results y=b.npy --json",
        "--device cpu --resume edges photo=é --mode task --precision float16 --fail-fast --allow-code",
        "edges --out a --out --json",
    ],
)
def test_the_quick_reading_of_a_command_line_is_typers(line, monkeypatch):
    calls = []
    defaults = running.run.__kwdefaults__
    monkeypatch.setattr(running, "run", lambda file, words, **options: calls.append((file, words, options)))
    with pytest.raises(SystemExit, match="0"):
        main.run_workflow(line.split())
    file, words, options = calls[0]
    changed = {name: value for name, value in options.items() if value and value != defaults[name]}
    assert plain_run.parsed(line.split()) == {"file": file, "words": list(words), **changed}


@pytest.mark.parametrize("line", ["", "--help", "edges --out", "edges --out=a", "edges --profile p.json", "edges -- a"])
def test_any_other_line_is_left_to_typer(line):
    assert plain_run.parsed(line.split()) is None
