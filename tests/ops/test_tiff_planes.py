"""Which planes of a TIFF are items, and that none goes missing unnoticed."""

import struct
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageCms
import PIL.ImageOps
import pytest
import tifffile

from tests.ops.picture_files import (
    assert_cuts_give_pixels_or_failures,
    assert_same,
    failures,
    items,
    noise,
    outcomes,
    picture,
    pictures,
)

RGB, GRAY, STACK = noise(40, 50, 3), noise(40, 50), noise(6, 20, 30, dtype="uint16")

STACKS = {
    "plain": {"metadata": None},
    "shaped": {},
    "compressed": {"compression": "lzw", "rowsperstrip": 8},
    "tiled": {"compression": "jpeg2000", "tile": (16, 16), "bigtiff": True},
    "one page": {"truncate": True},
    "ImageJ": {"imagej": True, "metadata": {"axes": "TCYX"}},
    "ImageJ of one page": {"imagej": True, "truncate": True, "byteorder": ">"},
    "OME": {"ome": True, "metadata": {"axes": "ZCYX"}},
    "volume": {"volumetric": True, "tile": (2, 16, 16), "compression": "zlib"},
}


@pytest.mark.parametrize("kind", STACKS)
def test_each_plane_of_a_stack_is_an_item(kind):
    tifffile.imwrite("a.dat", STACK.reshape(3, 2, 20, 30), photometric="minisblack", **STACKS[kind])
    assert [item.name for item in items("a.dat")] == [f"a.dat#{n}" for n in range(1, 7)]
    assert_same(np.stack(pictures("a.dat"))[..., 0], STACK)


@pytest.mark.parametrize("kind", STACKS)
def test_a_stack_that_is_cut_short_gives_its_planes_or_fails(kind):
    tifffile.imwrite("a.tif", STACK.reshape(3, 2, 20, 30), photometric="minisblack", **STACKS[kind])
    assert_cuts_give_pixels_or_failures("a.tif")


@pytest.mark.parametrize(("mode", "codec"), [("RGB", "jpeg"), ("P", "tiff_lzw"), ("1", "group4"), ("RGBA", "raw")])
def test_pages_from_libtiff_that_are_cut_short_give_their_pixels_or_fail(mode, codec):
    first, second = (PIL.Image.fromarray(each[:16, :16]).convert(mode) for each in (RGB, RGB[::-1]))
    first.save("a.tif", compression=codec, save_all=True, append_images=[second])
    assert_cuts_give_pixels_or_failures("a.tif")


@pytest.mark.parametrize("options", [{}, {"ome": True}])
def test_series_of_other_sizes_follow_one_another(options):
    with tifffile.TiffWriter("a.tif", **options) as file:
        file.write(STACK[:2], photometric="minisblack")
        file.write(RGB)
    assert [each.tolist() for each in pictures("a.tif")] == [*STACK[:2, ..., None].tolist(), RGB.tolist()]


def test_a_documents_pages_keep_their_order_whatever_their_sizes():
    pages = [GRAY, GRAY[::2, ::2], GRAY[::-1], GRAY[:7]]
    PIL.Image.fromarray(GRAY).save("a.tif", save_all=True, append_images=map(PIL.Image.fromarray, pages[1:]))
    assert [each[..., 0].tolist() for each in pictures("a.tif")] == [each.tolist() for each in pages]


@pytest.mark.parametrize("kind", ["marked", "unmarked", "SubIFDs", "OME", "thumbnail first", "mask", "slide"])
def test_smaller_copies_and_masks_are_not_items(kind):
    whole, tile = noise(64, 64, 3), {"tile": (16, 16)}
    with tifffile.TiffWriter("a.tif", ome=kind == "OME") as file:
        if kind == "thumbnail first":
            file.write(whole[::8, ::8], subfiletype=1, subifds=1, metadata=None)
            file.write(whole, metadata=None)
        elif kind == "mask":
            file.write(whole, metadata=None)
            file.write(whole[..., 0] > 9, subfiletype=4, photometric="mask", metadata=None)
        elif kind == "slide":
            file.write(whole, description="Aperio Image Library\n64x64", metadata=None, **tile)
            file.write(whole[::8, ::8], description="Aperio Image Library\nthumbnail", metadata=None)
            file.write(whole[::2, ::2], description="Aperio Image Library\n32x32", metadata=None, **tile)
        else:
            plain = {"metadata": None} if kind == "unmarked" else {}
            file.write(whole, subifds=2 if kind in ("SubIFDs", "OME") else None, **tile, **plain)
            for step in (2, 4):
                file.write(whole[::step, ::step], subfiletype=int(kind != "unmarked"), **tile, **plain)
    assert_same(picture("a.tif"), whole)


def test_a_metamorph_stack_has_one_page_for_all_its_planes():
    tags = [(33628, "I", 2, (0, 0)), (33629, "2I", 18, (1, 1, 2451545, 0, 2451545, 0) * 6)]
    tifffile.imwrite("a.stk", STACK, photometric="minisblack", truncate=True, description="", extratags=tags)
    with tifffile.TiffFile("a.stk") as file:
        places = [file.pages[0].tags[code].offset for code in (270, 33629)]
    with Path("a.stk").open("r+b") as stream:
        stream.seek(places[0])
        stream.write(struct.pack("<H", 269))  # tifffile's own description becomes the document's name
        stream.seek(places[1] + 4)
        stream.write(struct.pack("<I", 6))  # this tag counts planes
    assert_same(tifffile.imread("a.stk"), STACK)
    assert_same(np.stack(pictures("a.stk"))[..., 0], STACK)


def test_pages_are_read_with_a_note_where_their_metadata_is_of_no_use():
    xml = '<?xml version="1.0"?><OME><Image><Pixels SizeX="50"/></Image></OME>'
    tifffile.imwrite("a.tif", GRAY, description=xml, metadata=None)
    with pytest.warns(UserWarning, match="does not describe its pages"):
        assert_same(picture("a.tif")[..., 0], GRAY)


def write_data_set(names):
    """An OME stack with one plane in each file."""
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="{name}">urn:uuid:{z}</UUID></TiffData>'
        for z, name in enumerate(names)
    )
    sizes = f'SizeX="30" SizeY="20" SizeZ="{len(names)}" SizeC="1" SizeT="1"'
    image = f'<Image ID="Image:0"><Pixels DimensionOrder="XYZCT" Type="uint16" {sizes}>{planes}</Pixels></Image>'
    Path("set").mkdir()
    for z, name in enumerate(names):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}">{image}</OME>'
        tifffile.imwrite(Path("set", name), STACK[z], description=xml, metadata=None)


@pytest.mark.filterwarnings("error")
def test_a_data_set_of_several_files_gives_each_plane_once():
    write_data_set(["0.tif", "1.tif", "2.tif"])
    assert_same(np.stack(pictures("set/1.tif"))[..., 0], STACK[:3])
    assert_same(np.stack(pictures("set"))[..., 0], STACK[:3])


def test_a_plane_in_a_file_that_is_missing_or_elsewhere_fails():
    write_data_set(["0.tif", "1.tif", "../2.tif"])
    Path("set/1.tif").unlink()
    first, second, third = outcomes("set/0.tif")
    assert_same(first[..., 0], STACK[0])
    assert "missing" in second and "outside its folder" in third


@pytest.mark.parametrize("options", [{"metadata": None}, {}, {"imagej": True}])
@pytest.mark.parametrize("link", ["beyond the end", "to itself", "none"])
def test_a_broken_chain_of_pages_gives_those_before_and_a_failure(options, link):
    tifffile.imwrite("a.tif", STACK, compression="zlib", **options)
    with tifffile.TiffFile("a.tif") as file:
        page = file.pages[2]
    with Path("a.tif").open("r+b") as stream:
        stream.seek(page.offset + 2 + 12 * len(page.tags))
        stream.write(struct.pack("<I", {"beyond the end": 10**8, "to itself": page.offset, "none": 0}[link]))
    found = outcomes("a.tif")
    assert_same(np.stack(found[:3])[..., 0], STACK[:3])
    undeclared = link == "none" and "metadata" in options  # which is a sound file of three pages
    assert found[3:] == ([] if undeclared else ["cannot read all of a.tif: it is cut short or damaged"])


@pytest.mark.parametrize(
    "description",
    [
        '{"shape": [900000000, 40, 50], "truncated": true}',
        "ImageJ=1.53\nimages=900000000\n",
        '<?xml version="1.0"?><OME><Image><Pixels SizeZ="30000" SizeT="30000"/></Image></OME>',
    ],
)
def test_a_small_file_that_claims_too_many_planes_is_refused(description):
    tifffile.imwrite("a.tif", GRAY, description=description, metadata=None)
    assert "over the limit of 1,000,000 planes or frames" in failures("a.tif")[0]


@pytest.mark.parametrize("options", [{}, {"ome": True}])
def test_twice_the_pages_are_twice_the_work(options):
    def calls(count):
        with tifffile.TiffWriter("a.tif", **options) as file:
            for _ in range(count):
                file.write(GRAY[:4, :4])
        made = []
        sys.setprofile(lambda *_: made.append(None))
        try:
            assert len(pictures("a.tif")) == count
        finally:
            sys.setprofile(None)
        return len(made)

    assert calls(200) < 2.1 * calls(100)
