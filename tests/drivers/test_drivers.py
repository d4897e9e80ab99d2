"""A sample of the other tests on Intel's CPU runtime and on Mesa's rusticl, and what is peculiar to each."""

import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from tests.app.test_commands import BIN, command
from tests.drivers import within
from tests.drivers.install import MissingDriverError
from tests.support import write

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
NAMES = {"intel": "Intel(R) OpenCL", "rusticl": "rusticl"}
# Of test_matches_onnxruntime: each kind of generated kernel, and hand-written ones with barriers and atomics.
OPS = ("Sub", "Softmax", "MatMul", "Conv", "CumSum", "TopK", "ScatterND")
SAMPLE = [
    "tests/ops/test_kernels.py::test_matches_onnxruntime",
    "tests/workflows/test_edges.py::test_matches_opencv[{family}-coffee.png-2.0]",
    "tests/workflows/test_examples.py::test_inspect_parts_finds_the_coins",
    "tests/workflows/test_examples.py::test_own_kernel_is_trusted_only_where_it_is_bundled",
    "tests/dataflow/test_executable.py::test_the_profile_has_times_and_a_track_for_each_stream",
]
FLOW = """
    inputs: {x: {type: tensor, default: [[1.0, -2.0], [3.0, 4.0]]}}
    nodes: {y: {op: Neg, with: {X: $x}}}
    outputs: {y: $y}
"""


def found(driver):
    """Its environment, with a cache of the test's own, and its device's facts."""
    try:
        environment = within.environment(driver) | {"XDG_CACHE_HOME": str(Path("cache").absolute())}
    except MissingDriverError as error:
        pytest.skip(f"needs {driver}: {error}")
    ended = subprocess.run([BIN / "clflow", "devices", "--json"], env=environment, capture_output=True, text=True)
    for facts in json.loads(ended.stdout or "[]"):
        if NAMES[driver] in facts["engine"]:
            if "a test kernel" in (facts["reason"] or ""):
                pytest.skip(f"{driver} does not work on this machine: {facts['reason']}")
            return environment, facts
    pytest.skip(f"{driver} offers no device on this machine: {ended.stderr.strip()[-200:]}")


@pytest.mark.parametrize(("driver", "family", "other"), [("intel", "cpu", "gpu"), ("rusticl", "gpu", "cpu")])
def test_a_sample_of_the_ops_and_examples(driver, family, other):
    environment, _ = found(driver)
    report = Path("report.xml").absolute()
    tests = [each.format(family=family) for each in SAMPLE]
    if driver == "intel":  # no other driver here computes in half
        tests.append("tests/gpu/test_products.py::test_half_products_neither_overflow_nor_vanish")
    wanted = f"not [{other} and (not test_matches_onnxruntime or {' or '.join(f'-{op}-' for op in OPS)})"
    runner = within.runner(*tests, "-q", "-k", wanted, f"--junitxml={report}", f"--basetemp={report.parent / 'tmp'}")
    ended = subprocess.run(runner, cwd=CHECKOUT, env=environment, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout[-5000:] + ended.stderr[-2000:]
    counts = ElementTree.parse(report).find("testsuite").attrib
    assert int(counts["tests"]) > len(OPS) and counts["skipped"] == "0"


def test_a_second_start_on_intels_runtime_builds_nothing_unless_its_binary_is_damaged():
    environment, _ = found("intel")

    def start():
        assert "compiler output" not in command("run-workflow", flow, env=environment).stderr
        assert np.load("out/y.npy").tolist() == [[-1, 2], [-3, -4]]
        Path("out/y.npy").unlink()
        (binary,) = Path("cache/clflow/binaries").iterdir()
        return binary, binary.stat().st_ino  # a build replaces the file

    flow = write(FLOW)
    binary, first = start()
    Path("first").hardlink_to(binary)  # so that no later file gets its number
    assert start() == (binary, first)
    binary.write_bytes(binary.read_bytes()[:2000])
    assert start() != (binary, first)


def test_llvmpipe_is_refused_if_it_cuts_long_loops_short():
    environment, facts = found("rusticl")
    np.save("x.npy", np.ones((2, 70_000), np.float32))
    flow = write(FLOW.replace("op: Neg, with: {X: $x}", "op: CumSum, with: {x: $x, axis: 1}"))
    words = [flow, "x=x.npy", "--device", facts["id"]]
    ended = command("run-workflow", *words, status=0 if facts["valid"] else 2, env=environment)
    if facts["valid"]:
        assert np.load("out/y.npy")[0, -1] == 70_000
    else:
        assert "stops long loops early" in ended.stderr and not Path("out/y.npy").exists()
