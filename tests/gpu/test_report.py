"""The report that a user with a GPU sends."""

import sys
from pathlib import Path

from tests.gpu.report import PARTS, write_report


def test_a_part_that_crashes_is_recorded_and_the_rest_still_run(cpu):
    crash = "import os, pathlib; print(pathlib.Path.home() / 'model.onnx', flush=True); os._exit(139)"
    parts = {"tests": [sys.executable, "-c", crash], "devices": PARTS["devices"]}
    assert write_report(Path("report.md"), cpu, parts) == ["tests"]
    heading, tests, devices = Path("report.md").read_text("utf-8").split("\n## ")
    assert cpu.full_name in heading and "cpu:0" in devices and "Exit status 0" in devices
    assert "~/model.onnx" in tests and "Exit status 139" in tests
