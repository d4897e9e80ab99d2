"""The rules of Windows' and macOS's file systems, imitated. ./dev windows meets Wine's own."""

import errno
import os
import time
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace

import numpy as np
import pytest

from clflow.dataflow import RunError, Workflow, WorkflowError, cache_files
from clflow.dataflow.jobs import watching
from clflow.dataflow.jobs.job import Job
from clflow.ops.errors import OpError
from clflow.ops.io import file_names, mapping, paths
from tests.dataflow.test_losses import job, noise, writing
from tests.support import files_in
from tests.windows.support import save_model


@pytest.fixture
def held(monkeypatch):
    """The names of files that another program has open: they cannot be replaced, renamed or deleted."""
    names = set()

    def refusing(usual):
        def act(*files, **options):
            if any(Path(each).name in names for each in files):
                raise PermissionError(errno.EACCES, "Access is denied", files[0])
            return usual(*files, **options)

        return act

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, refusing(getattr(os, name)))
    return names


@pytest.mark.parametrize(("name", "beside"), [("rows.csv", "rows.1.csv"), ("all.mkv", "all.1.mkv")])
def test_a_collected_result_whose_place_is_in_use_is_kept_beside_it(name, beside, held):
    noise(3)
    executable = writing(name, "all.npy")
    list(executable.stream(out="whole"))
    whole = files_in("whole")
    Path("out").mkdir()
    Path("out", name).write_bytes(b"earlier")
    held.add(name)
    with pytest.raises(RunError, match=f"out/{name}: it is open in another program.*the new one is out/{beside}"):
        list(job(executable))
    assert files_in("out") == whole | {name: b"earlier", beside: whole[name]}


def test_a_picture_in_use_fails_its_item_until_it_is_closed(held):
    noise(3)
    executable = writing("{stem}.png")
    held.add("1.png")
    (error,) = (result.error for result in job(executable) if result.error)
    assert "out/1.png: it is open in another program" in str(error) and list(files_in("out")) == ["0.png", "2.png"]
    held.clear()
    assert [result.name for result in job(executable) if not result._resumed] == ["1.png"]


def test_a_live_run_ends_if_its_table_is_in_use(held):
    noise(2)
    held.add("rows.csv")
    with pytest.raises(RunError, match=r"rows\.csv: it is open in another program"):
        next(Job(writing("rows.csv")._engine, {}, {}, Path("out"), watch=True).results())


def test_a_refused_job_lets_go_of_its_journal():
    noise(2)
    executable = writing("rows.csv")
    list(job(executable))
    Path("in").rename("away")
    with pytest.raises(WorkflowError) as refusal:  # which keeps the job alive
        job(executable)
    Path("away").rename("in")
    assert len(list(job(executable))) == 2 and "does not exist" in str(refusal.value)


def product_with_outputs(*names):
    executable = Workflow.load(save_model(np.ones((2, 2), np.float32), names)).compile()
    (result,) = Job(executable._engine, {}, {"x": np.ones((1, 2), np.float32)}, Path("out"), names).results()
    return result


@pytest.mark.parametrize("names", [("y", "Y"), ("\u00e9", "e\u0301")], ids=["case", "accents"])
def test_two_spellings_are_two_results_only_if_the_folder_tells_them_apart(names, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(file_names, "_takes_for_one", lambda *_: True)
        assert f"does not tell it from {names[0]}.npy" in str(product_with_outputs(*names).error)
    assert not files_in("out")
    assert not product_with_outputs(*names).error
    assert files_in("out").keys() == {f"{name}.npy" for name in names}
    assert not any(Path().rglob(".clflow-*"))


def test_a_source_is_not_replaced_under_another_spelling():
    noise(1)
    Path("in/0.png").rename("in/a.PNG")
    os.link("in/a.PNG", "in/a.png")  # as a folder that ignores case looks
    (result,) = writing("{stem}.png", source="in/a.PNG").stream(out="in")
    assert "is one of the files being read" in str(result.error)


def test_windows_gets_other_names_for_outputs_that_are_named_as_devices(monkeypatch):
    monkeypatch.setattr(file_names, "_HAS_DEVICE_NAMES", True)
    assert not product_with_outputs("aux", "Nul.0", "auxiliary", "a:b").error
    assert files_in("out").keys() == {"aux_.npy", "Nul_.0.npy", "auxiliary.npy", "a_b.npy"}


@pytest.mark.parametrize(
    ("path", "cause"),
    [("con.csv", '"con"'), ("LPT1/a.csv", '"LPT1"'), ("12:30.csv", "':'"), ("a./b.csv", "end in a dot")],
)
def test_a_path_that_windows_would_misread_is_refused_there_before_anything_runs(path, cause, monkeypatch):
    noise(1)
    executable = writing("rows.csv")
    Path("flow.yaml").write_text(Path("flow.yaml").read_text().replace("rows.csv", path))
    monkeypatch.setattr(file_names, "_HAS_DEVICE_NAMES", True)
    with pytest.raises(WorkflowError, match=cause):
        Workflow.load("flow.yaml").compile().stream()
    executable.stream()
    file_names.require_allowed(PureWindowsPath(r"C:\console\..\com10.csv"))


def test_a_path_with_no_existing_root_names_it():
    with pytest.raises(OpError, match="the drive or share / is not connected"):
        paths.nearest(Path("photos"), lambda _: False)


def test_weights_are_copied_where_mapping_would_lock_their_file(monkeypatch):
    monkeypatch.setattr(mapping, "_MAPPING_LOCKS", True)
    weights = np.random.default_rng(0).normal(size=(256, 128)).astype(np.float32)
    executable = Workflow.load(save_model(weights)).compile()
    assert cache_files.save("copied.weights", weights)
    stored = cache_files.load("copied.weights")
    maps = Path("/proc/self/maps").read_text()
    assert str(Path("model.data").absolute()) not in maps and "copied.weights" not in maps
    assert stored.tobytes() == weights.tobytes()
    np.testing.assert_allclose(executable.run({"x": weights.T[:2]})["y"].numpy(), weights.T[:2] @ weights, atol=1e-3)


def test_the_cache_is_trimmed_past_a_file_in_use(held, monkeypatch):
    monkeypatch.setattr(cache_files, "FOLDER", Path("cache"))
    monkeypatch.setattr(cache_files, "MOST_BYTES", 2 * 4096)
    for age, name in enumerate("abcd"):
        cache_files.save(name, b"plan")
        os.utime(f"cache/{name}", (age, age))
    held.add("a")
    cache_files.trim()
    assert list(files_in("cache")) == ["a", "d"]


def test_a_file_made_long_ago_but_still_growing_is_waited_for(monkeypatch):
    noise(1)
    Path("in/0.png").write_bytes(Path("in/0.png").read_bytes()[:-999])
    executable = writing("rows.csv")
    later = time.time() + 3600
    os.utime("in/0.png", (later, later))  # so st_ctime is far older, as a file's birth is on Windows
    monkeypatch.setattr(watching, "time", SimpleNamespace(**vars(time) | {"time": lambda: later}))
    with pytest.warns(UserWarning, match="half-written"):
        Job(executable._engine, {}, {}, Path("out"), watch=True)
