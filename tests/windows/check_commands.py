"""Each command, through the .exe that pip makes for it."""

import json
import shutil
import string
from importlib.resources import files
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from tests.windows.support import command, own_folder, rows_of, run, save_model, write  # noqa: F401

DATA = Path(str(files("clflow.workflows"))) / "data"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("--help", "devices"),
        ("--version", "clflow 0."),
        ("examples", "count-cells"),
        ("ops image.GaussianBlur", "sigma"),
        ("schema", '"io.ReadImage"'),
        ("check edges", "image.GaussianBlur"),
    ],
)
def test_a_listing(words, expected):
    assert expected in command("clflow", *words.split())


def test_a_device_works():
    assert '"valid": true' in command("clflow", "devices", "--json")


def test_edges_of_a_picture_with_a_foreign_name():
    shutil.copy(DATA / "parts.png", "部品.png")
    assert "-edges.png" in command("run-workflow", "edges", f"photo={Path('部品.png').absolute()}")
    edges = np.asarray(PIL.Image.open("out/部品-edges.png"))
    assert edges.shape[:2] == np.asarray(PIL.Image.open("部品.png")).shape[:2] and edges.min() < edges.max()


def test_a_video_is_read_and_written():
    import av

    summary = run("motion", "--profile", "trace.json")
    (video,) = Path("out").glob("*.mp4")
    with av.open(video) as container:
        assert sum(1 for _ in container.decode(video=0)) == len(rows_of("out/motion.csv")) == summary["done"] > 10
    assert json.loads(Path("trace.json").read_text())


def test_a_model_is_run_imported_and_compared():
    dice = np.random.default_rng(0)
    weights, x = dice.normal(size=(256, 128)).astype(np.float32), dice.normal(size=(3, 256)).astype(np.float32)
    np.save("x.npy", x)
    given = f"x={Path('x.npy').absolute()}"
    command("clflow", "import", save_model(weights, ["y", "aux"]), "model.yaml")
    for number, file in enumerate(["model.onnx", "model.onnx", "model.yaml"]):
        run(file, given, "--out", str(number))
        for name in ("y", "aux_"):
            np.testing.assert_allclose(np.load(f"{number}/{name}.npy"), x @ weights, atol=1e-4)
    command("clflow", "compare", "model.onnx", given, "--against", "unoptimized")


def test_a_value_is_taken_as_it_was_typed():
    flow = write("""
        inputs: {words: {type: text}}
        nodes:
          row: {op: table.Make, with: {columns: {words: $words}}}
          save: {op: io.WriteTable, with: {table: $row, path: words.csv}}
    """)
    command("clflow", "run", flow, "words=%PATH% $PATH *")
    assert rows_of("out/words.csv")[0]["words"] == "%PATH% $PATH *"


def test_an_absent_drive_is_named():
    drive = next(f"{letter}:\\" for letter in string.ascii_uppercase[7:] if not Path(f"{letter}:\\").exists())
    for words in ([f"photo={drive}photos"], ["--out", f"{drive}out"]):
        assert f"{drive} is not connected" in command("run-workflow", "edges", *words, status=2)
