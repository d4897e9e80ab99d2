"""Folders of items: their order, their failures, and where their results go."""

from pathlib import Path

import cv2
import numpy as np
import pytest

from clflow.dataflow import WorkflowError
from tests.support import load

MODES = ["sequential", "task", "pipeline"]


def pictures(*names):
    """Each is filled with its place in the list."""
    for place, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(cv2.imencode(Path(name).suffix, np.full((8, 8 + place, 3), place, np.uint8))[1])


def flow(path='"{stem}.png"', op="io.WriteImage, with: {image: $more", extra=""):
    return load(f"""
        inputs: {{source: {{type: path, default: in}}}}
        nodes:
          read: {{op: io.ReadImage, with: {{path: $source, recursive: true}}}}
          more: {{op: Add, with: {{A: $read, B: [100, 100, 100]}}}}
          peak: {{op: ReduceMax, with: {{data: $read, keepdims: 0}}}}
          odd: {{op: Equal, with: {{A: $peak, B: 1}}}}
          save: {{op: {op}, path: {path}{extra}}}}}
    """)


def written():
    return {str(path.relative_to("out")): int(cv2.imread(str(path))[0, 0, 0]) for path in Path("out").rglob("*.png")}


@pytest.mark.parametrize("mode", MODES)
def test_a_folder_runs_in_natural_order_and_a_bad_file_fails_alone(mode):
    pictures("in/1.png", "in/2.JPG", "in/3.png", "in/10.png", "in/sub/é [x].bmp")
    for junk in ("3.png", "Thumbs.db", "._1.png", "notes.txt"):
        Path("in", junk).write_text("junk")
    results = list(flow().compile(mode=mode).stream())
    assert [result.name for result in results] == ["1.png", "2.JPG", "3.png", "10.png", "sub/é [x].bmp"]
    assert [result.error and result.error.node for result in results] == [None, None, "read", None, None]
    assert written() == {"1.png": 100, "2.png": 101, "10.png": 103, "sub/é [x].png": 104}


def test_a_name_that_exists_is_never_a_glob():
    pictures("a [12]/b[1].png", "a [12]/b1.png", "a 1/c.png")
    executable = flow().compile()

    def names(source):
        return [result.name for result in executable.stream({"source": source})]

    assert names("a [12]/b[1].png") == ["b[1].png"]
    assert names("a [12]") == names("a [12]/*.png") == ["b1.png", "b[1].png"]
    assert names("a*/c.png") == ["a 1/c.png"]


def test_no_result_overwrites_another_or_a_source():
    pictures("in/a.jpg", "in/a.png")
    list(flow().compile().stream())
    assert written() == {"a.jpg.png": 100, "a.png.png": 101}
    before = Path("in/a.png").read_bytes()
    results = list(flow('"{name}"').compile().stream(out="in"))
    assert all("one of the files being read" in str(result.error) for result in results)
    assert Path("in/a.png").read_bytes() == before


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("same.png", "2 items would all write"),
        ('"../{stem}.png"', "leaves the output folder"),
        ('"/tmp/{stem}.png"', "leaves the output folder"),
        ('"{steam}.png"', 'did you mean "stem"'),
        ('"{stem.__class__}.png"', "not a placeholder"),
        ('"{stem.png"', "stray brace"),
        ('"{stem!x}.png"', "only a width"),
    ],
)
def test_a_bad_path_is_refused_before_running(path, message):
    pictures("in/a.png", "in/b.png")
    with pytest.raises(WorkflowError, match=f"flow.yaml:8: save: .*{message}"):
        flow(path).compile().stream()


def test_when_chooses_the_items_to_write():
    pictures("in/a.png", "in/b.png", "in/c.png")
    list(flow('"{index:03}.png"', extra=", when: $odd").compile().stream())
    assert written() == {"001.png": 101}


@pytest.mark.parametrize("mode", MODES)
def test_tensors_that_share_a_path_are_collected_in_order(mode):
    pictures(*(f"in/{number}.png" for number in range(12)))
    list(flow("all.npy", "io.WriteTensor, with: {tensor: $peak").compile(mode=mode).stream())
    assert np.load("out/all.npy").tolist() == list(range(12))


def test_a_picture_that_does_not_fit_fails_alone_unless_all_do():
    pictures("in/b.png")
    cv2.imwrite("in/a.png", np.zeros((4, 4, 4), np.uint8))
    executable = flow().compile()
    assert [result.error and result.error.node for result in executable.stream()] == ["more", None]
    Path("in/b.png").unlink()
    with pytest.raises(WorkflowError, match=r"more: shapes \[4, 4, 4\] and \[3\]"):
        list(executable.stream())


def test_sources_are_paired_or_repeated():
    pictures("in/a.png", "in/b.png", "three/a.png", "three/b.png", "three/c.png")
    executable = load("""
        inputs: {second: {type: path}}
        nodes:
          one: {op: io.ReadImage, with: {path: in}}
          two: {op: io.ReadImage, with: {path: $second}}
        outputs: {two: $two}
    """).compile()
    for second, expected in [("three/[ab].png", [2, 3]), ("three/c.png", [4, 4])]:
        assert [result.outputs["two"].numpy().max() for result in executable.stream({"second": second})] == expected
    with pytest.raises(WorkflowError, match="one has 2, two has 3"):
        executable.stream({"second": "three"})
    with pytest.raises(WorkflowError, match="use stream"):
        executable.run({"second": "in"})
