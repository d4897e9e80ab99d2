"""Pictures and tensor files, in and out."""

import random
import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageCms
import pytest
import tifffile

from clflow.dataflow import RunError, WorkflowError
from tests.support import PHOTOS, load

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (6, 9, 3), np.uint8)


def copier(mode="keep"):
    return load(f"""
        inputs: {{source: {{type: path}}, target: {{type: path, default: "{{stem}}.tif"}}}}
        nodes:
          read: {{op: io.ReadImage, with: {{path: $source, mode: {mode}}}}}
          save: {{op: io.WriteImage, with: {{image: $read, path: $target}}}}
        outputs: {{image: $read}}
    """).compile()


def read(path, mode="keep"):
    return copier(mode).run({"source": path})["image"].numpy()


@pytest.mark.parametrize(
    ("suffix", "dtype", "channels"),
    [
        *((".png", dtype, channels) for dtype in ("uint8", "uint16") for channels in (1, 3, 4)),
        *((".tif", dtype, channels) for dtype in ("uint16", "float32") for channels in (1, 3)),
        (".bmp", "uint8", 3),
        (".webp", "uint8", 3),
    ],
)
def test_every_bit_is_kept_in_and_out(suffix, dtype, channels):
    stored = (RANDOM.random((6, 9, channels)) * (255 if dtype == "uint8" else 65535)).astype(dtype)
    cv2.imwrite(f"in{suffix}", stored)
    outputs = copier().run({"source": f"in{suffix}", "target": "{name}"})
    np.testing.assert_array_equal(
        outputs["image"].numpy(), stored[..., [2, 1, 0, 3][:channels] if channels > 1 else [0]], strict=True
    )
    np.testing.assert_array_equal(
        np.atleast_3d(cv2.imread(f"out/in{suffix}", cv2.IMREAD_UNCHANGED)), stored, strict=True
    )


def test_mode_changes_channels_but_not_depth():
    deep = RGB * np.uint16(257)
    cv2.imwrite("a.png", deep[..., ::-1])
    assert np.abs(read("a.png", "gray")[..., 0].astype(int) - cv2.cvtColor(deep, cv2.COLOR_RGB2GRAY)).max() <= 1
    np.testing.assert_array_equal(
        read("a.png", "rgba"), np.dstack([deep, np.full((6, 9), 65535, np.uint16)]), strict=True
    )


@pytest.mark.parametrize("kind", ["P", "LA", "1"])
def test_other_kinds_of_picture_are_expanded(kind):
    picture = PIL.Image.fromarray(RGB).convert(kind)
    picture.save("a.png", **({"transparency": 0} if kind == "P" else {}))
    np.testing.assert_array_equal(read("a.png", "rgba"), np.asarray(PIL.Image.open("a.png").convert("RGBA")))


def test_cmyk_becomes_rgb_and_black_is_never_alpha():
    PIL.Image.new("CMYK", (8, 8), (0, 255, 255, 0)).save("a.jpg")
    red, green, blue = read("a.jpg")[4, 4]
    assert red > 200 and green < 70 and blue < 70


def test_exif_rotation_is_applied():
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(RGB).save("a.jpg", exif=exif, subsampling=0)
    np.testing.assert_array_equal(read("a.jpg"), np.rot90(np.asarray(PIL.Image.open("a.jpg")), -1))


def test_damaged_exif_is_passed_over():
    PIL.Image.fromarray(RGB).save("clean.jpg")
    PIL.Image.fromarray(RGB).save("a.jpg", exif=b"Exif\0\0MM\0*\xff\xff\xff\xf0 not what it should be")
    np.testing.assert_array_equal(read("a.jpg"), read("clean.jpg"))


def test_a_phones_jpeg_gives_its_primary_picture():
    PIL.Image.fromarray(RGB).save("clean.jpg")
    PIL.Image.fromarray(RGB).save("a.jpg", "MPO", save_all=True, append_images=[PIL.Image.new("RGB", (4, 4))])
    np.testing.assert_array_equal(read("a.jpg"), read("clean.jpg"))


@pytest.mark.parametrize("suffix", ["bmp", "png"])
def test_a_small_file_that_claims_a_huge_picture_is_refused(suffix):
    data = bytearray(cv2.imencode(f".{suffix}", RGB)[1])
    if suffix == "bmp":
        data[18:26] = struct.pack("<ii", 30_000, 30_000)
    else:
        data[16:24] = struct.pack(">ii", 30_000, 30_000)
        data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    Path(f"a.{suffix}").write_bytes(data)
    with pytest.raises(RunError, match="30000 × 30000 is over the limit of 500,000,000 pixels"):
        read(f"a.{suffix}")


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp", ".bmp", ".npy", ".npz", ".safetensors", ".pb"])
def test_a_damaged_file_is_read_or_named(suffix):
    tensor = suffix in (".npy", ".npz", ".safetensors", ".pb")
    load(WRITE % (("WriteTensor", "tensor") if tensor else ("WriteImage", "image"))).compile().run(
        {"x": RGB, "target": f"a{suffix}"}
    )
    whole, dice = Path(f"out/a{suffix}").read_bytes(), random.Random(suffix)
    reader = load(f"nodes: {{read: {{op: io.Read{'Tensor' if tensor else 'Image'}, with: {{path: a{suffix}}}}}}}")
    refused = 0
    for _ in range(150):
        data = bytearray(whole[: dice.choice([None, None, dice.randrange(1, len(whole))])])
        for _ in range(2):
            data[dice.randrange(min(len(data), 130))] = dice.choice([0, 1, 57, 127, 255])
        Path(f"a{suffix}").write_bytes(data)
        try:
            reader.compile().run()
        except (RunError, WorkflowError) as error:
            refused += 1
            assert f"a{suffix}" in str(error) or "over the limit" in str(error)
    assert refused > 20


def test_a_colour_profile_is_carried():
    profile = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()
    PIL.Image.fromarray(RGB).save("a.png", icc_profile=profile)
    copier().run({"source": "a.png", "target": "b.png"})
    assert PIL.Image.open("out/b.png").info["icc_profile"] == profile


def test_each_tiff_page_is_an_item():
    tifffile.imwrite("scan.tif", np.stack([RGB, RGB // 2]), photometric="rgb")
    results = list(copier().stream({"source": "scan.tif"}))
    assert [result.name for result in results] == ["scan.tif#1", "scan.tif#2"]
    np.testing.assert_array_equal(tifffile.imread("out/scan#2.tif"), RGB // 2)


@pytest.mark.parametrize("name", ["rocket.jpg", "coffee.png"])
@pytest.mark.parametrize("fraction", [0, 0.5])
def test_a_truncated_picture_fails_by_name(name, fraction):
    whole = (PHOTOS / name).read_bytes()
    Path(name).write_bytes(whole[: int(len(whole) * fraction)])
    with pytest.raises(RunError, match=f"{name} .*(cut short|empty)"):
        read(name)
    assert not Path("out").exists()


def test_files_that_fail_side_by_side_each_get_their_own_reason():
    Path("in").mkdir()
    for number in range(60):
        Path(f"in/{number}.png").write_bytes((PHOTOS / "coffee.png").read_bytes()[:9000] if number % 2 else b"junk")
    results = load("nodes: {read: {op: io.ReadImage, with: {path: in}}}\noutputs: {y: $read}").compile().stream()
    reasons = [each.error.message.partition("it is ")[2][:9] for each in results]
    assert reasons == ["in no kno", "cut short"] * 30


def test_too_many_pixels_are_refused(monkeypatch):
    monkeypatch.setattr("clflow.ops.io.pictures.MOST_PIXELS", 1000)
    with pytest.raises(RunError, match="600 × 400 is over the limit of 1,000 pixels"):
        read(PHOTOS / "coffee.png")


WRITE = """
    inputs: {x: {type: tensor}, target: {type: path}}
    nodes: {save: {op: io.%s, with: {%s: $x, path: $target}}}
"""


def test_a_mask_is_written_as_0_and_255():
    load(WRITE % ("WriteImage", "image")).compile().run({"x": RGB[..., 0] > 99, "target": "m.png"})
    np.testing.assert_array_equal(cv2.imread("out/m.png", cv2.IMREAD_UNCHANGED), (RGB[..., 0] > 99) * 255)


@pytest.mark.parametrize(
    ("image", "target", "message"),
    [
        (RGB.astype(np.float32), "a.png", "FromTensor"),
        (np.zeros((2, 2, 4), np.uint8), "a.jpg", "alpha"),
        (RGB, "a.pgn", 'did you mean ".png"'),
    ],
)
def test_what_a_format_cannot_hold_is_refused_before_running(image, target, message):
    with pytest.raises(WorkflowError, match=message):
        load(WRITE % ("WriteImage", "image")).compile().run({"x": image, "target": target})


READ_TENSOR = """
    inputs: {source: {type: path}}
    nodes: {read: {op: io.ReadTensor, with: {path: $source%s}}}
    outputs: {x: $read%s}
"""


@pytest.mark.parametrize("name", ["a.npy", "a.NPY", "a.npz", "a.safetensors", "a.pb"])
def test_tensor_files_round_trip(name):
    load(WRITE % ("WriteTensor", "tensor")).compile().run({"x": RGB, "target": name})
    named = ", name: tensor" if name.endswith(("npz", "safetensors")) else ""
    result = load(READ_TENSOR % (named, "")).compile().run({"source": f"out/{name}"})
    np.testing.assert_array_equal(result["x"].numpy(), RGB, strict=True)


def test_a_bundle_gives_its_tensors_by_name_and_prefix():
    np.savez("w.npz", **{"layer.0.weight": np.float32([2, 3]), "layer.0.bias": np.float32([1, 1]), "other": RGB})
    workflow = load("""
        inputs: {x: {type: tensor}}
        nodes:
          weights: {op: io.ReadTensor, with: {path: w.npz}}
          block: {op: flow.Subflow, with: {body: affine}, args: {x: $x, w: $weights.layer.0}}
        outputs: {y: $block}
        subflows:
          affine:
            inputs: {x: {type: tensor}, w: {type: bundle}}
            nodes: {scaled: {op: Mul, with: {A: $x, B: $w.weight}}, moved: {op: Add, with: {A: $scaled, B: $w.bias}}}
            outputs: {y: $moved}
    """)
    assert workflow.compile().run({"x": np.float32([10, 10])})["y"].numpy().tolist() == [21, 31]


def test_a_tensor_file_is_read_again_once_it_changes():
    executable = load(READ_TENSOR % ("", "")).compile()
    for values in ([1, 2], [3, 4]):
        np.save("a.npy", values)
        assert executable.run({"source": "a.npy"})["x"].numpy().tolist() == values


def test_a_pickle_is_named_and_not_loaded():
    np.save("a.npy", np.array([{}]), allow_pickle=True)
    with pytest.raises(WorkflowError, match="pickled"):
        load(READ_TENSOR % ("", "")).compile().run({"source": "a.npy"})
