"""The examples that count, gauge and track, against the truth of their scenes."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage
import tifffile
from scipy import ndimage, spatial

from clflow.workflows.data import scenes
from tests.ops.test_gauging import turned_by
from tests.ops.test_segmenting import split_by_skimage
from tests.support import PHOTOS, rows_of
from tests.videos import frames_of
from tests.workflows.test_examples import SAMPLES, run

pytestmark = pytest.mark.slow


def column(rows, *names):
    return np.array([[float(row[name]) for name in names] for row in rows]).squeeze()


@pytest.mark.filterwarnings("ignore:a file states no pixel size")
def test_count_cells_parts_touching_nuclei_and_measures_them_in_microns():
    Path("in").mkdir()
    shutil.copy(SAMPLES / "cells.tif", "in/0.tif")
    for seed in (1, 2):
        metadata = {"axes": "ZYX", "PhysicalSizeX": scenes.PIXEL_SIZE}
        tifffile.imwrite(f"in/{seed}.tif", scenes.cells(seed, 12), ome=True, metadata=metadata)
    cv2.imwrite("in/empty.png", np.zeros((99, 99), np.uint8))
    *results, empty = run("count-cells", {"keep": ["solid", "split"]}, photo="in")
    assert empty.outputs["count"].numpy() == 0 and Path("out/empty-cells.png").exists()
    for seed, result in enumerate(results):
        solid, split = (result.outputs[name].numpy() for name in ("solid", "split"))
        assert ((split > 0) == solid).all() and ndimage.label(solid[..., 0])[1] == 30
        rows = [row for row in rows_of("out/cells.csv") if row["item"] == result.name]
        truth = scenes.cell_places(seed) * scenes.PIXEL_SIZE
        distances, nearest = spatial.KDTree(truth[:, :2]).query(column(rows, "x", "y"))
        assert sorted(nearest) == list(range(40)) and distances.max() < 0.6
        np.testing.assert_allclose(column(rows, "area"), np.pi * truth[nearest, 2] ** 2, rtol=0.15)


@pytest.mark.filterwarnings("ignore:a file states no pixel size")
def test_count_cells_counts_what_scikit_image_does_on_its_photos():
    names = ("coins.png", "cell.png", "gravel.png", "microaneurysms.png", "moon.png")
    Path("in").mkdir()
    for name in names:
        shutil.copy(PHOTOS / name, "in")
    for result in run("count-cells", photo="in", radius=12):
        smooth = skimage.filters.gaussian(
            skimage.io.imread(PHOTOS / result.name), 1, mode="mirror", preserve_range=True, truncate=3
        )
        smooth = np.uint8(np.rint(smooth))
        solid = ndimage.binary_fill_holes(smooth > skimage.filters.threshold_otsu(smooth))
        split = split_by_skimage(solid, 12)
        pieces = skimage.measure.label(solid)
        expected = split.max() + pieces.max() - len(set(pieces[split > 0]))  # with those that have no peak
        assert result.outputs["count"].numpy() == pytest.approx(expected, rel=0.02), result.name


def test_gauge_part_at_any_angle_in_other_light_and_noise():
    random = np.random.default_rng(0)
    truth = random.uniform((120, 110, -180, 39.3, 23.3), (280, 190, 180, 40.7, 24.7), (40, 5))
    truth[:5, 2] = 0, 17, 90, 180, -45
    truth[5, 3], truth[6, 4] = 41.4, 22.5
    Path("in").mkdir()
    for number, row in enumerate(truth):
        cv2.imwrite(f"in/{number}.png", scenes.photographed(scenes.bracket((400, 300), *row), number, noise=5))
    cv2.imwrite("in/none.png", scenes.photographed(np.full((300, 400), 0.2), 0))
    results = run("gauge-part", photo="in")
    assert [each.name for each in results if each.rejections] == ["5.png", "6.png", "none.png"]
    *rows, none = rows_of("out/gauged.csv")
    errors = column(rows, "x", "y", "angle", "width", "hole") - truth
    errors[:, 2] = turned_by(errors[:, 2], 0)
    assert (abs(errors).max(0) < (0.25, 0.25, 0.25, 0.15, 0.15)).all()
    assert (none["width"], none["passed"]) == ("nan", "false")


def test_count_traffic_has_exact_totals_and_one_id_for_each_car():
    results = run("count-traffic")
    assert [results[-1].outputs[name].numpy() for name in ("forward", "backward")] == [3, 2]
    assert rows_of("out/totals.csv")[-1] == {"item": "road.mp4#130", "forward": "3", "backward": "2"}
    pairs = set()
    for row in rows_of("out/tracks.csv"):
        frame = int(row["item"].partition("#")[2]) - 1
        places = [
            ((-22 if speed > 0 else 502) + speed * (frame - first), lane + 12) for first, lane, speed, _ in scenes.CARS
        ]
        pairs.add((spatial.KDTree(places).query((float(row["x"]), float(row["y"])))[1], row["id"]))
    assert len(pairs) == len({car for car, _ in pairs}) == len({number for _, number in pairs}) == 5
    assert len(frames_of("out/road-tracks.mp4")) == 130
