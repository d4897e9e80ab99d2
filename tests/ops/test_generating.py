"""text.Generate, beside ONNX Runtime run on all the tokens for each new one."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

from clflow.dataflow import RunError, WorkflowError
from clflow.ops.primitives.sizes.assumptions import Assumptions, assuming
from clflow.ops.primitives.sizes.size import value_of
from tests.app.test_commands import command
from tests.decoders import FORMS, WORDS, decoder, likeliest, next_scores, word_tokenizer
from tests.support import load, plans_made, write


def generating(ports="max_tokens: 12", args="", **options):
    inputs = "ids: {type: tensor}" + (", mask: {type: tensor}" if args else "")
    node = f"{{op: text.Generate, with: {{path: decoder.onnx, ids: $ids, {ports}}}, args: {{{args}}}}}"
    return load(f"inputs: {{{inputs}}}\nnodes: {{new: {node}}}\noutputs: {{new: $new}}").compile(**options)


def new_tokens(executable, ids, **more):
    return executable.run({"ids": np.array(ids, np.int64), **more})["new"].numpy().tolist()


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_export_gives_the_likeliest_tokens_with_plans_for_any_length(form, quick_cpu):
    model, executable = decoder(form), generating(device=quick_cpu)
    counts = []
    for prompt in ([3, 9, 4, 4, 30, 1, 8], list(range(5, 25)), list(range(30, 21, -1))):
        assert new_tokens(executable, [prompt]) == [likeliest(model, prompt, 12)]
        counts.append(plans_made(executable))
    assert counts[0] == counts[-1]
    assert new_tokens(executable, [7]) == likeliest(model, [7], 12)


@pytest.mark.parametrize("form", ["concat", "grouped"])
def test_in_the_gpu_family_and_with_no_race(form, oclgrind, capfd):
    model = decoder(form)
    executable = generating("max_tokens: 3", device=oclgrind)
    assert new_tokens(executable, [[3, 9], [5, 1]]) == [likeliest(model, each, 3) for each in ([3, 9], [5, 1])]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("form", ["concat", "grouped"])
def test_a_token_stores_only_its_own_keys_and_values(form, quick_cpu):
    decoder(form)
    executable = generating(device=quick_cpu)
    new_tokens(executable, [list(range(20))])
    history = executable._engine._last[0].history
    turn = max(history.replays, key=history.replays.get)
    with assuming(Assumptions(history.sizes[turn])):
        stored = [value_of(step.target.size) for step in turn.steps if step.target.slot is None]
    assert max(stored) < 20 * 32  # what the prompt left of one layer's keys


def test_rows_stop_by_themselves_and_padding_changes_nothing(quick_cpu):
    model = decoder("grouped")
    prompts = [[3, 9, 4, 4, 30, 1], [8, 2, 11, 6, 6, 17]]
    stop = likeliest(model, prompts[0], 3)[-1]
    executable = generating(f"max_tokens: 9, stop: {stop}", "attention_mask: $mask", device=quick_cpu)
    for mask in (np.ones((2, 6), int), np.array([[1] * 6, [0, 0, 1, 1, 1, 0]])):
        rows = [likeliest(model, np.compress(real, each), 9, [stop]) for each, real in zip(prompts, mask, strict=True)]
        assert len(rows[0]) < len(rows[1])
        assert new_tokens(executable, prompts, mask=mask) == [rows[0] + [-1] * (len(rows[1]) - len(rows[0])), rows[1]]


def test_a_config_gives_the_tokens_to_stop_at_and_to_suppress(quick_cpu):
    model, prompt = decoder("concat"), [3, 9, 4, 4, 30, 1, 8]
    best, second, third = np.argsort(-next_scores(model, prompt))[:3].tolist()
    settings = {"eos_token_id": third, "suppress_tokens": [best], "begin_suppress_tokens": [second, 999]}
    Path("config.json").write_text(json.dumps(settings))
    assert new_tokens(generating("config: config.json", device=quick_cpu), prompt) == [third]


def test_samples_follow_the_nucleus_of_the_scores_and_their_seed(quick_cpu):
    model, prompt = decoder("no cache"), [3, 9]
    chances = special.softmax(next_scores(model, prompt) / 3)
    order = np.argsort(-chances)
    kept = order[: np.searchsorted(np.cumsum(chances[order]), 0.7) + 1]

    def drawn(seed):
        executable = generating(f"max_tokens: 1, temperature: 3, top_p: 0.7, seed: {seed}", device=quick_cpu)
        return np.ravel(new_tokens(executable, [prompt] * 3000))

    counts = np.bincount(drawn(1), minlength=WORDS)
    assert len(kept) > 3 and set(np.flatnonzero(counts)) == set(kept)
    assert (
        stats.chisquare(counts[kept], 3000 * np.float64(chances[kept]) / np.float64(chances[kept]).sum()).pvalue > 0.001
    )
    assert (drawn(1) == drawn(1)).all() and (drawn(1) != drawn(2)).any()


def test_no_prompts_give_no_rows_and_what_cannot_be_done_is_named(quick_cpu):
    decoder("grouped")
    executable = generating("max_tokens: 9", device=quick_cpu)
    assert new_tokens(executable, np.zeros((0, 3))) == []
    for ids, words in (
        (np.zeros((1, 0)), "at least one token"),
        ([[1] * 60], "past the 64"),
        ([[1] * 6 + [WORDS]], "outside the range"),
    ):
        with pytest.raises((RunError, WorkflowError), match=words):
            new_tokens(executable, ids)


def test_the_example_writes_each_text_and_a_terminal_shows_it_growing():
    model = decoder("grouped")
    word_tokenizer()
    Path("prompts.txt").write_text("w3 w9 w4 w4 w30 w1\n")
    text = " ".join(f"w{token}" for token in likeliest(model, [3, 9, 4, 4, 30, 1], 5))
    arguments = [
        "generate",
        "model=decoder.onnx",
        "tokenizer=tokenizer.json",
        "prompts=prompts.txt",
        "max_tokens=5",
        "stop=-5",
    ]
    screen, terminal = os.openpty()
    own = Path(sys.executable).with_name("run-workflow")
    subprocess.run([own, *arguments], stderr=terminal, check=True, env=os.environ | {"TERM": "xterm"})
    shown = os.read(screen, 1 << 16).decode()
    assert json.loads(Path("out/generated.jsonl").read_text())["text"] == text
    assert f"{text}\r\n" in shown and shown.count(" ".join(text.split()[:2])) >= 4


def test_tokens_become_lines_of_a_text_file():
    word_tokenizer()
    np.save("ids.npy", [[3, 9, -1], [-1, -1, -1], [7, 7, 0]])
    flow = write("""
        nodes:
          ids:   {op: io.ReadTensor, with: {path: ids.npy}}
          words: {op: text.Detokenize, with: {ids: $ids, path: tokenizer.json}}
          save:  {op: io.WriteText, with: {text: $words, path: words.txt}}
    """)
    command("run-workflow", flow)
    assert Path("out/words.txt").read_text() == "w3 w9\n\nw7 w7 w0\n"
