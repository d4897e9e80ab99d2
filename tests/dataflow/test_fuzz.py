"""Whatever is typed, the outcome is a workflow or a message. Any other exception fails these tests."""

import random
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some

from clflow.app.cli.arguments import assignments
from clflow.dataflow import RunError, Workflow, WorkflowError
from clflow.dataflow.jobs import templates
from clflow.dataflow.jobs.items import Label
from clflow.dataflow.jobs.preview import preview
from clflow.dataflow.loading import examples
from clflow.dataflow.workflow.inputs import INPUT_TYPES
from clflow.ops.declare.ports import Region
from clflow.ops.declare.registry import find_op, op_names
from clflow.ops.errors import OpError
from tests.support import load, write

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

NUMBERS = ["0", "1", "-1", "2", "3", "-7", "0.5", "1e-30", "1e39", ".nan", "-.inf", "4000000000", "9" * 19, "9" * 350]
LISTS = ["[]", "[[]]", "[0]", "[-1]", "[1, 2]", "[2, 2]", "[0, 0, 0, 0]", "[[1], 2]", "[null]", "[-5, 1e9]", "[a]"]
LISTS += ["[100000, 100000, 100000]", f"[{'9' * 18}, {'9' * 18}]", f"[{', '.join('1' * 70)}]", "[[1.5, 2], [3, 4]]"]
WORDS = [
    "null",
    "true",
    '""',
    "x",
    "float32",
    "rgb",
    '"*/"',
    '"\\0"',
    '"\\ud800"',
    "{}",
    "{a: 1}",
    '"{stem!x}"',
    "/",
    "..",
]
EXACT = [
    f"{{dtype: {dtype}, shape: {shape}, values: 1}}"
    for dtype in ("float32", "int64", "uint8", "bool", "string")
    for shape in ("[0]", "[2, 0]", "[2, 3]", "[1, 2, 4, 4]", "[4, 4, 3]", "[99999999, 99999999, 99999999]")
]
VALUES = NUMBERS + LISTS + WORDS + EXACT
PIECES = [
    *VALUES,
    *"{}[]:,&*!|>#$.-'\"\n\t ",
    "<<: ",
    "*a",
    "&a ",
    "? ",
    "---\n",
    "$read.",
    "$$",
    "\u00a0",
    "²",
    "nodes: ",
]
TEXTS = some.lists(some.sampled_from(PIECES) | some.text(max_size=3), max_size=5).map("".join)

FED = {"image": ("uint8", [6, 5, 3]), "maps": ("float32", [1, 2, 4, 4]), "rows": ("float32", [2, 3])}
FED |= {"places": ("int64", [2]), "one": ("float32", []), "none": ("float32", [0, 3]), "mask": ("bool", [2, 3])}
INPUTS = ", ".join(f"{name}: {{type: tensor, dtype: {dtype}, shape: {shape}}}" for name, (dtype, shape) in FED.items())


def checked(file, inputs=None):
    """As `clflow check` does."""
    with suppress(WorkflowError):
        preview(Workflow.load(file).compile()._engine, inputs or {})


def mutated(text, dice):
    tokens = re.findall(r"[\w$.]+|.", text, re.DOTALL)
    for _ in range(dice.randint(1, 3)):
        place = dice.randrange(len(tokens))
        tokens[place : place + dice.randint(0, 2)] = [dice.choice([dice.choice(PIECES), dice.choice(tokens), ""])]
    return "".join(tokens)


def wild_node(name, dice):
    def value(port):
        choices = [f"${each}" for each in FED] if port.takes_tensor and dice.random() < 0.7 else VALUES
        choices = getattr(port.annotation, "__args__", ()) if "Literal" in str(port.annotation) else choices
        if port.annotation in (int, float, list[int]) and dice.random() < 0.8:
            choices = LISTS if port.annotation == list[int] else NUMBERS
        if port.annotation == Region and dice.random() < 0.8:
            kind, count = dice.choice([("rect", 4), ("circle", 3), ("line", 4)])
            return f"{{{kind}: [{', '.join(dice.choices([*NUMBERS[:8], '$one'], k=count))}]}}"
        return "$table" if port.annotation.__name__ == "Table" else dice.choice(choices)

    ports = [port for port in find_op(name).ports if port.required or dice.random() < 0.3]
    return f"""
        inputs: {{{INPUTS}}}
        nodes:
          table: {{op: table.Make, with: {{columns: {{left: $rows, top: $places, width: [1, 2], height: [0, 9]}}}}}}
          n: {{op: {name}, with: {{{", ".join(f"{port.name}: {value(port)}" for port in ports)}}}}}
        outputs: {{y: {"$one" if find_op(name).role == "sink" else "$n"}}}
    """


@pytest.mark.parametrize("example", ["edges", "inspect-parts", "motion", "upscale", "two-devices"])
def test_a_damaged_workflow(example):
    dice, text = random.Random(example), examples()[example].read_text("utf-8")
    Path("data").symlink_to(examples()[example].parent / "data")
    for _ in range(250):
        Path("flow.yaml").write_bytes(mutated(text, dice).encode(errors="replace"))
        checked("flow.yaml")


@pytest.mark.parametrize("name", op_names())
def test_an_op_with_wild_ports(name):
    dice = random.Random(name)
    for _ in range(25):
        checked(write(wild_node(name, dice)))


@given(some.binary(max_size=40) | TEXTS.map(lambda text: f"version: 1\n{text}".encode(errors="replace")))
@settings(max_examples=400)
def test_any_bytes(content):
    Path("flow.yaml").write_bytes(content)
    checked("flow.yaml")


@given(some.sampled_from(["slope", "table", "rows", "bundle", ""]), TEXTS)
@settings(max_examples=300)
def test_any_reference(name, rest):
    np.savez("w.npz", **{"a.0": 1.0})
    reference = f"${name}.{rest}".encode("unicode-escape").decode().replace('"', '\\"')
    text = f"""
        inputs: {{{INPUTS}}}
        nodes:
          slope: {{op: image.Sobel, with: {{image: $image}}}}
          table: {{op: table.Make, with: {{columns: {{a: $rows}}}}}}
          bundle: {{op: io.ReadTensor, with: {{path: w.npz}}}}
          n: {{op: Identity, with: {{input: "{reference}"}}}}
    """
    checked(write(text))


@given(
    some.lists(some.sampled_from([*"{}/.:!0r[]~\\ ", "..", "stem", "{stem}", "{name", "{index", "é"])).map("".join),
    some.sampled_from(["a.png", "...png", "{index}.png"]),
)
@settings(max_examples=1500)
def test_any_path_template_stays_in_the_output_folder(template, file):
    with suppress(OpError):
        path = templates.filled(template, Label(file, 3, Path(file), Path(file).stem), collects=False)
        assert Path("out").resolve() in Path("out", path).resolve().parents


@given(some.sampled_from(list(INPUT_TYPES)), some.sampled_from(["", ", dtype: uint8", ", dtype: string"]), TEXTS)
@settings(max_examples=1000)
def test_any_value_on_the_command_line(kind, dtype, text):
    workflow = load(f"inputs: {{x: {{type: {kind}{dtype}}}}}\noutputs: {{y: $x}}")
    with suppress(WorkflowError, RunError):
        preview(workflow.compile()._engine, assignments([f"x={text}"]))
    with suppress(WorkflowError):
        assignments([text])
