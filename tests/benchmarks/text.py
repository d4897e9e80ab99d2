"""Time generating and transcribing beside ONNX Runtime driven from Python."""

import difflib
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import onnx

from clflow.dataflow import Workflow
from tests import downloads
from tests.benchmarks import plain_text
from tests.benchmarks.commands import OURS, PEERS, costs, run_workflow
from tests.benchmarks.contest import RANDOM, SMOLLM_INT4, heading, options, race, row
from tests.speech import SENTENCES, speak
from tests.support import write

TOKENS = 64
LEAST_AGREEMENT = 0.97  # of the words
SCRIPT = [sys.executable, plain_text.__file__]


def generating(model):
    return write(f"""
        inputs: {{ids: {{type: tensor}}}}
        nodes: {{new: {{op: text.Generate, with: {{path: '{model}', ids: $ids, max_tokens: {TOKENS}}}}}}}
        outputs: {{new: $new}}
    """)


def in_float32(model):
    """The same weights, with ONNX Runtime's rounding of their inputs to int8 switched off."""
    loaded = onnx.load(model)
    for attribute in (x for node in loaded.graph.node for x in node.attribute if x.name == "accuracy_level"):
        attribute.i = 0
    return loaded.SerializeToString()


def generate(chosen):
    heading(f"{TOKENS} tokens", "clflow, ms a token", "ONNX Runtime, ms", "Ratio", "MiB", "Script, MiB", "Ratio")
    model = SMOLLM_INT4 / "model.onnx"
    prompts = [RANDOM.integers(300, 3000, length).tolist() for length in RANDOM.integers(8, 40, chosen.turns + 2)]
    with Workflow.load(generating(model)).compile(chosen.device) as executable:

        def ours(prompt):
            return executable.run({"ids": np.array(prompt)})["new"].numpy().tolist()

        exact = plain_text.session_of(in_float32(model))
        if any(ours(prompt) != plain_text.generated(exact, prompt, TOKENS) for prompt in prompts[:2]):
            sys.exit("the tokens differ from those of ONNX Runtime in float32")
        session = plain_text.session_of(model, in_turns=True)
        mine, theirs, _ = race(
            "", ours, lambda x: plain_text.generated(session, x, TOKENS), prompts[2:], 0, lambda *_: 0
        )
    np.save("ids.npy", np.arange(100, 112))
    (_, held), (_, script) = costs(
        [*SCRIPT, "generate", model], run_workflow(chosen.device, "flow.yaml", "ids=ids.npy"), 1
    )
    times = (f"{each / TOKENS * 1e3:.1f}" for each in (mine, theirs))
    row(
        "SmolLM2-135M in 4 bits", *times, f"{mine / theirs:.2f}", f"{held:.0f}", f"{script:.0f}", f"{held / script:.2f}"
    )


def transcribe(chosen):
    heading("`transcribe`", "clflow, s", "Script, s", "Ratio", "Agreement")
    for name, counts in {"one sentence": [1], "8 recordings": [3, 30, 9, 1, 22, 14, 6, 40]}.items():
        folder = Path(tempfile.mkdtemp(dir="."))
        for number, count in enumerate(counts):
            said = " ".join(RANDOM.choice(SENTENCES, count))
            speak(said, folder / f"{number}.{('mp3', 'wav', 'flac')[number % 3]}", "-ar", "44100")
        seconds = sum(len(plain_text.samples_of(file)) for file in folder.iterdir()) / plain_text.RATE
        script = [*SCRIPT, "transcribe", folder, PEERS, downloads.whisper()]
        (mine, _), (theirs, _) = costs(
            script, run_workflow(chosen.device, "transcribe", f"sound={folder}"), min(3, chosen.turns)
        )
        words = [
            [x.strip(".,").lower() for file in sorted(out.glob("*.txt")) for x in file.read_text("utf-8").split()]
            for out in (OURS, PEERS)
        ]
        same = difflib.SequenceMatcher(None, *words, autojunk=False).ratio()
        row(f"{name}, {seconds:.0f} s", f"{mine:.1f}", f"{theirs:.1f}", f"{mine / theirs:.2f}", f"{same:.0%}")
        if same < LEAST_AGREEMENT:
            sys.exit("the words differ from the script's")


def main():
    chosen = options(__doc__, 9)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for part in (generate, transcribe):
            if chosen.only in part.__name__:
                part(chosen)


if __name__ == "__main__":
    main()
