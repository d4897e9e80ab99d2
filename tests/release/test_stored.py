"""Files of each released format, with the results that they gave. They are never edited; new ones are added."""

import hashlib
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests.app.test_commands import command
from tests.support import files_in

VERSION_1 = Path(__file__).with_name("version-1")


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
