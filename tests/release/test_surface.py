"""What is public stays, is described, and grows only on purpose."""

import json
import os
import re
from importlib.metadata import version
from pathlib import Path

import jsonschema
import pytest

from clflow.dataflow.loading import examples
from clflow.dataflow.workflow import reader, yaml_text
from clflow.dataflow.workflow.json_schema import json_schema
from tests.app.test_commands import CHECKOUT, command
from tests.release import surface

RECORDED = Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines()


def extends(current, recorded):
    """A port may gain choices, take tables too or become optional. An op may gain outputs after those that it had."""
    start, equals, default = recorded.partition(" = ")
    if current in (recorded.replace(": tensor =", ": table or tensor ="), recorded.replace("= required", "= none")):
        return True
    return ("->" in start or bool(equals)) and current.startswith(f"{start}, ") and current.endswith(equals + default)


def test_nothing_that_was_released_is_gone():
    current = surface.surface()
    assert not [line for line in set(RECORDED) - set(current) if not any(extends(each, line) for each in current)]


def test_nothing_is_public_by_accident():
    assert not set(surface.surface()) - set(RECORDED), "make it private, or add it to surface.txt for good"


def test_the_manual_names_all_that_is_public():
    code = re.findall(
        r"```.*?```|`[^`]+`", "".join(x.read_text("utf-8") for x in CHECKOUT.glob("docs/*.md")), re.DOTALL
    )
    names = [line.partition("(")[0].rpartition(".")[2] for line in surface.python_names()]
    names += [line.split()[-1] for line in surface.flags() if "--" in line]
    assert not set(names) - set(re.findall(r"[\w-]+", " ".join(code)))


@pytest.mark.parametrize("name", ["clflow", "run-workflow"])
def test_version(name):
    assert command(name, "--version").stdout == f"clflow {version('clflow')}\n"


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("clflow sch", "schema"), ("clflow check ins", "inspect-parts"), ("run-workflow edges --res", "--resume")],
)
def test_completion(typed, offered):
    name, *words = typed.split()
    asking = {f"_{name.upper().replace('-', '_')}_COMPLETE": "complete_bash", "COMP_CWORD": str(len(words))}
    assert command(name, env=os.environ | asking | {"COMP_WORDS": typed}).stdout.split() == [offered]


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(command("clflow", "schema").stdout)
    jsonschema.Draft7Validator.check_schema(schema)
    return jsonschema.Draft7Validator(schema)


@pytest.mark.parametrize("file", [*examples().values(), *CHECKOUT.glob("tests/release/*/*.yaml")], ids=lambda x: x.name)
def test_the_schema_accepts(file, validator):
    validator.validate(yaml_text.parse(file.read_bytes(), ""))


@pytest.mark.parametrize(
    ("old", "new"), [("sigma: $", "sigam: $"), ("mode: rgb", "mode: bgr"), ("$sigma", "-1"), ("nodes:", "ndoes:")]
)
def test_the_schema_refuses(old, new, validator):
    assert not validator.is_valid(yaml_text.parse(examples()["edges"].read_text().replace(old, new).encode(), ""))


def test_the_schema_has_the_readers_keys():
    schema = json_schema()
    assert set(schema["properties"]) == set(reader._FILE_KEYS)
    assert set(schema["properties"]["inputs"]["additionalProperties"]["properties"]) == set(reader._INPUT_KEYS)
    assert set(schema["definitions"]["node"]["properties"]) == set(reader._NODE_KEYS)
