"""Bundles of each released version, without binaries, and the results that they give. They are never edited."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from clflow.dataflow import Workflow
from tests.support import arrays, files_in

VERSION_1 = Path(__file__).with_name("version-1-bundles")


def test_the_bundles_are_as_they_were_released():
    assert hashlib.sha256(repr(files_in(VERSION_1)).encode()).hexdigest()[:16] == "72910010e6a816e3"


@pytest.mark.parametrize("name", ["workflow", "model"])
def test_version_1_gives_its_results(name):
    results = arrays(Workflow.load(VERSION_1 / f"{name}.clflow").compile().run())
    expected = {file.stem: np.load(file).tolist() for file in (VERSION_1 / "results" / name).iterdir()}
    assert {output: array.tolist() for output, array in results.items()} == expected
