"""Language models and quantised ones in the editor."""

from pathlib import Path

import pytest
from PySide6.QtWidgets import QPlainTextEdit

from clflow.app.editor.engine import answers
from tests.dataflow.test_quantised_models import network, quantise
from tests.decoders import decoder, likeliest, word_tokenizer
from tests.editor.hands import until
from tests.support import write

pytestmark = pytest.mark.slow


def test_text_is_shown_as_it_comes(hands):
    model = decoder("grouped")
    word_tokenizer()
    heard = []
    hands.session.found.connect(lambda answer: isinstance(answer, answers.Generated) and heard.append(answer.text))
    ports = "path: decoder.onnx, ids: [3, 9, 4, 4, 30, 1], max_tokens: 4, tokenizer: tokenizer.json"
    hands.open(write(f"nodes: {{more: {{op: text.Generate, with: {{{ports}}}}}}}\noutputs: {{ids: $more}}"))
    words = [f"w{token}" for token in likeliest(model, [3, 9, 4, 4, 30, 1], 4)]
    until(lambda: len(heard) >= 4)
    assert heard[:4] == [" ".join(words[:count]) for count in range(1, 5)]
    until(lambda: hands.named("Generated text", QPlainTextEdit).toPlainText() == f"more: {' '.join(words)}")
    assert hands.session.findings.checked.bodies["more"][0] == ["attention_mask"]


@pytest.mark.parametrize("prefix", ["", "model/"], ids=["opened", "as a node"])
def test_cards_are_coloured_by_what_quantising_costs_them(hands, prefix):
    network(outlier=True)
    quantise("QDQ")
    flow = """
        nodes:
          x:     {op: io.ReadTensor, with: {path: x.npy}}
          model: {op: onnx.Model, with: {path: quantised.onnx}, args: [$x]}
        outputs: {y: $model}
    """
    hands.window.files.open(write(flow) if prefix else "quantised.onnx")
    until(lambda: ("model" if prefix else "second") in hands.session.board.cards)
    hands.settle()
    if not prefix:
        hands.drop_file(Path("x.npy").absolute(), hands.card("x"))
    hands.answer_dialog(hands.window.toolbar._compare_with_original, Path("original.onnx").absolute())
    until(lambda: hands.session.findings.compared.errors)
    errors = {name: error for name, error in hands.session.findings.compared.errors.items() if name.startswith(prefix)}
    assert max(errors, key=errors.get) == f"{prefix}second"
    until(lambda: hands.face("model" if prefix else "second").figure.startswith("error"))
