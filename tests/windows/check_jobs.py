"""Jobs that are stopped, and that meet Windows' rules for files. An open file here is as one in a spreadsheet."""

import shutil
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from clflow.dataflow import Workflow, WorkflowError, cache_files
from clflow.dataflow.jobs.job import Job
from clflow.ops.io import file_names
from tests.windows.support import (
    JOB,
    assert_complete,
    command,
    own_folder,  # noqa: F401
    prepare,
    rows_of,
    run,
    save_model,
    started,
    until,
    write,
)

# Only a console can send Ctrl-C, and Wine gives a piped command none. Python hears of both in the same way.
CTRL_C = """
import signal, threading, time
from pathlib import Path

class Finalized:
    def __del__(self):
        raise KeyboardInterrupt

def press():
    while not Path("press").exists():
        time.sleep(0.01)
    {}

threading.Thread(target=press, daemon=True).start()
"""

# Windows' clocks tick 64 times a second, and Dask starts by waiting for equal readings. Wine's give none.
COARSE_CLOCKS = """
import time

def coarse(clock):
    return lambda: int(clock() * 64) / 64

time.time, time.monotonic = coarse(time.time), coarse(time.monotonic)
"""


def test_a_killed_job_is_resumed():
    flow = prepare(120, 800)
    with started("run-workflow", flow) as process:
        until(process, Path("out/5.png").exists)
        process.kill()
        process.communicate()
    summary = run(flow, "--resume")
    assert summary["resumed"] >= 5 and summary["done"] == 120 - summary["resumed"] > 0
    assert_complete(120)


@pytest.mark.parametrize("how", ["signal.raise_signal(signal.SIGINT)", "Finalized()"])
def test_ctrl_c_ends_a_watch_even_if_a_finalizer_swallows_it(how):
    prepare(2)
    Path("keys.py").write_text(CTRL_C.format(how))
    with started("run-workflow", write(f"    plugins: [keys.py]{JOB}"), "--watch", "--allow-code") as process:
        try:
            until(process, Path("out/1.png").exists)
            PIL.Image.new("L", (16, 16), 2).save("in/2.png")
            until(process, lambda: Path("out/2.png").exists() and len(rows_of("out/peaks.csv")) == 3)
            with Path("out/peaks.csv").open():
                Path("press").touch()
                said = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 130 and "items done" in said and "failed" not in said, said
    assert_complete(3)


def test_results_that_are_open_elsewhere_stay_and_no_work_is_lost():
    flow = prepare(3)
    Path("out").mkdir()
    with Path("out/peaks.csv").open("w"), Path("out/1.png").open("w"):
        said = command("run-workflow", flow, status=1)
    for name in ("peaks.csv", "1.png"):
        assert f"{name}: it is open in another program" in said and not Path("out", name).read_bytes()
    assert r"the new one is out\peaks.1.csv" in said
    assert [row["item"] for row in rows_of("out/peaks.1.csv")] == ["0.png", "2.png"]
    assert run(flow, "--resume")["done"] == 1
    assert_complete(3)


def test_a_damaged_journal_is_replaced():
    flow = prepare(60)
    run(flow)
    (journal,) = Path("out").glob("*.journal")
    for damaged in (journal.read_bytes()[:-4096] + b"junk" * 1024, b"junk" * 999):
        journal.write_bytes(damaged)
        assert "is damaged" in command("run-workflow", flow, "--resume")
        assert_complete(60)


def test_the_output_folder_can_be_deleted_after_a_refused_job():
    flow = prepare(2)
    run(flow)
    shutil.rmtree("in")
    with pytest.raises(WorkflowError) as refusal:
        Job(Workflow.load(flow).compile()._engine, {}, {}, Path("out"), journal="resume")
    shutil.rmtree("out")
    assert "does not exist" in str(refusal.value)


def test_a_local_cluster(monkeypatch):
    Path("sitecustomize.py").write_text(COARSE_CLOCKS)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    run(prepare(4), "--cluster", "local")
    assert_complete(4)


def test_items_of_a_subfolder_are_named_as_on_linux():
    flow = prepare(2)
    Path("in/deep").mkdir()
    Path("in/1.png").rename("in/deep/1.png")
    run(flow)
    assert [row["item"] for row in rows_of("out/peaks.csv")] == ["0.png", "deep/1.png"]


def test_results_that_differ_only_in_case_are_refused():
    np.save("x.npy", np.ones((1, 256), np.float32))
    model = save_model(np.ones((256, 128), np.float32), ["y", "Y"])
    assert "does not tell it from y.npy" in command("run-workflow", model, "x=x.npy", status=1)
    assert file_names._takes_for_one(Path(), "y.npy", "Y.npy")  # which is how macOS is asked


def test_a_name_that_windows_keeps_is_refused():
    prepare(2)
    assert 'the name "nul"' in command("run-workflow", write(JOB.replace("peaks.csv", "nul.csv")), status=2)


def test_a_loaded_model_locks_neither_its_weights_nor_the_cache(monkeypatch):
    monkeypatch.setattr(cache_files, "FOLDER", Path("cache").absolute())
    x = {"x": np.ones((1, 256), np.float32)}
    loaded = []
    for level in (1, 2):
        loaded.append(Workflow.load(save_model(np.full((256, 128), level, np.float32))).compile())
        assert (loaded[-1].run(x)["y"].numpy() == 256 * level).all()
    Path("model.data").unlink()
    cache_files.save("some.weights", b"abc")
    held = cache_files.load("some.weights")
    shutil.rmtree("cache")
    assert held.tobytes() == b"abc"
