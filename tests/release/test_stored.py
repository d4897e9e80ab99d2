"""Files of each released format, with the results that they gave. They are never edited; new ones are added."""

import hashlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy.io import wavfile

from clflow.dataflow import Workflow
from tests.app.test_commands import command
from tests.export.exporting import flat
from tests.support import arrays, files_in

VERSION_1 = Path(__file__).with_name("version-1")
LATER_NODES = Path(__file__).with_name("version-1-nodes")


def test_the_files_are_as_they_were_released():
    kept = {name: content for name, content in files_in(VERSION_1).items() if "__pycache__" not in name}
    assert hashlib.sha256(repr(kept).encode()).hexdigest()[:16] == "ec557307a8f871c6"


@pytest.mark.parametrize(
    ("name", "words", "status"),
    [("language", ["--allow-code"], 0), ("job", [], 3), ("imported", [f"x={VERSION_1 / 'x.npy'}"], 0)],
)
def test_version_1_gives_its_results(name, words, status):
    command("run-workflow", VERSION_1 / f"{name}.yaml", *words, status=status)
    expected = VERSION_1 / "results" / name
    assert files_in("out").keys() == files_in(expected).keys()
    for file in files_in(expected):
        ours, theirs = Path("out", file), expected / file
        if ours.suffix == ".npy":
            np.testing.assert_allclose(np.load(ours), np.load(theirs), rtol=1e-5, atol=1e-6, strict=True)
        elif ours.suffix == ".png":
            np.testing.assert_array_equal(cv2.imread(ours), cv2.imread(theirs))
        else:
            assert ours.read_bytes() == theirs.read_bytes()


def test_the_files_of_later_nodes_are_as_they_were_released():
    assert hashlib.sha256(repr(files_in(LATER_NODES)).encode()).hexdigest()[:16] == "e783a7c8e53670ab"


def outputs_of(name, device):
    """By each item's place and name."""
    results = Workflow.load(LATER_NODES / f"{name}.yaml").compile(device).stream()
    return {f"{n}/{key}": x for n, result in enumerate(results) for key, x in flat(arrays(result.outputs)).items()}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["cells", "gauge", "track", "words"])
def test_later_nodes_give_their_results(name, quick_cpu):
    found = outputs_of(name, quick_cpu)
    with np.load(LATER_NODES / "results" / f"{name}.npz") as expected:
        assert found.keys() == expected.keys()
        for key, wanted in expected.items():
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(found[key], wanted, 1e-4, 1e-4, err_msg=key, strict=True)
            elif key == "0/merged":  # a level that lies halfway may round either way on another processor
                np.testing.assert_allclose(found[key].astype(int), wanted, 0, 1)
            else:
                assert found[key].tolist() == wanted.tolist(), key
    if name == "words":
        assert Path("out/continued.txt").read_text().splitlines() == found["0/text"].tolist()
        assert (wavfile.read("out/copy.wav")[1] == wavfile.read(LATER_NODES / "noise.wav")[1]).all()
