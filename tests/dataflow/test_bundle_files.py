"""Bundles that are damaged, or were not made by clflow build."""

import hashlib
import json
import os
import stat
import warnings
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

from clflow.dataflow import Workflow, WorkflowError
from clflow.dataflow.bundles import archive, unpacking
from clflow.dataflow.workflow.reads import paths_read
from clflow.dataflow.workflow.splicing import Tree
from tests.support import model_of

FLOW = """version: 1
nodes: {read: {op: io.ReadText, with: {path: "PATH"}}}
outputs: {text: $read}
"""
FILES = {"files/flow.yaml": FLOW.replace("PATH", "lines.txt"), "files/lines.txt": "marmalade"}


@pytest.fixture(autouse=True)
def _own_copies(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "FOLDER", tmp_path / "cache/bundles")


def bundle_of(members=FILES, listed=None, compression=zipfile.ZIP_STORED, name="b.clflow", **changes):
    """Written as docs/bundles.md describes one. Its manifest has the checksums of `listed`, or else of `members`."""

    def checksum(content):
        return hashlib.sha256(content if isinstance(content, bytes) else content.encode()).hexdigest()

    sums = {getattr(key, "filename", key): checksum(content) for key, content in (listed or members).items()}
    manifest = {"version": 1, "workflow": "flow.yaml", "members": sums, "defaults": {}, "precision": None}
    with zipfile.ZipFile(name, "w", compression) as written:
        written.writestr("bundle.json", json.dumps(manifest | changes))
        for key, content in members.items():
            written.writestr(key, content)
    return Path(name)


def text_from(bundle):
    return Workflow.load(bundle).compile().run()["text"].numpy().tolist()


def test_one_that_another_program_has_deflated_runs():
    assert text_from(bundle_of(compression=zipfile.ZIP_DEFLATED)) == ["marmalade"]


def test_a_cut_anywhere_is_refused():
    whole = bundle_of().read_bytes()
    for length in range(0, len(whole), 7):
        Path("cut.clflow").write_bytes(whole[:length])
        with pytest.raises(WorkflowError, match="cut short"):
            Workflow.load("cut.clflow")


def test_no_changed_byte_changes_the_result_or_gives_another_kind_of_error():
    whole = bundle_of().read_bytes()
    refused = 0
    for place in range(len(whole)):
        Path(f"{place}.clflow").write_bytes(whole[:place] + bytes([whole[place] ^ 0x81]) + whole[place + 1 :])
        try:
            folder = Workflow.load(f"{place}.clflow")._graph.file.parent
            assert {f"files/{each.name}": each.read_text() for each in folder.iterdir()} == FILES
        except WorkflowError:
            refused += 1
    assert refused > len(whole) * 0.7  # the rest are times and the like


def test_an_altered_one_is_refused_though_the_original_is_unpacked():
    assert text_from(bundle_of()) == ["marmalade"]
    with pytest.raises(WorkflowError, match=r'altered, in "files/lines.txt"'):
        Workflow.load(bundle_of(FILES | {"files/lines.txt": "margarine"}, listed=FILES))
    assert text_from(bundle_of()) == ["marmalade"]


def test_a_copy_that_was_changed_or_deleted_is_unpacked_again():
    folder = Workflow.load(bundle_of())._graph.file.parent
    (folder / "lines.txt").write_text("margarine")
    (folder / "flow.yaml").unlink()
    assert text_from("b.clflow") == ["marmalade"]


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"version": 2, "members": FILES | {"other/thing": ""}}, "version 2, newer .* upgrade clflow"),
        ({"version": "one"}, "altered, in its bundle.json"),
        ({"members": FILES | {"files/more.txt": ""}, "listed": FILES}, '"files/more.txt" does not belong'),
        ({"listed": FILES | {"files/more.txt": ""}}, '"files/more.txt" is missing'),
        ({"members": FILES | {"compiled/a/b": "x"}, "listed": FILES | {"compiled/a/b": "y"}}, "altered"),
        ({"members": FILES | {zipfile.ZipInfo("files/lines.txt"): ""}}, "twice"),
        ({"members": FILES | {"files/../../../../escaped": ""}}, "a path that leaves it"),
        ({"members": FILES | {"files/..\\..\\escaped": ""}}, "a path that leaves it"),
        ({"members": FILES | {"/escaped": ""}}, "a path that leaves it"),
        ({"members": FILES | {"files//escaped": ""}}, "a path that leaves it"),
        ({"members": FILES | {link("files/up"): ".."}}, 'the link "files/up"'),
        ({"workflow": "../../flow.yaml"}, "a path that leaves"),
        ({"members": FILES | {"files/zeros": "0" * (65 << 20)}, "compression": zipfile.ZIP_DEFLATED}, "20 times"),
        ({"compression": zipfile.ZIP_LZMA}, "neither stored nor deflated"),
    ],
)
def test_it_is_refused(options, message):
    with warnings.catch_warnings(action="ignore"):  # of a repeated name
        bundle = bundle_of(**options)
    with pytest.raises(WorkflowError, match=message):
        Workflow.load(bundle)
    assert {each.name for each in Path().rglob("*") if each.is_file()} <= {"b.clflow", "flow.yaml", "lines.txt"}


def test_the_limits_on_members_and_bytes(monkeypatch):
    for limit in ("MOST_BYTES", "MOST_MEMBERS"):
        with monkeypatch.context() as patch, pytest.raises(WorkflowError, match="over the limit"):
            patch.setattr(archive, limit, 2)
            Workflow.load(bundle_of())


@pytest.mark.parametrize("path", ["../../../../mine.txt", "HERE/mine.txt", "**/../*.txt", "~/x.txt", "hf://a/b/c.txt"])
def test_a_path_in_its_workflow_may_not_leave_it(path):
    Path("mine.txt").write_text("private")
    flow = FLOW.replace("PATH", path.replace("HERE", str(Path.cwd())))
    with pytest.raises(WorkflowError, match=r"^b.clflow/flow.yaml:2: read: .* leaves the bundle"):
        text_from(bundle_of(FILES | {"files/flow.yaml": flow}))


def test_nor_may_one_in_its_model_or_its_defaults():
    x = np.ones(2, "f")
    np.save("mine.npy", x)
    model = model_of([helper.make_node("Add", ["x", "w"], ["y"])], {"x": x}, ["y"], {"w": x})
    options = {"workflow": "m.onnx", "defaults": {"x": str(Path("mine.npy").absolute())}}
    with pytest.raises(WorkflowError, match="leaves the bundle"):
        Workflow.load(bundle_of({"files/m.onnx": model.SerializeToString()}, **options)).compile().run()
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "../../../../mine.npy")
    with pytest.raises(WorkflowError, match="outside the model's folder"):
        Workflow.load(bundle_of({"files/m.onnx": model.SerializeToString()}, **options))


def test_old_copies_make_room_and_recent_ones_stay(monkeypatch):
    monkeypatch.setattr(unpacking, "_MOST_BYTES", 0)
    old, recent = (Workflow.load(bundle_of(FILES | {"files/a": x}))._graph.bundle.home for x in "12")
    os.utime(old, (0, 0))
    Workflow.load(bundle_of())
    assert recent.exists() and not old.exists()


def test_paths_are_found_in_both_branches_among_choices_and_behind_a_loops_own_inputs():
    data = Tree("""
        inputs:
          names: {type: path, default: a.txt, choices: [a.txt, b.txt]}
          rows: {type: table, default: rows.csv}
          words: {type: text, default: no.npy}
        nodes:
          either: {op: If, WITH: {cond: true, then_branch: look, else_branch: loop}, args: {file: $names}}
        subflows:
          look:
            inputs: {turn: {type: tensor}, on: {type: tensor}, state: {type: tensor}, file: {type: path}}
            nodes: {name: {op: table.Lookup, with: {indices: 0, Path: $file}}}
          loop:
            nodes: {turns: {op: Loop, with: {M: 2, v_initial: [0], body: look}, args: [c$$.txt]}}
    """).data
    found = paths_read(Path("flow.yaml"), data, lambda read: None)
    assert sorted(read.written.text for read in found) == ["a.txt", "a.txt", "b.txt", "c$.txt", "rows.csv"]
