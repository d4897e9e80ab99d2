"""io.ReadStack, on files as ImageJ, OME and plainer writers lay them out."""

import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

from tests.support import arrays, load

TZCYX = np.random.default_rng(0).integers(0, 4096, (2, 5, 3, 12, 14), np.uint16)
EXPECTED = list(np.moveaxis(TZCYX, 2, -1))


def read(path="in.tif", more=""):
    workflow = load(f"""
        nodes: {{read: {{op: io.ReadStack, with: {{path: {path}{more}}}}}}}
        outputs: {{stack: $read, across: $read.pixel_size, step: $read.z_step}}
    """)
    return list(workflow.compile().stream())


def assert_read(stacks, sizes, **options):
    results = [arrays(each.outputs) for each in read(**options)]
    for result, stack in zip(results, stacks, strict=True):
        np.testing.assert_array_equal(result["stack"], stack, strict=True)
        assert (result["across"], result["step"]) == pytest.approx(sizes)


@pytest.mark.parametrize(("unit", "scale"), [("um", 1), ("\\u00B5m", 1), ("microns", 1), ("nm", 1e-3)])
def test_an_imagej_hyperstack_has_an_item_for_each_time(unit, scale):
    metadata = {"axes": "TZCYX", "unit": unit, "spacing": 1.5}
    tifffile.imwrite("in.tif", TZCYX, imagej=True, resolution=(4, 4), metadata=metadata)
    assert_read(EXPECTED, (0.25 * scale, 1.5 * scale))
    assert [each.name for each in read()] == ["in.tif#1", "in.tif#2"]


@pytest.mark.parametrize("axes", ["TZCYX", "CTZYX", "ZCTYX"])
def test_an_ome_file_in_any_order(axes):
    metadata = {
        "axes": axes,
        "PhysicalSizeX": 325,
        "PhysicalSizeXUnit": "nm",
        "PhysicalSizeY": 0.325,
        "PhysicalSizeZ": 2,
    }
    data = TZCYX.transpose(list(map("TZCYX".index, axes)))
    tifffile.imwrite("in.tif", data, ome=True, photometric="minisblack", metadata=metadata)
    assert_read(EXPECTED, (0.325, 2))


def test_plain_pages_are_slices_and_a_picture_is_a_stack_of_one():
    cv2.imwritemulti("in.tif", list(TZCYX[0, :, 0]))
    with pytest.warns(UserWarning, match="no pixel size"):
        assert_read([EXPECTED[0][..., :1]], (1, 1))
    with warnings.catch_warnings(action="error"):
        tifffile.imwrite(
            "in.tif", EXPECTED[0], photometric="rgb", resolution=(20_000, 20_000), resolutionunit="CENTIMETER"
        )
        assert_read(EXPECTED[:1], (0.5, 1))
        cv2.imwrite("in.png", EXPECTED[0][0, ..., ::-1])
        assert_read([EXPECTED[0][:1]], (0.2, 3), path="in.png", more=", pixel_size: 0.2, z_step: 3")


def test_what_is_no_whole_stack_fails_by_name():
    Path("in").mkdir()
    tifffile.imwrite("in/cut.tif", TZCYX[0], imagej=True)
    Path("in/cut.tif").write_bytes(Path("in/cut.tif").read_bytes()[:2000])
    cv2.imwritemulti("in/mixed.tif", [TZCYX[0, 0, 0], TZCYX[0, 0, 0, :5].copy()])
    tifffile.imwrite("in/oblong.tif", TZCYX[0], imagej=True, resolution=(4, 2), metadata={"unit": "um"})
    cut, mixed, oblong = (each.error.message for each in read("in"))
    assert "cut short" in cut and "pages differ" in mixed and "0.25 × 0.5 µm, not square" in oblong
