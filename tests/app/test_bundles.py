"""clflow build, and what becomes of its bundle on another machine."""

import json
import os
import shutil
import zipfile
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper

from clflow.dataflow import Workflow, WorkflowError
from clflow.dataflow.bundles import unpacking
from clflow.devices import kits
from tests.app.test_commands import command
from tests.support import files_in, model_of, plans_made, write

pytestmark = pytest.mark.slow

WEIGHTS = np.random.default_rng(0).standard_normal((96, 96)).astype("f")
X = np.random.default_rng(1).standard_normal((5, 96)).astype("f")

DOUBLING = """
    inputs: {photo: {type: path, default: own.png}}
    nodes:
      read: {op: io.ReadImage, with: {path: $photo}}
      save: {op: io.WriteImage, with: {image: $twice, path: "{stem}.png"}}
      twice: {op: Add, with: {A: $read, B: $read}}
"""


def save_model(path, weights=WEIGHTS):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    model = model_of([helper.make_node("MatMul", ["x.1", "w"], ["y"])], {"x.1": X}, ["y"], {"w": weights})
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")


def save_picture(path, level=7):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(path, np.full((8, 8), level, np.uint8))


def packed(bundle):
    with zipfile.ZipFile(bundle) as archive:
        return {x.removeprefix("files/"): archive.read(x) for x in archive.namelist() if x.startswith("files/")}


def elsewhere(name):
    """The environment of a machine with an empty cache and no hub."""
    return os.environ | {"XDG_CACHE_HOME": str(Path(name).absolute()), "HF_HOME": "nowhere", "HF_HUB_OFFLINE": "1"}


def on_hub(repository, monkeypatch):
    """The folder of a repository in a hub's cache, which is then all that there is."""
    home = Path("author/hub").absolute()
    folder = home / f"models--{repository.replace('/', '--')}"
    (folder / "refs").mkdir(parents=True)
    (folder / "refs/main").write_text("0" * 40)
    monkeypatch.setenv("HF_HUB_CACHE", str(home))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return folder / "snapshots" / ("0" * 40)


def test_a_moved_bundle_starts_from_its_own_plans_and_kernels_only_if_its_code_is_allowed(monkeypatch, cpu):
    save_model(on_hub("some/model", monkeypatch) / "model.onnx")
    write(
        """
        inputs: {x: {type: tensor}, model: {type: path}}
        nodes: {net: {op: onnx.Model, with: {path: $model}, args: [$x]}}
        outputs: {y: $net}
        """,
        "author/parts/net.yaml",
    )
    write(
        f"""
        inputs: {{x: {{type: tensor}}, scale: {{type: float, default: 1}}}}  # as it was
        nodes:
          bias:  {{op: io.ReadTensor, with: {{path: {Path("author/bias.npy").absolute()}}}}}
          net:   {{op: flow.Subflow, with: {{body: ../parts/net.yaml}}, args: [$x, "hf://some/model/model.onnx"]}}
          sum:   {{op: Add, with: {{A: $net, B: $bias}}}}
          large: {{op: Mul, with: {{A: $sum, B: $scale}}}}
          total: {{op: CumSum, with: {{x: $large, axis: 1}}}}
        outputs: {{y: $total}}
        """,
        "author/main/flow.yaml",
    )
    np.save("author/bias.npy", X[0])
    np.save("author/x.npy", X)
    said = command(
        "clflow", "build", "author/main/flow.yaml", "b.clflow", "x=author/x.npy", "scale=3", "--device", "cpu:0"
    ).stderr
    assert "New defaults: x, scale" in said and sorted(map(str, Path().iterdir())) == ["author", "b.clflow"]
    assert b"# as it was" in packed("b.clflow")["flow.yaml"]
    assert str(Path.cwd()).encode() not in Path("b.clflow").read_bytes()
    shutil.rmtree("author")
    expected = np.cumsum((X @ WEIGHTS + X[0]) * 3, 1)

    script = """
import numpy
from clflow.dataflow import Workflow
executable = Workflow.load("b.clflow").compile("cpu:0", allow_code=True)
numpy.save("y", executable.run()["y"])
print(executable._engine.resources.plans_made)
"""
    assert command("python", "-c", script, env=elsewhere("trusting")).stdout == "0\n"
    np.testing.assert_allclose(np.load("y.npy"), expected, atol=1e-2)
    assert not [*Path("trusting/clflow").glob("selftest*"), *Path("trusting/clflow").glob("libraries")]
    for library in Path("trusting/clflow/pocl").rglob("*.so"):
        library.write_bytes(b"damaged")
    command("run-workflow", "b.clflow", "--allow-code", env=elsewhere("trusting"))
    np.testing.assert_array_equal(np.load("out/y.npy"), np.load("y.npy"))

    monkeypatch.setattr(unpacking, "FOLDER", Path("wary").absolute())
    wary = Workflow.load("b.clflow").compile("cpu:0")
    np.testing.assert_array_equal(wary.run()["y"].numpy(), np.load("y.npy"))
    assert plans_made(wary) == 1 and not list(Path("wary").rglob("compiled*")) and not kits.trusted_for(cpu)


def test_a_model_is_packed_with_its_weights_its_defaults_and_its_precision():
    save_model("author/model.onnx")
    np.save("author/x.npy", X)
    expected = Workflow.load("author/model.onnx").compile(precision="float16").run({"x.1": X})["y"].numpy()
    command("clflow", "build", "author/model.onnx", "b.clflow", "x.1=author/x.npy", "--precision", "float16")
    shutil.rmtree("author")
    said = command("run-workflow", "b.clflow", "--allow-code", env=elsewhere("cache") | {"PYTHONVERBOSE": "1"}).stderr
    np.testing.assert_array_equal(np.load("out/y.npy"), expected)
    assert "import 'numpy'" in said and "import 'onnx'" not in said
    assert "float16" in command("clflow", "check", "b.clflow").stdout


def test_a_model_that_no_stand_in_fits_is_packed_without_kernels():
    save_model("model.onnx")
    assert "no plans or kernels, since they need x.1=" in command("clflow", "build", "model.onnx", "b.clflow").stderr
    results = Workflow.load("b.clflow").compile(allow_code=True).run({"x.1": X})
    np.testing.assert_allclose(results["y"].numpy(), X @ WEIGHTS, atol=1e-4)


def test_a_large_source_is_only_a_sample_and_becomes_an_input():
    save_picture("large.png")
    os.truncate("large.png", 17 << 20)
    write(DOUBLING.replace("path: $photo", "path: large.png").replace("{photo: {type: path, default: own.png}}", "{}"))
    said = command("clflow", "build", "flow.yaml", "b.clflow").stderr
    assert "needs read_path=PATH" in said and "Compiled for" in said and packed("b.clflow").keys() == {"flow.yaml"}
    command("run-workflow", "b.clflow", "read_path=large.png", "--allow-code")
    assert (cv2.imread("out/large.png") == 14).all()


def test_plugins_and_what_they_import_stay_packed_until_they_are_allowed(monkeypatch):
    Path("author").mkdir()
    Path("author/factors.py").write_text("FACTOR = 3")
    Path("author/unused.py").touch()
    Path("author/plugin.py").write_text(
        "from clflow.ops import op\n@op('my.Thrice')\ndef thrice(x):\n    import factors\n    return x * factors.FACTOR"
    )
    write(
        """
        plugins: [plugin.py]
        inputs: {x: {type: tensor}}
        nodes: {more: {op: my.Thrice, with: {x: $x}}}
        outputs: {y: $more}
        """,
        "author/flow.yaml",
    )
    assert "--allow-code" in command("clflow", "build", "author/flow.yaml", "b.clflow", "x=[1, 2]", status=2).stderr
    command("clflow", "build", "author/flow.yaml", "b.clflow", "x=[1, 2]", "--allow-code")
    assert packed("b.clflow").keys() == {"flow.yaml", "plugin.py", "factors.py"}
    shutil.rmtree("author")
    monkeypatch.setattr(unpacking, "FOLDER", Path("cache").absolute())
    with pytest.raises(WorkflowError, match=r"^b.clflow/flow.yaml:2: plugins: .*--allow-code"):
        Workflow.load("b.clflow").compile()
    assert [each.name for each in Path("cache").glob("*/files/*")] == ["flow.yaml"]
    command("run-workflow", "b.clflow", "--allow-code")
    assert np.load("out/y.npy").tolist() == [3, 6]


def test_a_bundle_of_an_example_is_not_trusted_as_the_example_is():
    command("clflow", "build", "own-kernel", "own-kernel.clflow")
    assert "--allow-code" in command("run-workflow", "own-kernel.clflow", status=2).stderr


def test_a_job_is_resumed_on_a_cluster_and_is_done_again_if_a_packed_file_has_changed():
    write("""
        inputs: {photo: {type: path}}
        nodes:
          read:  {op: io.ReadImage, with: {path: $photo}}
          index: {op: ReduceMax, with: {data: $read, keepdims: 0}}
          name:  {op: table.Lookup, with: {indices: $index, path: names.txt}}
          save:  {op: io.WriteText, with: {text: $name, path: "{stem}.txt"}}
    """)

    def built(names):
        Path("names.txt").write_text(names)
        command("clflow", "build", "flow.yaml", "b.clflow")

    def done(*words):
        summary = json.loads(command("run-workflow", "b.clflow", "photo=photos", "--resume", "--json", *words).stdout)
        return summary["done"], [text.strip() for text in files_in("out").values()]

    built("cat\ndog\n")
    save_picture("photos/1.png", 0)
    save_picture("photos/2.png", 1)
    assert done() == (2, [b"cat", b"dog"])
    save_picture("photos/3.png", 1)
    assert done("--cluster", "local", "--device", "cpu:0") == (1, [b"cat", b"dog", b"dog"])
    built("owl\nfox\n")
    assert done() == (3, [b"owl", b"fox", b"fox"])


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [(["b.zip"], 2, "ends in .clflow"), (["b.clflow", "photo=bad.png"], 1, "bad.png")],
)
def test_a_build_that_fails_leaves_the_earlier_bundle(words, status, message):
    write(DOUBLING)
    for name in ("bad.png", "b.clflow"):
        Path(name).write_text("earlier")
    before = files_in(".")
    assert message in command("clflow", "build", "flow.yaml", *words, status=status).stderr
    assert files_in(".") == before
