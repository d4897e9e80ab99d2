"""Kinds of picture, palettes, resolutions and files that are cut short."""

import io
import os
import struct
import sys
import zlib
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pillow_heif
import pytest
import pyvips
import tifffile

from clflow.ops.declare.ports import Metadata, Occasion, Resolution
from clflow.ops.io.images import encode, read_image
from tests.ops.picture_files import (
    assert_cuts_give_pixels_or_failures,
    assert_same,
    failures,
    items,
    noise,
    picture,
    png,
    shown,
)
from tests.support import load

RGB = noise(24, 32, 3)
IMAGE = PIL.Image.fromarray(RGB)
KINDS = ["PNG", "JPEG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000", "PPM"]
SVG = '<?xml version="1.0"?>\n<!-- red -->\n<svg xmlns="http://www.w3.org/2000/svg" width="3" height="2">%s</svg>'

pillow_heif.register_heif_opener()


@pytest.mark.parametrize("kind", KINDS)
def test_a_picture_is_known_by_its_content_under_any_name(kind):
    name = os.fsdecode(b"caf\xe9 [1].dat") if sys.platform == "linux" else "café [1].dat"
    PIL.Image.fromarray(RGB).save("a", kind, subsampling=0 if kind == "JPEG" else "4:4:4")
    expected = shown("a")[0]
    Path("a").rename(name)
    step = int(kind == "AVIF")  # libheif and libavif round differently
    np.testing.assert_allclose(picture(name).astype(int), expected, rtol=0, atol=step)
    assert [item.name for item in items(".")] == [name]


def test_a_folder_skips_what_is_no_picture_and_fails_what_should_be_one():
    IMAGE.save("a.jfif", "JPEG")
    Path("b").write_text(SVG % '<rect width="3" height="2" fill="red"/>')
    Path("c.png").write_text("junk")
    others = {
        "cars.txt": b"BMW and other makes of car",
        "notes.txt": b"P1 and P2 are the points",
        "page.html": b"<html><svg></svg></html>",
        "Thumbs.db": b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1",
        "film.mp4": b"\0\0\0\x18ftypisom\0\0\0\0isommp41",
        "film.mjpeg": Path("a.jfif").read_bytes() * 2,
        "layers.psd": b"8BPS\0\1",
        "empty": b"",
    }
    for name, data in others.items():
        Path(name).write_bytes(data)
    source = read_image(Path.cwd())
    assert [item.name for item in source.items] == ["a.jfif", "b", "c.png"] and source.skipped == len(others)
    assert_same(source.items[1].read().value, np.full((2, 3, 4), [255, 0, 0, 255], np.uint8))
    assert failures(".") == ["cannot read c.png as a picture: it is in no known format"]


@pytest.mark.parametrize(
    ("data", "name"),
    [
        (b"8BPS\0\1", "Photoshop"),
        (b"%PDF-1.7", "PDF"),
        (b"\x76\x2f\x31\x01", "OpenEXR"),
        (bytes(128) + b"DICM", "DICOM"),
        (imagecodecs.jpegxl_encode(RGB), "JPEG XL"),
        (b"II*\0\x10\0\0\0CR\x02\0", "camera raw"),
        (b"\0\0\0\x18ftypcrx ", "camera raw"),
        (b"\0\0\0\x18ftypisom", "io.ReadVideo"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_a_kind_that_is_not_read_is_named(data, name):
    Path("a.png").write_bytes(data)
    (failure,) = failures("a.png")
    assert name in failure and "damaged" not in failure


def test_the_format_of_libvips_is_read():
    pyvips.Image.new_from_array(RGB).write_to_file("a.v")
    assert_same(picture("a.v"), RGB)


def test_heic_names_its_extra(monkeypatch):
    IMAGE.save("a.heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert 'install clflow with its "heic" extra' in failures(".")[0]


def test_heic_is_upright_and_keeps_its_depth():
    ramp = np.linspace(0, 65535, 32 * 64 * 3).astype(np.uint16).reshape(32, 64, 3) & 0xFFC0
    exif = PIL.Image.Exif()
    exif[274] = 6
    heif = pillow_heif.from_bytes("RGB;16", (64, 32), ramp.tobytes())
    heif.save("a.heic", quality=-1, chroma=444, matrix_coefficients=0, exif=exif.tobytes())
    assert_same(picture("a.heic"), np.rot90(ramp, -1))


@pytest.mark.parametrize("ending", [".jp2", ".ppm"])
def test_16_bits_of_colour_are_kept(ending):
    deep = noise(40, 40, 3, dtype="uint16")
    cv2.imwrite(f"a{ending}", deep[..., ::-1])
    assert_same(picture(f"a{ending}"), cv2.imread(f"a{ending}", cv2.IMREAD_UNCHANGED)[..., ::-1])


@pytest.mark.parametrize("options", [{}, {"subsampling": 1}, {"progressive": True}, {"keep_rgb": True}])
@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_a_jpeg_gives_pillows_pixels_whatever_follows_it(mode, options):
    IMAGE.convert(mode).save("a.jpg", **options)
    Path("a.jpg").write_bytes(Path("a.jpg").read_bytes() + b"a phone's video")
    assert_same(picture("a.jpg"), np.atleast_3d(PIL.Image.open("a.jpg")))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, {}) for kind in KINDS),
        ("JPEG", {"progressive": True}),
        ("JPEG", {"restart_marker_blocks": 1}),
        ("WEBP", {"lossless": True}),
    ],
)
def test_a_picture_that_is_cut_short_gives_its_pixels_or_fails(kind, options):
    PIL.Image.fromarray(RGB).save("a.dat", kind, **options)
    assert_cuts_give_pixels_or_failures("a.dat")


@pytest.mark.parametrize("palette", [noise(256, 3), np.arange(256, dtype=np.uint8).repeat(3).reshape(256, 3)])
@pytest.mark.parametrize("bits", [1, 2, 4, 8])
@pytest.mark.parametrize("kind", ["PNG", "GIF", "BMP", "TIFF"])
def test_index_gives_what_a_palette_picture_stores(kind, bits, palette):
    indices = noise(7, 9, most=2**bits - 1)
    if kind == "TIFF":
        tifffile.imwrite("a", indices, bitspersample=bits, colormap=palette.T * np.uint16(257))
    elif kind == "BMP":
        write_bitmap("a", indices, 4 if bits == 2 else bits, palette[: 2**bits])
    else:
        image = PIL.Image.fromarray(indices)
        image.putpalette(palette[: 2**bits].tobytes())
        image.save("a", kind, bits=bits, optimize=False)
    assert_same(picture("a", mode="index")[..., 0], indices)
    assert_same(picture("a", mode="rgb"), palette[indices])


@pytest.mark.parametrize("bits", [1, 4, 8])
def test_a_bitmap_of_black_and_white_at_any_depth(bits):
    indices = noise(7, 9, most=1)
    write_bitmap("a", indices, bits, np.uint8([[0, 0, 0], [255, 255, 255]]))
    assert_same(picture("a")[..., 0], indices * np.uint8(255))


def write_bitmap(name, indices, bits, palette):
    """Pillow writes palettes only with 8 bits."""
    rows = np.packbits(np.unpackbits(indices[::-1, :, None], axis=2)[..., -bits:].reshape(len(indices), -1), axis=1)
    rows = np.pad(rows, [(0, 0), (0, -rows.shape[1] % 4)]).tobytes()
    colours = np.pad(palette[:, ::-1], [(0, 0), (0, 1)]).tobytes()
    header = struct.pack("<IiiHH16xI4x", 40, indices.shape[1], indices.shape[0], 1, bits, len(palette))
    start = 54 + len(colours)
    Path(name).write_bytes(b"BM" + struct.pack("<I4xI", start + len(rows), start) + header + colours + rows)


@pytest.mark.parametrize("kind", ["PNG", "GIF"])
def test_a_transparent_index_is_kept(kind):
    image = IMAGE.quantize(16)
    image.save("a", kind, transparency=3, optimize=False)
    assert_same(picture("a", mode="index"), np.atleast_3d(image))


def test_index_gives_what_a_gray_picture_stores_and_refuses_colour():
    head = b"IHDR" + struct.pack(">IIBBBBB", 4, 1, 2, 0, 0, 0, 0)
    Path("a.png").write_bytes(png(head, b"IDAT" + zlib.compress(bytes([0, 0b00_01_10_11]))))
    assert picture("a.png", mode="index").ravel().tolist() == [0, 1, 2, 3]
    assert picture("a.png").ravel().tolist() == [0, 85, 170, 255]
    IMAGE.save("b.png")
    assert failures("b.png", mode="index") == [
        "cannot read b.png as a picture: it stores colours, and mode: index is for palette and gray pictures"
    ]


@pytest.mark.filterwarnings("error")
def test_gray_of_wide_integers_is_exact_and_of_nan_is_nan():
    for dtype in (np.int64, np.uint64):
        levels = np.array([[np.iinfo(dtype).min, 2**53 + 1, np.iinfo(dtype).max]], dtype)[..., None]
        tifffile.imwrite("a.tif", levels.repeat(3, 2), photometric="rgb")
        assert_same(picture("a.tif", mode="gray"), levels)
    tifffile.imwrite("a.tif", np.float32([[[np.nan, 0, 0], [np.inf, -np.inf, 0], [0, 2, 0]]]), photometric="rgb")
    assert_same(picture("a.tif", mode="gray").ravel(), np.float32([np.nan, np.nan, 1.174]))


def stated_dpi(data):
    """Pillow makes one up for a TIFF or JPEG that has none, so the fields themselves are read."""
    image = PIL.Image.open(io.BytesIO(data))
    tags = image.getexif()
    if 282 in tags and tags.get(296) != 1:
        return round(float(tags[282])), round(float(tags[283]))
    if image.format != "TIFF" and any(image.info.get("dpi", ())):
        return tuple(round(each) for each in image.info["dpi"])
    return None


@pytest.mark.parametrize("target", [".png", ".jpg", ".tif", ".webp", ".bmp"])
@pytest.mark.parametrize("source", [".png", ".jpg", ".tif", ".webp", ".bmp"])
@pytest.mark.parametrize("dpi", [(300, 150), None])
def test_resolution_is_carried_and_never_made_up(dpi, source, target):
    exif = PIL.Image.Exif()
    exif[271] = "a maker"
    if dpi and source == ".webp":
        exif.update({282: dpi[0], 283: dpi[1], 296: 2})
    options = {"dpi": dpi or (0, 0)} if dpi or source == ".bmp" else {}
    PIL.Image.fromarray(RGB).save(f"a{source}", exif=exif, **options)
    loaded = items(f"a{source}")[0].read()
    assert stated_dpi(encode(loaded.value, Occasion("", target, loaded.metadata))) == dpi


def test_resolution_turns_with_the_picture_and_is_left_out_of_another_size():
    exif = PIL.Image.Exif()
    exif[274] = 6
    IMAGE.save("a.jpg", dpi=(300, 150), exif=exif)
    load("""
        nodes:
          read: {op: io.ReadImage, with: {path: a.jpg}}
          small: {op: image.Resize, with: {image: $read, width: 8, height: 8}}
          same: {op: io.WriteImage, with: {image: $read, path: same.png}}
          other: {op: io.WriteImage, with: {image: $small, path: other.png}}
    """).compile().run()
    assert stated_dpi(Path("out/same.png").read_bytes()) == (150, 300)
    assert stated_dpi(Path("out/other.png").read_bytes()) is None


def test_a_resolution_that_a_format_cannot_state_is_left_out():
    metadata = Metadata(resolution=Resolution(254_000, 254_000, 32, 24))
    assert stated_dpi(encode(RGB, Occasion("", ".jpg", metadata))) is None
    assert stated_dpi(encode(RGB, Occasion("", ".tif", metadata))) == (254_000, 254_000)
