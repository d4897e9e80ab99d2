"""What goes into a bundle, and what its workflow then says."""

from pathlib import Path

import pytest

from clflow.dataflow import WorkflowError
from clflow.dataflow.loading import load_graph
from clflow.dataflow.packing.gathering import gather
from clflow.dataflow.workflow.splicing import Tree
from tests.app.test_bundles import DOUBLING, save_picture
from tests.support import write

MARKING = """
    inputs: {logo: {type: path, default: plain.png}, photo: {type: path, default: own.png}}
    nodes:
      read: {op: io.ReadImage, with: {path: $photo}}
      mark: {op: io.ReadImage, with: {path: $logo}}
      both: {op: image.Composite, with: {image: $read, overlay: $mark, opacity: 0.5}, precision: float32}
    outputs: {marked: $both}
"""


def gathered(text, name="flow.yaml", precision=None, **given):
    return gather(load_graph(write(text, name)), given, precision, allow_code=False)


def test_a_source_is_a_sample_and_a_template_is_a_default():
    for name in ("plain.png", "own.png", "private.png", "a $$ logo.png"):
        save_picture(name)
    found = gathered(MARKING, logo="a $$ logo.png", photo="private.png")
    assert found.files.keys() == {"flow.yaml", "own.png", "a $$ logo.png"} and found.samples == {"photo": "private.png"}
    inputs = load_graph(write(found.texts["flow.yaml"].removeprefix("version: 1"))).inputs
    assert (inputs["logo"].default, inputs["photo"].default) == ("a $$ logo.png", "own.png")


def test_the_precision_takes_the_place_of_every_choice():
    for name in ("plain.png", "own.png"):
        save_picture(name)
    data = Tree(gathered(MARKING, precision="float16").texts["flow.yaml"]).data
    assert data["precision"] == data["nodes"]["both"]["precision"] == "float16"


@pytest.mark.parametrize("default", ["few", "few/*.png"])
def test_of_a_small_folder_only_what_the_source_reads_is_packed(default):
    save_picture("few/1.png")
    Path("few/secrets.txt").touch()
    found = gathered(DOUBLING.replace("own.png", default))
    assert (
        found.files.keys() == {"flow.yaml", "few/1.png"} and found.texts["flow.yaml"] == Path("flow.yaml").read_text()
    )


def test_files_of_one_name_in_other_folders_stay_apart():
    for folder in ("a/lists", "b/lists"):
        Path(folder).mkdir(parents=True)
        Path(folder, "names.txt").write_text(folder)
    found = gathered(
        """
        nodes:
          a: {op: table.Lookup, with: {indices: 0, path: ../a/lists/names.txt}}
          b: {op: table.Lookup, with: {indices: 0, path: ../b/lists/names.txt}}
        """,
        "main/flow.yaml",
    )
    nodes = Tree(found.texts["flow.yaml"]).data["nodes"]
    assert [found.files[nodes[name]["with"]["path"]].read_text() for name in "ab"] == ["a/lists", "b/lists"]


def test_no_password_is_stored():
    found = gathered(
        """
        inputs:
          video: {type: path, default: "rtsp://me:hunter2@127.0.0.1:9/a"}  # or rtsp://me:hunter2@127.0.0.1:9/b
          spare: {type: path, default: "rtsp://me:hunter2@127.0.0.1:9/c"}
        nodes:
          read: {op: io.ReadVideo, with: {path: $video}}
          more: {op: io.ReadVideo, with: {path: "rtsp://me:hunter2@127.0.0.1:9/d"}}
        """,
        video="rtsp://me:hunter2@127.0.0.1:9/e",
    )
    assert "hunter2" not in found.texts["flow.yaml"] and found.needed == ["video", "more_path"]


def test_every_missing_file_is_named():
    with pytest.raises(WorkflowError, match=r"(?s)a: .*a.txt does not exist.*b: .*b.txt does not exist"):
        gathered("""
            nodes:
              a: {op: table.Lookup, with: {indices: 0, path: a.txt}}
              b: {op: table.Lookup, with: {indices: 0, path: b.txt}}
        """)


def test_a_body_with_code_needs_consent():
    write("nodes: {k: {op: opencl.Kernel, with: {source: x, outputs: {y: {dtype: uint8, shape: [1]}}}}}", "body.yaml")
    with pytest.raises(WorkflowError, match="--allow-code"):
        gathered("nodes: {inner: {op: flow.Subflow, with: {body: body.yaml}}}")
