"""An iterable in place of a path is taken lazily, as a live source."""

import gc
import io
import itertools
from pathlib import Path

import av
import numpy as np
import PIL.Image
import pytest

from clflow.dataflow import RunError, WorkflowError
from tests.dataflow.test_in_memory import DATA, reading, temporary  # noqa: F401  (a fixture)
from tests.support import files_in, load, rows_of


def picture(level):
    return np.full((16, 16, 3), level, np.uint8)


def png(level):
    PIL.Image.fromarray(picture(level)).save(stream := io.BytesIO(), "png")
    return stream.getvalue()


def saved(level):
    Path(f"{level}.png").write_bytes(png(level))
    return Path(f"{level}.png")


def levels(results, name="out_0"):
    return [None if each.error else int(each.outputs[name].numpy()[0, 0, 0]) for each in results]


def remembering(kind):
    return load(f"""
        inputs: {{photo: {{type: path}}}}
        nodes:
          read: {{op: io.Read{kind}, with: {{path: $photo}}}}
          before: {{op: flow.Previous, with: {{value: $read}}}}
        outputs: {{now: $read, before: $before}}
    """).compile()


@pytest.mark.parametrize("form", [list, iter])
def test_each_thing_is_an_item_and_a_bad_one_fails_alone(form):
    given = [picture(1), png(2), saved(3), b"junk", None, "absent.png", np.ones(3), picture(4), str(saved(5))]
    results = list(reading("Image").stream({"photo": form(given * 3)}))
    assert levels(results) == [1, 2, 3, None, None, None, None, 4, 5] * 3
    names = ["photo-1#1", "photo-2.png", "3.png", "photo-3", "photo[4]", "absent.png", "photo-1#2", "photo-1#3"]
    assert [each.name for each in results[:8]] == names
    causes = ["no known format", "not NoneType", "does not exist", "not float64 [3]"]
    assert all(cause in each.error.message for cause, each in zip(causes, results[3:], strict=False))


def test_an_empty_iterable_has_no_results():
    assert not list(reading("Image").stream({"photo": []}))


def test_a_generator_may_need_the_result_before_and_reuse_its_buffer():
    results = []

    def frames():
        buffer = picture(1)
        for _ in range(5):
            yield buffer
            buffer[:] = 2 * results[-1].outputs["out_0"].numpy()

    for result in reading("Image").stream({"photo": frames()}):
        results.append(result)
    assert levels(results) == [1, 2, 4, 8, 16]


@pytest.mark.parametrize("make", [picture, png])
def test_an_endless_generator_grows_nothing(make, temporary):  # noqa: F811
    executable = reading("Image", more="save: {op: io.WriteImage, with: {image: $read, path: '{stem}.png'}}")
    results = executable.stream({"photo": itertools.repeat(make(1))})

    def objects_after(count):
        assert not any(each.error for each in itertools.islice(results, count))
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(10)
    assert objects_after(100) - before < 50
    assert len(list(temporary.glob("clflow-*/*"))) <= 1
    results.close()


@pytest.mark.parametrize("form", [list, iter])
def test_state_carries_over_arrays_bytes_paths_and_failures(form):
    given = [picture(1), picture(2), png(3), b"junk", saved(4), png(5)] + [picture(n) for n in range(6, 20)]
    results = remembering("Image").stream({"photo": form(given)})
    assert levels(results, "before") == [1, 1, 2, None, *range(3, 19)]


def test_state_starts_anew_with_each_file_of_several_items():
    first, second = (PIL.Image.fromarray(picture(level)) for level in (1, 2))
    first.save("pages.tif", save_all=True, append_images=[second])
    results = remembering("Image").stream({"photo": ["pages.tif", "pages.tif", Path("pages.tif").read_bytes()]})
    assert levels(results, "before") == [1, 1] * 3


def test_tracks_keep_their_ids_from_item_to_item():
    executable = load("""
        inputs: {corners: {type: path}}
        nodes:
          read: {op: io.ReadTensor, with: {path: $corners}}
          boxes: {op: table.Make, with: {columns: {left: $read.x, top: $read.y, width: $read.size, height: $read.size}}}
          tracks: {op: vision.Track, with: {boxes: $boxes}}
        outputs: {ids: $tracks.id}
    """).compile()
    places = [[0, 100], [101, 1], [2, 102]]
    given = ({"x": np.float32(x), "y": np.float32(x), "size": np.float32([20, 20])} for x in places)
    first, second, third = (each.outputs["ids"].numpy().tolist() for each in executable.stream({"corners": given}))
    assert first == second[::-1] == third and len(set(first)) == 2


def test_an_exception_in_the_iterable_reaches_the_caller_and_the_table_has_the_rows_so_far():
    def values():
        yield from np.arange(3).reshape(3, 1)
        raise OSError("the camera fell off")

    executable = load("""
        inputs: {x: {type: path}}
        nodes:
          read: {op: io.ReadTensor, with: {path: $x}}
          row: {op: table.Make, with: {columns: {value: $read}}}
          save: {op: io.WriteTable, with: {table: $row, path: rows.csv}}
    """).compile()
    with pytest.raises(OSError, match="the camera fell off"):
        list(executable.stream({"x": values()}))
    assert rows_of("out/rows.csv") == [{"item": f"x-1#{n + 1}", "value": str(n)} for n in range(3)]


def test_frames_are_counted_and_joined_as_a_videos_are():
    save = "save: {op: io.WriteVideo, with: {frame: $read, path: '{stem}.mp4'}}"
    executable = reading("Video", "start: 1, stop: 6, step: 2", save)
    results = list(executable.stream({"photo": map(picture, itertools.count())}))
    assert levels(results) == [1, 3, 5]
    assert [each.name for each in results] == ["photo-1#2", "photo-1#4", "photo-1#6"]
    with av.open("out/photo-1.mp4") as video:
        assert len(list(video.decode())) == 3


def test_a_video_is_written_from_bytes_as_from_its_file():
    executable = reading("Video", "stop: 3", "save: {op: io.WriteVideo, with: {frame: $read, path: '{stem}.mp4'}}")
    list(executable.stream({"photo": DATA / "belt.mp4"}))
    list(executable.stream({"photo": iter([(DATA / "belt.mp4").read_bytes()] * 2)}))
    written = files_in("out")
    assert written["belt.mp4"] == written["photo-1.mp4"] == written["photo-2.mp4"]


def test_paths_of_one_name_lose_no_result_and_no_source():
    executable = reading("Image", more="save: {op: io.WriteImage, with: {image: $read, path: '{name}'}}")
    for level, folder in enumerate(("a", "b")):
        Path(folder).mkdir()
        Path(folder, "x.png").write_bytes(png(level))
    with pytest.warns(UserWarning, match="earlier results are kept"):
        list(executable.stream({"photo": ["a/x.png", "b/x.png"]}))
    assert [np.asarray(PIL.Image.open(f"out/{name}")).max() for name in ("x.1.png", "x.png")] == [0, 1]
    (own,) = executable.stream({"photo": iter(["a/x.png"])}, out="a")
    early, *_ = executable.stream({"photo": ["b/x.png", *[None] * 20, "a/x.png"]}, out="a")
    assert all("one of the files being read" in each.error.message for each in (own, early))
    assert files_in("a") == {"x.png": png(0)}


@pytest.fixture
def pair():
    return load("""
        inputs: {a: {type: path}, b: {type: path}}
        nodes: {first: {op: io.ReadImage, with: {path: $a}}, second: {op: io.ReadImage, with: {path: $b}}}
        outputs: {a: $first, b: $second}
    """).compile()


def test_iterables_are_paired_and_a_single_item_is_repeated(pair):
    results = list(pair.stream({"a": map(png, [1, 2]), "b": [picture(3), picture(4)]}))
    assert (levels(results, "a"), levels(results, "b")) == ([1, 2], [3, 4])
    results = list(pair.stream({"a": png(1), "b": map(png, [3, 4])}))
    assert (levels(results, "a"), levels(results, "b")) == ([1, 1], [3, 4])
    assert [each.name for each in results] == ["b-2.png", "b-3.png"]


def test_sources_that_cannot_be_paired_are_refused(pair):
    results = pair.stream({"a": [png(1)], "b": [png(2), png(3)]})
    assert levels([next(results)], "b") == [2]
    with pytest.raises(RunError, match="iterables need equal lengths, and a ended first, after 1"):
        next(results)
    saved(1), saved(2)
    with pytest.raises(WorkflowError, match="a is an iterable, so any other source must be one too, or one item"):
        pair.stream({"a": [png(1)], "b": "*.png"})
