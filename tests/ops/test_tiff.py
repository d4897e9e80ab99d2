"""TIFF files of every kind give tifffile's values, or a failure."""

from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageCms
import PIL.ImageOps
import pytest
import pyvips
import tifffile

from clflow.ops.declare.ports import Metadata, Occasion
from clflow.ops.io.images import encode
from tests.ops.picture_files import (
    assert_same,
    failures,
    items,
    noise,
    outcomes,
    picture,
    pictures,
)
from tests.support import load

RGB, GRAY, STACK = noise(40, 50, 3), noise(40, 50), noise(6, 20, 30, dtype="uint16")
DTYPES = [
    f"{kind}{bits}" for kind in ("uint", "int", "float") for bits in (8, 16, 32, 64) if (kind, bits) != ("float", 8)
]


def patch_tag(code, value, page=0):
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        file.pages[page].tags[code].overwrite(value)


@pytest.mark.parametrize("layout", [{"rowsperstrip": 16}, {"tile": (16, 16), "bigtiff": True, "byteorder": ">"}])
@pytest.mark.parametrize(
    "codec", [None, "lzw", "zlib", "packbits", "lzma", "zstd", "jpeg", "jpeg2000", "jpegxl", "lerc", "webp", "png"]
)
def test_every_codec(codec, layout):
    tifffile.imwrite("a.tif", RGB, compression=codec, **layout)
    assert_same(picture("a.tif"), tifffile.imread("a.tif"))


@pytest.mark.parametrize("layout", [{}, {"tile": (16, 16)}, {"compression": "zlib", "predictor": True}])
@pytest.mark.parametrize("samples", [2, 3, 7])
@pytest.mark.parametrize("planar", ["contig", "separate"])
def test_samples_become_channels(planar, samples, layout):
    values = noise(40, 50, samples, dtype="uint16")
    stored = np.moveaxis(values, 2, 0) if planar == "separate" else values
    tifffile.imwrite("a.tif", stored, photometric="minisblack", planarconfig=planar, **layout)
    assert_same(picture("a.tif"), values)


def test_a_workflow_picks_channels_among_many():
    values = noise(8, 8, 7)
    tifffile.imwrite("a.tif", values, photometric="minisblack", planarconfig="contig")
    load("""
        nodes:
          read: {op: io.ReadImage, with: {path: a.tif}}
          some: {op: Gather, with: {data: $read, indices: [6, 4, 1], axis: 2}}
          save: {op: io.WriteImage, with: {image: $some, path: b.tif}}
    """).compile().run()
    assert_same(tifffile.imread("out/b.tif"), values[..., [6, 4, 1]])


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_is_written_and_read_back(dtype, channels):
    values = noise(5, 3, channels, dtype=dtype)
    Path("a.tif").write_bytes(encode(values, Occasion("", ".tif")))
    assert_same(np.atleast_3d(tifffile.imread("a.tif")), values)
    assert_same(picture("a.tif"), values)


@pytest.mark.parametrize("dtype", ["float16", "float64", "int64", "uint64"])
def test_a_workflow_copies_wide_and_narrow_dtypes(dtype):
    values = noise(5, 6, dtype=dtype)
    tifffile.imwrite("a.tif", values, byteorder=">")
    load("""
        nodes:
          read: {op: io.ReadImage, with: {path: a.tif}}
          save: {op: io.WriteImage, with: {image: $read, path: b.tif}}
    """).compile().run()
    assert_same(tifffile.imread("out/b.tif"), values)


def test_complex_samples_become_two_channels():
    parts = noise(4, 5, 2, dtype="float32")
    tifffile.imwrite("a.tif", parts[..., 0] + 1j * parts[..., 1])
    assert_same(picture("a.tif"), parts)


@pytest.mark.parametrize("bits", [2, 4, 12])
def test_packed_samples_keep_their_values(bits):
    values = noise(6, 9, 1, dtype="uint8" if bits < 8 else "uint16", most=2**bits - 1)
    tifffile.imwrite("a.tif", values[..., 0], bitspersample=bits)
    assert_same(picture("a.tif"), values)


@pytest.mark.parametrize("codec", ["raw", "group3", "group4", "tiff_ccitt"])
def test_one_bit_becomes_black_and_white(codec):
    PIL.Image.fromarray(GRAY > 99).save("a.tif", compression=codec)
    assert_same(picture("a.tif")[..., 0], (GRAY > 99) * np.uint8(255))
    assert_same(picture("a.tif", mode="index")[..., 0], (GRAY > 99).astype(np.uint8))


COLOURS = noise(3, 256, dtype="uint16")


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (GRAY > 99, {"photometric": "miniswhite"}),
        (GRAY, {"photometric": "miniswhite"}),
        (STACK[0], {"photometric": "miniswhite"}),
        (RGB[..., :2], {"photometric": "miniswhite", "extrasamples": ["unassalpha"]}),
        (GRAY, {"colormap": COLOURS}),
        (GRAY, {"colormap": COLOURS >> 8}),
        (GRAY, {"colormap": COLOURS[[0, 0, 0]]}),
        (STACK[0], {"colormap": noise(3, 65536, dtype="uint16")}),
        (np.dstack([RGB // 2, np.full_like(GRAY, 128)]), {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        (noise(8, 8, 4), {"photometric": "separated"}),
        (noise(8, 8, 4, dtype="uint16"), {"photometric": "separated"}),
        (noise(8, 8, 5), {"photometric": "separated", "extrasamples": ["unassalpha"], "planarconfig": "contig"}),
        (noise(8, 8, 3, dtype="uint16"), {"photometric": "cielab"}),
    ],
)
def test_values_become_the_colours_that_libvips_shows(values, options):
    tifffile.imwrite("a.tif", values, **options)
    shown = pyvips.Image.new_from_file("a.tif", revalidate=True)
    if shown.interpretation in ("cmyk", "labs"):
        shown = shown.colourspace("srgb")
    assert_same(picture("a.tif"), np.atleast_3d(shown.numpy()))


@pytest.mark.parametrize(("photometric", "zero"), [("cielab", 0), ("icclab", 128)])
def test_lab_of_8_bits_becomes_srgb(photometric, zero):
    lab = np.array([[[120, 20, -30], [255, 0, 0], [60, -10, 15]]])
    tifffile.imwrite("a.tif", (lab + np.array([0, zero, zero])).astype(np.uint8), photometric=photometric)
    expected = cv2.cvtColor(np.float32(lab * [100 / 255, 1, 1]), cv2.COLOR_Lab2RGB) * 255
    assert np.abs(picture("a.tif") - expected).max() <= 1


def test_subsampled_colour_without_jpeg():
    blocks = np.tile(np.uint8([100, 100, 100, 100, 128, 128]), (4, 4))  # four of brightness and one of each colour
    tifffile.imwrite("a.tif", np.resize(blocks, (8, 8, 3)), photometric="ycbcr", subsampling=(1, 1), metadata=None)
    patch_tag("YCbCrSubSampling", (2, 2))
    assert_same(picture("a.tif", mode="rgb"), np.full((8, 8, 3), 100, np.uint8))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_page_is_turned_by_its_own_tag(orientation):
    with tifffile.TiffWriter("a.tif") as file:
        file.write(RGB, metadata=None)
        file.write(RGB, metadata=None, extratags=[(274, "H", 1, orientation)])
    upright = PIL.Image.fromarray(RGB)
    upright.getexif()[274] = orientation
    first, second = pictures("a.tif")
    assert_same(first, RGB)
    assert_same(second, np.asarray(PIL.ImageOps.exif_transpose(upright)))


def test_a_profile_is_carried_in_and_out():
    profile = PIL.ImageCms.ImageCmsProfile(PIL.ImageCms.createProfile("sRGB")).tobytes()
    Path("a.tif").write_bytes(encode(RGB, Occasion("", ".tif", Metadata(profile))))
    assert PIL.Image.open("a.tif").info["icc_profile"] == profile
    assert items("a.tif")[0].read().metadata.profile == profile


def test_what_tifffile_logs_is_not_printed(capfd, monkeypatch, caplog):
    tifffile.imwrite("a.tif", GRAY, extratags=[(42113, "s", 0, "no number")])
    assert_same(picture("a.tif")[..., 0], GRAY)
    assert "GDAL_NODATA" in caplog.text
    monkeypatch.setattr("logging.root.handlers", [])
    picture("a.tif")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("codec", [None, "zlib"])
@pytest.mark.parametrize("tag", ["StripOffsets", "StripByteCounts"])
@pytest.mark.parametrize("change", [lambda x: x[:-1], lambda x: (x[0], 0, *x[2:])], ids=["dropped", "zero"])
def test_a_missing_strip_is_never_zeros(codec, tag, change):
    tifffile.imwrite("a.tif", GRAY, rowsperstrip=8, compression=codec)
    with tifffile.TiffFile("a.tif") as file:
        patched = change(file.pages[0].tags[tag].value)
    patch_tag(tag, patched)
    (found,) = outcomes("a.tif")
    assert "damaged" in found if isinstance(found, str) else np.array_equal(found[..., 0], GRAY)


def test_tiles_that_a_map_leaves_out_come_with_a_note():
    tifffile.imwrite("a.tif", iter([GRAY[:16, :16], None]), shape=(16, 32), dtype="uint8", tile=(16, 16))
    with pytest.warns(UserWarning, match="a.tif leaves out some of its tiles, which are read as 0"):
        assert_same(picture("a.tif")[..., 0], tifffile.imread("a.tif"))


@pytest.mark.parametrize(
    ("tag", "value", "message"),
    [
        ("Compression", 32809, "compression THUNDERSCAN is not supported"),
        ("Compression", 12345, "compression 12345 is not supported"),
        ("BitsPerSample", 128, "samples of 128 bits"),
        ("ImageWidth", 2**31, "2147483648 × 40 is over the limit of 500,000,000 pixels"),
    ],
)
def test_what_cannot_be_read_is_named(tag, value, message):
    tifffile.imwrite("a.tif", GRAY, metadata=None)
    patch_tag(tag, value)
    (failure,) = failures("a.tif")
    assert message in failure and "damaged" not in failure


def test_camera_raw_is_not_taken_for_its_preview():
    tifffile.imwrite("a.tif", RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0))])
    tifffile.imwrite("a.nef", RGB)
    assert all("camera raw files are not supported" in failures(name)[0] for name in ("a.tif", "a.nef"))
