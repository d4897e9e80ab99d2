"""No result is lost, torn or misplaced: failed writes, early ends, damaged journals and odd names."""

import json
import os
import random
import resource
import signal
import sqlite3
import subprocess
import sys
import warnings
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
import PIL.Image
import pytest

from clflow.dataflow import RunError, WorkflowError
from clflow.dataflow.jobs.job import Job
from clflow.ops.io import paths, tables
from tests.support import files_in, load, rows_of
from tests.videos import frames_of

WRITERS = {
    "rows.csv": "io.WriteTable, with: {table: $rows",
    "rows.json": "io.WriteTable, with: {table: $rows",
    "rows.jsonl": "io.WriteTable, with: {table: $rows",
    "all.npy": "io.WriteTensor, with: {tensor: $read",
    "all.npz": "io.WriteTensor, with: {tensor: $read",
    "all.safetensors": "io.WriteTensor, with: {tensor: $read",
    "all.pb": "io.WriteTensor, with: {tensor: $read",
    "all.mp4": "io.WriteVideo, with: {frame: $read",
    "all.mkv": "io.WriteVideo, with: {frame: $read",
    "{stem}.png": "io.WriteImage, with: {image: $read",
    "{stem}.tif": "io.WriteImage, with: {image: $read",
    "{stem}.npy": "io.WriteTensor, with: {tensor: $read",
}


def noise(count, shape=(32, 32, 3), folder="in"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        pixels = np.random.default_rng(number).integers(0, 256, shape, np.uint8)
        PIL.Image.fromarray(pixels).save(f"{folder}/{number}.png")


def writing(*names, source="in"):
    nodes = "".join(f'\n          w{n}: {{op: {WRITERS[name]}, path: "{name}"}}}}' for n, name in enumerate(names))
    return load(f"""
        nodes:
          read: {{op: io.ReadImage, with: {{path: "{source}"}}}}
          rows: {{op: table.Make, with: {{columns: {{pixel: $read}}}}}}{nodes}
    """).compile()


def job(executable, journal="resume", out="out"):
    return Job(executable._engine, {}, {}, Path(out), journal=journal).results()


@contextmanager
def files_of_at_most(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("name", WRITERS)
def test_a_write_that_fails_at_any_byte_is_reported_and_publishes_nothing(name):
    noise(6)
    executable, dice = writing(name), random.Random(name)
    list(executable.stream())
    whole = files_in("out")
    size = min(map(len, whole.values()))
    for file in whole:
        Path("out", file).write_text("the earlier result")
    for limit in [0, size - 1, *dice.sample(range(size), 10)]:
        with files_of_at_most(limit):
            try:
                errors = [result.error for result in executable.stream()]
            except RunError as error:
                errors = [error]
        assert all("File too large" in str(error) for error in errors), limit
        assert files_in("out") == dict.fromkeys(whole, b"the earlier result")


def test_one_failed_table_leaves_the_other_whole_too():
    noise(20)
    executable = writing("all.npy", "rows.csv")
    list(executable.stream())
    whole = files_in("out")
    with files_of_at_most(len(whole["all.npy"]) + 999), pytest.raises(RunError, match=r"rows\.csv: File too large"):
        list(executable.stream())
    assert files_in("out") == whole


def test_an_early_end_replaces_no_file_but_leaves_new_ones():
    noise(9)
    executable = writing("rows.csv", "all.npy", "all.mp4")

    def stop_after(count):
        with closing(executable.stream()) as results:
            list(islice(results, count))

    stop_after(3)
    assert (len(rows_of("out/rows.csv")), len(np.load("out/all.npy")), len(frames_of("out/all.mp4"))) == (96, 96, 3)
    stop_after(9)
    whole = files_in("out")
    assert len(frames_of("out/all.mp4")) == 9
    with pytest.warns(UserWarning, match="ended early, so out/.* stays as it was") as notes:
        stop_after(8)
    assert files_in("out") == whole and len(notes) == 3


def test_a_resumed_run_that_ends_early_adds_its_rows():
    noise(9)
    executable = writing("rows.csv")
    for count in (2, 5):
        with closing(job(executable)) as results:
            list(islice(results, count))
        assert len(rows_of("out/rows.csv")) == 32 * count


def _zeroed_page(data, dice):
    start = dice.randrange(len(data) // 4096) * 4096
    data[start : start + 4096] = bytes(4096)


def _random_page(data, dice):
    start = dice.randrange(len(data) // 4096) * 4096
    data[start : start + 4096] = dice.randbytes(4096)


def _misplaced_page(data, dice):
    source, target = (dice.randrange(len(data) // 4096) * 4096 for _ in range(2))
    data[target : target + 4096] = data[source : source + 4096]


def _flipped_bit(data, dice):
    data[dice.randrange(len(data))] ^= 1 << dice.randrange(8)


def _flipped_bit_in_the_header(data, dice):
    data[dice.choice([dice.randrange(120), 4095 - dice.randrange(200)])] ^= 1 << dice.randrange(8)


def _cut_short(data, dice):
    del data[dice.randrange(len(data)) :]


@pytest.mark.parametrize(
    "damage", [_zeroed_page, _random_page, _misplaced_page, _flipped_bit, _flipped_bit_in_the_header, _cut_short]
)
@pytest.mark.slow
def test_damage_anywhere_in_the_journal_costs_only_time(damage):
    noise(12, (96, 4, 3))
    executable, dice = writing("rows.csv", "all.npy", "{stem}.png"), random.Random(damage.__name__)
    list(job(executable))
    whole, (journal,) = files_in("out"), Path("out").glob("*.journal")
    resumed = []
    for _ in range(25):
        data = bytearray(journal.read_bytes())
        damage(data, dice)
        journal.write_bytes(data)
        with warnings.catch_warnings(action="ignore"):
            resumed.append(sum(result._resumed for result in job(executable)))
        assert files_in("out") == whole
        with warnings.catch_warnings(action="error"):
            assert all(result._resumed for result in job(executable))
    assert min(resumed) < 12


def test_a_journal_of_the_first_release_still_tells_results_from_sources():
    noise(2)
    executable = load("""
        nodes:
          read: {op: io.ReadImage, with: {path: in}}
          save: {op: io.WriteImage, with: {image: $read, path: "{stem}-copy.png"}}
    """).compile()
    list(job(executable, out="in"))
    (journal,) = Path("in").glob("*.journal")
    journal.unlink()
    with closing(sqlite3.connect(journal)) as database, database:
        database.execute("CREATE TABLE facts (key BLOB PRIMARY KEY, value TEXT)")
        for number in range(2):
            key = json.dumps(["written", f"{number}-copy.png"]).encode()
            database.execute("INSERT INTO facts VALUES (?, 'true')", [key])
    with pytest.warns(UserWarning, match="outdated"):
        assert [(x.name, x.error) for x in job(executable, out="in")] == [("0.png", None), ("1.png", None)]


def test_a_second_run_of_the_same_job_is_refused_and_harms_nothing():
    noise(4)
    executable = writing("rows.csv")
    first = job(executable)
    next(first)
    with pytest.raises(RunError, match="already writing"):
        job(executable)
    list(first)
    assert len(rows_of("out/rows.csv")) == 4 * 32


def test_a_glob_that_leads_upwards_writes_inside_the_output_folder():
    noise(2, folder="private"), noise(0, folder="job/a"), noise(0, folder="job/b")
    before = files_in("private")
    results = list(writing("{stem}.tif", source="job/*/../../private/*.png").stream(out="job/out"))
    assert [(x.name, x.error) for x in results] == [("0.png", None), ("1.png", None)]
    assert files_in("private") == before and list(files_in("job/out")) == ["0.tif", "1.tif"]


@pytest.mark.parametrize("name", ["rows.csv", "all.npy", "all.mp4", "{stem}.png"])
def test_no_writer_follows_a_link_out_of_the_output_folder(name):
    noise(2), noise(0, folder="private"), noise(0, folder="out")
    Path("out/link").symlink_to("../private")
    executable = load(f"""
        inputs: {{target: {{type: path, default: "link/{name}"}}}}
        nodes:
          read: {{op: io.ReadImage, with: {{path: in}}}}
          rows: {{op: table.Make, with: {{columns: {{pixel: $read}}}}}}
          save: {{op: {WRITERS[name]}, path: $target}}}}
    """).compile()
    assert ["leaves the output folder" in str(result.error) for result in executable.stream()] == [True, True]
    assert not files_in("private")
    list(executable.stream({"target": f"link/{name}"}))  # whoever runs it may
    assert files_in("private")


@pytest.mark.parametrize(
    ("flavour", "name", "inside"),
    [
        *(
            (PureWindowsPath, name, False)
            for name in (r"\x", r"D:..\x", r"C:..\x", r"D:x", r"\\host\share\x", r"a\..\..\x")
        ),
        *((PurePosixPath, name, False) for name in ("/x", "../x", "a/../../out/x")),
        (PureWindowsPath, r"a\..\x", True),
        (PurePosixPath, r"D:..\x", True),
    ],
)
def test_what_leaves_a_folder(flavour, name, inside):
    assert paths.stays_inside(flavour("C:/work/out"), name) == inside


def test_a_result_does_not_replace_a_file_that_a_node_reads():
    Path("names.csv").write_text("name\ncat\n")
    workflow = load("""
        nodes:
          names: {op: table.Lookup, with: {indices: [0], path: names.csv}}
          rows: {op: table.Make, with: {columns: {name: $names}}}
          save: {op: io.WriteTable, with: {table: $rows, path: names.csv}}
    """)
    with pytest.raises(RunError, match="one of the files being read"):
        workflow.compile().run(out=".")
    assert Path("names.csv").read_text() == "name\ncat\n"


def test_any_name_that_the_file_system_holds_works():
    names = [os.fsdecode(each) for each in (b"caf\xe9", b"caf\xe8", b"a\nb", b"{stem} [1]*", b"-x", b"=1+1", b"a\\b")]
    noise(len(names))
    for number, name in enumerate(names):
        Path(f"in/{number}.png").rename(f"in/{name}.png")
    os.mkfifo("in/pipe.png")
    Path("in/loop.png").symlink_to("loop.png")
    executable = writing("{stem}.png", "rows.csv", "rows.json")
    assert [result.name for result in job(executable) if result.error] == ["loop.png"]
    for name in names:
        np.testing.assert_array_equal(PIL.Image.open(f"out/{name}.png"), PIL.Image.open(f"in/{name}.png"))
    assert {row["item"] for row in json.loads(Path("out/rows.json").read_bytes())} == {f"{x}.png" for x in names}
    assert len({row["item"] for row in rows_of("out/rows.csv")}) == sum(x._resumed for x in job(executable)) == 7


def test_an_unforeseen_error_fails_one_item(monkeypatch):
    def fussy(columns, item):
        return 1 / 0 if item == "1.png" else usual(columns, item)

    noise(3)
    usual = tables._csv
    monkeypatch.setattr(tables, "_csv", fussy)
    errors = [result.error for result in writing("rows.csv").stream()]
    assert errors[::2] == [None, None] and errors[1].node == "w0" and "ZeroDivisionError" in errors[1].message


@pytest.mark.parametrize("size", [10, 600_000])
def test_the_callers_array_is_free_after_a_loop_that_stacks_it(size):
    executable = load("""
        inputs: {x: {type: tensor}}
        nodes: {loop: {op: Loop, with: {M: 9, v_initial: [$x], body: step}}}
        outputs: {rows: $loop.row, last: $loop.state}
        subflows:
          step:
            inputs: {turn: {type: tensor}, go: {type: tensor}, state: {type: tensor}}
            outputs: {go: $go, state: $state, row: $state}
    """).compile()
    for _ in range(20):
        x = np.ones(size, np.float32)
        outputs = executable.run({"x": x})
        x[:] = 7
        assert outputs["rows"].shape == (9, size) and all((each.numpy() == 1).all() for each in outputs.values())


def test_the_callers_array_is_free_once_stream_returns():
    noise(3, (8, 8, 3))
    x = np.ones((10_000, 8, 8, 3), np.uint8)
    workflow = load("""
        inputs: {x: {type: tensor}}
        nodes: {read: {op: io.ReadImage, with: {path: in}}, least: {op: Min, with: {data_0: [$x, $read]}}}
        outputs: {y: $least}
    """)
    results = workflow.compile().stream({"x": x})
    x[:] = 7
    assert [result.outputs["y"].numpy().max() for result in results] == [1, 1, 1]


@pytest.mark.slow
def test_a_thread_may_stream_after_the_main_one_has_ended(cpu, twin):
    noise(4)
    PIL.Image.new("RGB", (600, 600)).save("in/strips.tif", compression="tiff_lzw")
    script = """if True:
        import threading
        from clflow.dataflow import Workflow
        def work():
            threading.main_thread().join()
            print([each.error for each in Workflow.load("two-devices").compile().stream({"photo": "in"})])
        threading.Thread(target=work).start()
    """
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.stdout.strip() == str([None] * 5), ended.stderr


@pytest.mark.parametrize("name", ["all.npy", "all.npz", "all.safetensors", "all.pb"])
def test_a_tensor_file_cut_short_anywhere_is_refused_or_whole(name):
    noise(2)
    list(writing(name).stream())
    data, dice = Path("out", name).read_bytes(), random.Random(name)
    expected = np.concatenate([PIL.Image.open(f"in/{number}.png") for number in range(2)])
    executable = load("inputs: {x: {type: tensor}}\noutputs: {y: $x}").compile()
    np.testing.assert_array_equal(executable.run({"x": f"out/{name}"})["y"], expected)
    for size in [*range(20), len(data) - 1, *dice.sample(range(len(data)), 60)]:
        Path(name).write_bytes(data[:size])
        with pytest.raises(WorkflowError, match=f"cannot read {name}"):
            executable.run({"x": name})


def test_ctrl_c_between_two_tables_leaves_both_with_the_items_row(cpu, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    add = tables._Rows.add

    def interrupted(self, piece):
        add(self, piece)
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(tables._Rows, "add", interrupted)
    workflow = load("""
        inputs: {x: {type: path}}
        nodes:
          read: {op: io.ReadTensor, with: {path: $x}}
          rows: {op: table.Make, with: {columns: {x: $read}}}
          one: {op: io.WriteTable, with: {table: $rows, path: one.csv}}
          other: {op: io.WriteTable, with: {table: $rows, path: other.csv}}
    """)
    with pytest.raises(KeyboardInterrupt):
        list(workflow.compile(cpu).stream({"x": [np.array([7]), np.array([8])]}))
    assert [[row["x"] for row in rows_of(f"out/{name}.csv")] for name in ("one", "other")] == [["7"], ["7"]]
