"""Signals, full disks, damaged caches and caps on memory, with real processes and files."""

import json
import os
import random
import resource
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import pytest

from tests import downloads
from tests.app.test_commands import BIN, command
from tests.app.test_resume import prepare, run, running
from tests.support import files_in, rows_of, write

pytestmark = pytest.mark.slow

NEGATION = "inputs: {x: {type: tensor, default: [1.5]}}\nnodes: {n: {op: Neg, with: {X: $x}}}\noutputs: {y: $n}"
ENDLESS = """
    nodes:
      spin:
        op: opencl.Kernel
        with:
          source: "kernel void spin(volatile global int *y) { while (y[0] == 0); }"
          outputs: {y: {dtype: int32, shape: [1]}}
    outputs: {y: $spin}
"""


@pytest.fixture
def cold():
    """An environment with an empty cache."""
    return os.environ | {"XDG_CACHE_HOME": str(Path("cache").absolute())}


def started(name, *words, env=None):
    return subprocess.Popen(
        [BIN / name, *words],
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        text=True,
        env=env,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def until(process, condition):
    while not condition():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def interrupt(process):
    """As a terminal does, to the whole group."""
    os.killpg(process.pid, signal.SIGINT)
    try:
        assert process.wait(2) == 130
        said = process.communicate(timeout=20)[1]  # which ends once its children have
    finally:
        process.kill()
    assert "Traceback" not in said and "Interrupted." in said
    return said


def has_loaded(process, library):
    return lambda: library in Path(f"/proc/{process.pid}/maps").read_text()


def holds(pattern):
    return lambda: any(Path().glob(pattern))


def has_begun_a_program():
    """PoCL makes a program's folder before it compiles it."""
    tested = [each.stat().st_mtime_ns for each in Path("cache/clflow").glob("selftest-*.json")]
    return tested and any(each.stat().st_mtime_ns > tested[0] for each in Path("cache/clflow/pocl").glob("??/*"))


@pytest.mark.parametrize("phase", ["arguments", "imports", "self-test", "tracing", "building", "linking"])
def test_ctrl_c_before_the_first_result(phase, cold):
    np.save("x.npy", np.zeros((1, 3, 48, 320), np.float32))
    with started("run-workflow", downloads.text_recogniser(), "x=x.npy", "--device", "cpu", env=cold) as process:
        signs = {
            "arguments": lambda: len(list(Path(f"/proc/{process.pid}/task").iterdir())) > 1,
            "imports": has_loaded(process, "_multiarray_umath"),
            "self-test": holds("cache/clflow/pocl/*/*/program.bc"),
            "tracing": holds("cache/clflow/selftest-*"),
            "building": has_begun_a_program,
            "linking": holds("cache/clflow/programs/*"),
        }
        until(process, signs[phase])
        interrupt(process)
    assert not files_in("out")
    command("run-workflow", write(NEGATION), "--device", "cpu", env=cold)


@pytest.mark.parametrize("name", ["run", "compare", "tune"])
def test_ctrl_c_during_a_kernel_that_never_ends(name, cold):
    with started("clflow", name, write(ENDLESS), "--allow-code", "--device", "cpu", env=cold) as process:
        until(process, has_loaded(process, "/spin.so"))
        interrupt(process)


@pytest.mark.parametrize("words", [["--mode", "sequential"], [], ["--cluster", "local"]], ids=str)
def test_ctrl_c_keeps_the_finished_items(words):
    flow = prepare(200, 400)
    with started("run-workflow", flow, *words) as process:
        until(process, holds("out/10-soft.png"))
        assert "--resume goes on" in interrupt(process)
    assert 10 <= len(rows_of("out/peaks.csv")) == len(np.load("out/peaks.npy")) < 200
    assert not any(Path("out").glob("*.part"))


def test_kills_at_random_moments_end_as_an_unbroken_run():
    flow, dice = prepare(240, 400), random.Random(7)
    run(flow, "--out", "whole")
    Path("out").mkdir()
    for number in [None, *sorted(dice.sample(range(200), 7))]:
        with running(flow, "--resume", until="../in" if number is None else f"{number}-soft.png") as process:
            time.sleep(dice.uniform(0, 0.3 if number is None else 0.02))
            process.kill()
        for name, content in files_in("out").items():
            assert name.endswith(".part") or content == Path("whole", name).read_bytes()
    run(flow, "--resume")
    assert files_in("out") == files_in("whole")


def on_a_disk(folder, options, *words, status, env=None):
    """Run with a file system of its own on `folder`, whose contents are then copied to `left`."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "mount", "-t", "tmpfs", "x", "."]).returncode:
        pytest.skip("needs user namespaces, to mount a small disk")
    Path(folder).mkdir()
    job = shlex.join([str(BIN / "run-workflow"), *words])
    script = f"mount -t tmpfs -o {options} x {folder} && {job}; status=$?; cp -a {folder} left; exit $status"
    return command(shutil.which("unshare"), "-rm", "sh", "-c", script, status=status, env=env, timeout=120)


@pytest.mark.parametrize("kibibytes", [4, 300, 900])
def test_a_full_disk_leaves_whole_files_and_the_job_can_go_on(kibibytes):
    flow = prepare(12)
    for number in range(12):
        cv2.imwrite(f"in/{number}.png", np.random.default_rng(number).integers(0, 200, (400, 500, 3), np.uint8))
    run(flow, "--out", "whole")
    said = on_a_disk("out", f"size={kibibytes}k", flow, status=1).stderr
    assert "No space left" in said or "disk is full" in said
    for name, content in files_in("left").items():
        assert name.startswith("peaks") or content == Path("whole", name).read_bytes()
    assert not Path("left/peaks.csv").exists() or all(row["name"] for row in rows_of("left/peaks.csv"))
    run(flow, "--out", "left", "--resume")
    assert files_in("left") == files_in("whole")


@pytest.mark.parametrize("count", [1, 3])
def test_a_read_only_disk_is_refused_before_anything_runs(count):
    assert "out is read-only" in on_a_disk("out", "ro", prepare(count), status=2).stderr


@pytest.mark.parametrize("options", ["ro", "size=8k"])
def test_a_read_only_or_full_home(options):
    Path("scratch").mkdir()
    places = {"HOME": "home", "XDG_CACHE_HOME": "home/.cache", "TMPDIR": "scratch"}
    env = os.environ | {name: str(Path(place).absolute()) for name, place in places.items()}
    on_a_disk("home", options, write(NEGATION), status=0, env=env)
    assert np.load("out/y.npy") == -1.5 and not any(Path("scratch").glob("clflow*"))


DAMAGE = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "scribbled on": lambda data: data[:64] + bytes(255 - byte for byte in data[64:]),
}


@pytest.mark.parametrize("pattern", ["*", "*.so", "*.bc"])
def test_a_damaged_cache_costs_only_time(pattern, cold):
    flow = write(NEGATION)
    command("run-workflow", flow, env=cold)
    for number, damaged in enumerate(DAMAGE.values()):
        for file in filter(Path.is_file, Path("cache").rglob(pattern)):
            file.write_bytes(damaged(file.read_bytes()))
        command("run-workflow", flow, f"x=[{number}.0]", env=cold)
        assert np.load("out/y.npy") == -number


def test_a_sound_cache_is_used_again(cold):
    def kernels():
        command("run-workflow", write(NEGATION), "--device", "cpu", env=cold)
        return {file: file.stat().st_mtime_ns for file in Path("cache").rglob("*.so")}

    assert kernels() == kernels() != {}


def test_runs_may_share_a_cache(cold):
    for process in [started("run-workflow", "edges", "--out", str(number), env=cold) for number in range(3)]:
        said = process.communicate()[1]
        assert process.returncode == 0, said
    command("run-workflow", "edges", env=cold)
    assert files_in("0") == files_in("1") == files_in("2") == files_in("out")


def test_with_no_linker_it_names_the_cure_or_needs_none(cold):
    """Some builds of PoCL have the linker's whole path, so taking it off PATH is not enough."""
    hide = "mount --bind /dev/null $(realpath /usr/bin/ld)"
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "sh", "-c", hide]).returncode:
        pytest.skip("needs user namespaces, to hide the linker")
    cold.pop("COMPILER_PATH", None)
    script = f"{hide}; {shlex.quote(str(BIN))}/run-workflow {write(NEGATION)} --device cpu"
    ended = subprocess.run(["unshare", "-rm", "sh", "-c", script], env=cold, capture_output=True, text=True)
    assert (ended.returncode == 2 and "libc6-dev" in ended.stderr) or np.load("out/y.npy") == -1.5


def _laughs():
    lines = (f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12))
    return "layout:\n  a0: &a0 1\n" + "\n".join(lines)


def _doubling():
    def body(n):
        return f"{{op: flow.Subflow, with: {{body: s{n}}}}}"

    levels = (f"  s{n + 1}: {{nodes: {{a: {body(n)}, b: {body(n)}}}}}" for n in range(30))
    return f"nodes: {{n: {body(30)}}}\nsubflows:\n  s0: {{nodes: {{n: {{op: Neg, with: {{X: 1}}}}}}}}\n" + "\n".join(
        levels
    )


def _node(op, ports):
    return f"nodes: {{n: {{op: {op}, with: {{{ports}}}}}}}\noutputs: {{y: $n}}"


TOO_MUCH = {
    "32 MiB": lambda: "#" * (33 << 20),
    "100,000": lambda: "nodes:\n" + "".join(f"  n{n}: {{}}\n" for n in range(100_001)),
    "nested deeper than the limit of 100": lambda: "layout: " + "[" * 500 + "]" * 500,
    "5,000,000": _laughs,
    "1,000,000 nodes": _doubling,
    "2,000,000,000": lambda: _node("Expand", "input: 1.0, shape: [100000, 100000]"),
    "33,554,432": lambda: _node("Reshape", "data: [1.0], shape: $big").replace(
        "{n:", "{big: {op: Expand, with: {input: 1, shape: [40000000]}}, n:"
    ),
    "parts are over": lambda: _node("SplitToSequence", "input: $big").replace(
        "{n:", "{big: {op: Expand, with: {input: 1.0, shape: [1000000000]}}, n:"
    ),
    "flow.Tiled": lambda: _node("Expand", "input: 1.0, shape: [40000, 40000]"),
}


@pytest.mark.parametrize("limit", TOO_MUCH)
def test_input_past_a_limit_is_refused_within_caps_on_memory_and_time(limit):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    flow = write(TOO_MUCH[limit]())
    status = 1 if limit == "flow.Tiled" else 2
    ended = command("run-workflow", flow, "--json", "--device", "cpu", status=status, preexec_fn=cap)
    assert limit in ended.stderr and (status == 2 or json.loads(ended.stdout)["failed"])
