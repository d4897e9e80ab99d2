"""Arrays and bytes in place of a path give what the same file does."""

import io
import re
import tempfile
import threading
import wave
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import PIL.Image
import pytest
import safetensors.numpy
import tifffile

from clflow.dataflow import RunError, WorkflowError
from clflow.devices import Tensor
from clflow.ops.io import images
from tests.support import arrays, files_in, load, plans_made, rows_of

DATA = Path(__file__).parents[2] / "workflows/data"
RANDOM = np.random.default_rng(0)
RGBA = RANDOM.integers(0, 256, (6, 9, 4), np.uint8)
DEEP = RANDOM.integers(0, 65536, (5, 6, 9), np.uint16)
SOUND = RANDOM.integers(-32768, 32768, (40_000, 2), np.int16)
_OUTPUTS = {"Stack": ("stack", "pixel_size", "z_step"), "Audio": ("audio", "rate"), "Text": ("text", "line")}


def reading(kind, settings="", more=""):
    """A workflow that returns what one node reads."""
    outputs = ", ".join(f"out_{port}: $read.{port}" for port in _OUTPUTS.get(kind, "0"))
    return load(f"""
        inputs: {{photo: {{type: path}}}}
        nodes:
          read: {{op: io.Read{kind}, with: {{path: $photo, {settings}}}}}
          {more}
        outputs: {{{outputs}}}
    """).compile()


def outcomes(executable, given):
    """Each item's outputs, or its error with any file's name as FILE."""

    def nameless(message):
        return re.sub(r"(\S*/)?(sample|photo-\d+)(\.\w+)?", "FILE", message)

    try:
        results = list(executable.stream({"photo": given}))
    except WorkflowError as error:
        return [nameless(error.problems[0].message)]
    return [nameless(each.error.message) if each.error else described(each.outputs) for each in results]


def described(outputs):
    return {name: (each.dtype, each.shape, each.tolist()) for name, each in arrays(outputs).items()}


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """Where bytes are put. No test leaves anything there."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.glob("clflow-*"))


def turned_jpeg(name):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(RGBA[..., :3]).save(name, exif=exif)


def motion_jpeg(name):
    with Path(name).open("wb") as file:
        for frame in np.random.default_rng(0).integers(0, 256, (3, 48, 64, 3), np.uint8):
            PIL.Image.fromarray(frame).save(stream := io.BytesIO(), "jpeg")
            file.write(stream.getvalue())


def animation(name):
    first, *rest = map(PIL.Image.fromarray, (DEEP >> 8).astype(np.uint8))
    first.save(name, save_all=True, append_images=rest)


def imagej(name):
    tifffile.imwrite(name, DEEP, imagej=True, resolution=(2, 2), metadata={"axes": "ZYX", "unit": "um", "spacing": 3})


def wav(name):
    with wave.open(name, "wb") as file:
        file.setparams((2, 2, 8000, 0, "NONE", ""))
        file.writeframes(SOUND.tobytes())


def holding(content):
    return lambda name: Path(name).write_bytes(content)


FILES = [
    ("Image", "mode: gray", ".jpg", turned_jpeg),
    ("Image", "", ".png", lambda name: PIL.Image.fromarray(DEEP[0]).save(name)),
    ("Image", "mode: rgb, background: 0.5", ".png", lambda name: PIL.Image.fromarray(RGBA).save(name)),
    ("Image", "", ".tif", imagej),
    ("Image", "frames: all", ".gif", animation),
    ("Stack", "", ".tif", imagej),
    ("Video", "stop: 2", ".mp4", lambda name: holding((DATA / "belt.mp4").read_bytes())(name)),
    ("Video", "", ".mjpeg", motion_jpeg),
    ("Audio", "rate: 4000, seconds: 2", ".wav", wav),
    ("Text", "column: text, batch: 2", ".txt", holding(b"one, two\n\nthree\nfour")),
    ("Text", "column: text", ".csv", holding(b"\xef\xbb\xbfid;Text\r\n1;one\r\n2;two\r\n")),
    ("Text", "column: text", ".jsonl", holding(b'{"text": "one"}\n{"text": "two"}')),
    ("Tensor", "", ".npy", lambda name: np.save(name, DEEP)),
    ("Tensor", "name: b", ".npz", lambda name: np.savez(name, a=RGBA, b=DEEP)),
    ("Tensor", "name: b", ".safetensors", lambda name: safetensors.numpy.save_file({"b": DEEP}, name)),
    ("Tensor", "", ".pb", lambda name: onnx.save_tensor(onnx.numpy_helper.from_array(DEEP), name)),
]


@pytest.mark.parametrize(("kind", "settings", "ending", "make"), FILES, ids=[f"{x[0]}{x[2]}" for x in FILES])
def test_bytes_are_read_as_their_file_is_whole_or_cut(kind, settings, ending, make):
    executable, file = reading(kind, settings), Path(f"sample{ending}")
    make(str(file))
    data, expected = file.read_bytes(), outcomes(executable, file)
    assert all(isinstance(each, dict) for each in expected)
    assert outcomes(executable, data) == expected
    for length in (len(data) * 3 // 4, 0):
        file.write_bytes(data[:length])
        cut = outcomes(executable, data[:length])
        if length:
            assert cut == outcomes(executable, file)
        else:
            assert isinstance(cut[0], str)


@pytest.mark.parametrize("form", [bytearray, memoryview, io.BytesIO])
def test_bytes_may_come_in_any_form(form):
    executable, file = reading("Image"), DATA / "bracket-template.png"
    assert outcomes(executable, form(file.read_bytes())) == outcomes(executable, file)


def test_an_open_files_name_tells_its_format():
    Path("sample.csv").write_text("name\none\n")
    with Path("sample.csv").open("rb") as file:
        assert reading("Text").run({"photo": file})["out_text"].numpy().tolist() == ["one"]


def test_a_table_that_lacks_the_column_is_not_taken_for_lines():
    with pytest.raises(WorkflowError, match=r'photo-1\.csv has no column "text"'):
        reading("Text", "column: text").run({"photo": b"id,sentence\n1,one\n"})


def test_no_message_shows_the_temporary_folder():
    with pytest.raises(WorkflowError, match=r"there are no lines of text in photo-1\.txt$"):
        reading("Text").run({"photo": b"\n"})


def test_no_room_for_bytes_is_said(monkeypatch):
    executable = reading("Image")
    monkeypatch.setattr(tempfile, "tempdir", "absent")
    with pytest.raises(WorkflowError, match="bytes need room in the temporary folder"):
        executable.run({"photo": b"any"})


ARRAYS = [
    *[("Image", f"mode: {mode}", RGBA) for mode in ("keep", "gray", "rgb, background: 1")],
    ("Image", "mode: rgba", DEEP[0]),
    ("Image", "mode: gray", RGBA[::-1, ::2, :3].astype(">f4")),
    ("Image", "", DEEP[0] > 30_000),
    ("Image", "mode: index", DEEP[0] > 30_000),
    ("Image", "mode: index", RGBA),
    ("Stack", "pixel_size: 0.5", DEEP),
    ("Stack", "pixel_size: 0.5, z_step: 2", RGBA),
]


@pytest.mark.parametrize(("kind", "settings", "array"), ARRAYS)
def test_pixels_get_the_settings_that_their_file_would(kind, settings, array):
    colour = array.ndim == 3 and array.shape[2] <= 4
    alpha = ["unassalpha"] if array.shape[-1] == 4 else None
    tifffile.imwrite("sample.tif", array, photometric="rgb" if colour else "minisblack", extrasamples=alpha)
    executable = reading(kind, settings)
    from_file = outcomes(executable, "sample.tif")
    expected = [x.rpartition("picture: ")[2] if isinstance(x, str) else x for x in from_file]
    assert outcomes(executable, array) == outcomes(executable, Tensor(array)) == expected


@pytest.mark.parametrize("settings", ["seconds: 2, leeway: 0.5", "mono: false"])
def test_samples_get_the_settings_that_their_file_would(settings):
    wav("sample.wav")
    executable = reading("Audio", f"rate: 8000, {settings}")
    assert outcomes(executable, SOUND) == outcomes(executable, SOUND / 32768) == outcomes(executable, "sample.wav")


def test_texts_frames_and_tensors_get_their_nodes_settings():
    texts = outcomes(reading("Text", "batch: 2, order: length"), np.array(["three", "", "to"]))
    assert [(each["out_text"][2], each["out_line"][2]) for each in texts] == [(["", "to"], [1, 2]), (["three"], [0])]
    frames = (DEEP >> 8).astype(np.uint8)[..., None]
    read = outcomes(reading("Video", "start: 1, step: 2"), frames)
    assert [each["out_0"][2] for each in read] == frames[1::2].repeat(3, 3).tolist()
    np.testing.assert_array_equal(reading("Tensor", "name: b").run({"photo": {"a": RGBA, "b": DEEP}})["out_0"], DEEP)


def test_tensors_that_are_given_share_a_plan():
    executable = reading("Tensor")
    for count in (5, 6, 7):
        np.save(stream := io.BytesIO(), np.arange(count))
        for given in (stream.getvalue(), np.arange(count)):
            assert executable.run({"photo": given})["out_0"].numpy().tolist() == list(range(count))
    assert plans_made(executable) <= 1


@pytest.mark.parametrize(
    ("kind", "given", "message"),
    [
        ("Image", RGBA.transpose(2, 0, 1), r"height × width × 1 to 4 channels, not uint8 \[4, 6, 9\]"),
        ("Image", RGBA.ravel(), "give a file's content as bytes"),
        ("Image", RGBA[:0], "the array is empty"),
        ("Image", np.array([["a"]]), "integers, floats or booleans"),
        ("Image", np.ones((2, 2), complex), "not complex128"),
        ("Image", {"a": RGBA}, "one array, not several"),
        ("Image", PIL.Image.fromarray(RGBA), "a path, an array or a file's bytes, not Image"),
        ("Image", io.StringIO("text"), "binary mode"),
        ("Image", [RGBA], "use stream"),
        ("Stack", DEEP[None, None], "expected a stack"),
        ("Video", DEEP[0], "expected a frame of uint8"),
        ("Audio", SOUND, "does not say its rate"),
        ("Audio", SOUND.T, r"samples × channels, .* not int16 \[2, 40000\]"),
        ("Text", DEEP, "expected text"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_what_a_node_cannot_read_is_refused(kind, given, message):
    with pytest.raises(WorkflowError, match=message):
        reading(kind).run({"photo": given})


def test_an_input_that_another_node_needs_as_a_file_is_refused():
    executable = reading("Text", more="words: {op: table.Lookup, with: {indices: $read.line, path: $photo}}")
    with pytest.raises(WorkflowError, match="photo: this must be one path, since words uses it too"):
        executable.run({"photo": b"one"})


def test_a_path_that_no_read_node_reads_takes_no_array():
    with pytest.raises(WorkflowError, match="only an input that a read node reads takes an array"):
        load("inputs: {model: {type: path}, x: {type: tensor}}\noutputs: {y: $x}").compile().run(
            {"model": RGBA, "x": 1}
        )


def test_the_callers_array_is_its_own_once_stream_returns():
    array = RGBA.copy()
    results = reading("Image").stream({"photo": array})
    array[:] = 0
    np.testing.assert_array_equal(next(results).outputs["out_0"], RGBA)


def test_results_are_named_by_the_input_and_none_is_written_without_out():
    executable = reading("Image", more="save: {op: io.WriteImage, with: {image: $read, path: '{name}'}}")
    turned_jpeg("sample.jpg")
    executable.run({"photo": RGBA}, out=None)
    assert not Path("out").exists()
    for given in (RGBA, Path("sample.jpg").read_bytes(), np.ones((2, 2), np.float32)):
        executable.run({"photo": given})
    assert list(files_in("out")) == ["photo-2.png", "photo-3.jpg", "photo-4.tif"]
    np.testing.assert_array_equal(PIL.Image.open("out/photo-2.png"), RGBA)


def test_threads_that_write_one_path_lose_no_result():
    executable = load("""
        inputs: {x: {type: path}}
        nodes:
          read: {op: io.ReadTensor, with: {path: $x}}
          row: {op: table.Make, with: {columns: {value: $read}}}
          save: {op: io.WriteTable, with: {table: $row, path: rows.csv}}
    """).compile()

    def work(value):
        if value % 2:
            return executable.run({"x": np.array([value])})
        return list(executable.stream({"x": [np.array([value])]}))

    with pytest.warns(UserWarning, match="earlier results are kept"), ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(64)))
    rows = [row for file in Path("out").iterdir() for row in rows_of(file)]
    assert sorted(int(row["value"]) for row in rows) == list(range(64))
    assert len({row["item"] for row in rows}) == 64


def test_threads_decode_at_the_same_time_while_the_engine_is_taken(monkeypatch):
    executable, decode = reading("Image"), images._STILLS["JPEG"]
    all_decoding = threading.Barrier(4, timeout=60)

    def meeting(data, stored):
        all_decoding.wait()
        return decode(data, stored)

    turned_jpeg("sample.jpg")
    monkeypatch.setitem(images._STILLS, "JPEG", meeting)
    with ThreadPoolExecutor(3) as pool:
        with executable._engine._lock:
            runs = [pool.submit(executable.run, {"photo": Path("sample.jpg").read_bytes()}) for _ in range(3)]
            all_decoding.wait()
        assert [each.result()["out_0"].shape for each in runs] == [(9, 6, 3)] * 3


def test_a_damaged_picture_fails_the_run_by_its_name():
    with pytest.raises(RunError, match=r"read: cannot read photo-1 as a picture: it is in no known format"):
        reading("Image").run({"photo": b"<html>"})
