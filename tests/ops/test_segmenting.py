"""Distances, peaks, watersheds and the ops on labels, against SciPy and scikit-image."""

import numpy as np
import pytest
import skimage
from scipy import ndimage
from skimage import feature, measure, segmentation

from clflow.dataflow import WorkflowError
from tests.ops.test_regions import COINS, MASKS, NOISE
from tests.support import run_op

pytestmark = pytest.mark.slow

BLOBS = skimage.data.binary_blobs(150, 0.12, volume_fraction=0.45, rng=3)[:, :131]
SMOOTH = ndimage.gaussian_filter(NOISE, 4).astype(np.float32)
LABELS = measure.label(MASKS["coins"]).astype(np.int32)
NOTHING = np.zeros((40, 50), bool)


def test_distance_is_exact(family):
    lone = np.ones((70, 300), bool)
    lone[3, 290] = False
    for mask in (BLOBS, MASKS["coins"], MASKS["tangled"], MASKS["a column"], lone, NOTHING):
        found = run_op("image.Distance", family, mask=mask)[..., 0]
        np.testing.assert_allclose(found, ndimage.distance_transform_edt(mask), rtol=1e-7)
    assert np.isinf(run_op("image.Distance", family, mask=~NOTHING)).all()


def test_expand_labels(family):
    for distance in (1, 2.3, 40):
        found = run_op("image.ExpandLabels", family, labels=LABELS, distance=distance)[..., 0]
        np.testing.assert_array_equal(found, segmentation.expand_labels(LABELS, distance))
    assert not run_op("image.ExpandLabels", family, labels=np.int32(NOTHING), distance=500).any()


@pytest.mark.parametrize(("spacing", "border"), [(1, True), (5, False), (20, True)])
def test_peaks(spacing, border, family):
    plateau = np.zeros((150, 200), np.float32)
    plateau[10:140, 5:190], plateau[60:70, 50:60] = 1, 0
    for image in (SMOOTH, np.float32(ndimage.distance_transform_edt(BLOBS)), plateau[:, : 40 * spacing], plateau * 0):
        found = run_op("image.Peaks", family, image=image, min_distance=spacing, exclude_border=border)
        rows, columns = feature.peak_local_max(image, spacing, exclude_border=border).T
        assert (found["y"].tolist(), found["x"].tolist()) == (rows.tolist(), columns.tolist())
        np.testing.assert_array_equal(found["value"], image[rows, columns])


def test_peaks_above_a_threshold():
    found = run_op("image.Peaks", image=COINS, min_distance=5, threshold=200.5)
    expected = feature.peak_local_max(COINS, 5, threshold_abs=200.5)
    assert np.stack([found["y"], found["x"]], 1).tolist() == expected.tolist() != []


@pytest.mark.parametrize("connectivity", [4, 8])
def test_watershed(connectivity, family):
    rows, columns = np.random.default_rng(1).choice(131, (2, 9), replace=False)
    markers = np.zeros(SMOOTH.shape, np.int32)
    markers[rows, columns] = range(1, 10)
    for mask in (BLOBS, BLOBS | True, BLOBS & False):
        expected = segmentation.watershed(SMOOTH, markers, connectivity // 4, mask=mask)
        found = run_op("image.Watershed", family, image=SMOOTH, markers=markers, mask=mask, connectivity=connectivity)
        np.testing.assert_array_equal(found[..., 0], expected)


def test_a_tables_rows_are_markers_and_the_flood_follows_a_long_corridor(family):
    corridor = np.zeros((131, 150), bool)
    corridor[::2], corridor[1::4, -1], corridor[3::4, 0] = True, True, True
    flat = np.zeros(corridor.shape, np.float32)
    points = {"x": np.float32([-5, 0.2, np.nan, 3, 3]), "y": np.float32([0, 0.3, 1, 130, 130])}
    found = run_op("image.Watershed", family, image=flat, markers=points, mask=corridor)[..., 0]
    markers = np.zeros(corridor.shape, int)
    markers[0, 0], markers[130, 3] = 2, 5
    assert np.count_nonzero(found != segmentation.watershed(flat, markers, mask=corridor)) <= 1  # where they meet
    none = {name: each[:0] for name, each in points.items()}
    assert not run_op("image.Watershed", family, image=flat, markers=none, mask=corridor).any()


def split_by_skimage(mask, spacing):
    depth = ndimage.distance_transform_edt(mask)
    markers = np.zeros(mask.shape, int)
    places = feature.peak_local_max(depth, spacing, exclude_border=False)
    markers[tuple(places.T)] = range(1, len(places) + 1)
    return segmentation.watershed(-depth, markers, mask=mask)


def test_split_touching_keeps_every_pixel(family):
    for mask in (BLOBS, ndimage.binary_fill_holes(MASKS["coins"]), NOTHING, ~NOTHING):
        labels, count = run_op("image.SplitTouching", family, ("labels", "count"), mask=mask, min_distance=6)
        labels, expected = labels[..., 0], split_by_skimage(mask, 6) * (not mask.all())
        np.testing.assert_array_equal(labels > 0, mask)
        pieces = measure.label(mask)
        assert count == expected.max() + len(set(pieces.flat) - {0} - set(pieces[expected > 0]))
        assert np.unique(labels[mask]).tolist() == list(range(1, count + 1))
        if expected.any():
            overlaps = skimage.metrics.contingency_table(expected, labels, ignore_labels=[0])
            assert overlaps.max(1).sum() > 0.98 * overlaps.sum()  # the rest are ties between two floods


def test_clear_border(family):
    touching = np.int32(segmentation.slic(COINS, 60, 0.1, channel_axis=None) % 7)
    for labels, margin in ((LABELS, 0), (LABELS, 30), (touching, 0), (np.uint8(BLOBS) * 255, 0), (NOTHING, 0)):
        found = run_op("image.ClearBorder", family, labels=labels, margin=margin)[..., 0]
        np.testing.assert_array_equal(found, segmentation.clear_border(labels, margin), strict=True)


def test_keep_labels(family):
    for listed in ([3, 90, 3, -1, 1 << 40, LABELS.max()], []):
        found = run_op("image.KeepLabels", family, labels=LABELS, table={"label": np.int64(listed)})[..., 0]
        np.testing.assert_array_equal(found, np.isin(LABELS, listed) * LABELS)


def test_skeleton(family):
    for mask in (BLOBS, MASKS["tangled"], NOISE > 0.2, ~skimage.data.horse()[::2, ::2], NOTHING, ~NOTHING):
        found = run_op("image.Skeleton", family, mask=mask)[..., 0]
        np.testing.assert_array_equal(found, skimage.morphology.skeletonize(mask))


EXTRA = {
    "orientation": "orientation",
    "major_axis": "axis_major_length",
    "minor_axis": "axis_minor_length",
    "eccentricity": "eccentricity",
    "feret": "feret_diameter_max",
    "solidity": "solidity",
    "min": "intensity_min",
    "max": "intensity_max",
    "std": "intensity_std",
}


def test_measures_extra_columns(family):
    scattered = np.int32(segmentation.slic(COINS, 60, 0.1, channel_axis=None) % 11 * 2)
    parents = np.int32(np.indices(COINS.shape).sum(0) // 50 % 9)
    ports = {"image": COINS, "pixel_size": 0.5, "extra": [*EXTRA, "sum"], "parents": parents}
    for labels in (LABELS, scattered, LABELS * 0):
        table = run_op("image.Measure", family, labels=labels, **ports)
        regions = measure.regionprops(labels, COINS, spacing=0.5)
        assert list(table)[11:] == [*EXTRA, "sum", "parent"]
        for column, name in EXTRA.items():
            # Where both axes are equally long, rounding decides the direction.
            shown = [column != "orientation" or each.eccentricity > 1e-3 for each in regions]
            found, expected = table[column][shown], np.array([each[name] for each in regions])[shown]
            found = expected + np.sin(found - expected) if column == "orientation" else found
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3, err_msg=column)
        assert table["sum"].tolist() == [COINS[labels == each.label].sum() for each in regions]
        overlaps = [np.bincount(parents[(labels == each.label) & (parents > 0)], minlength=1) for each in regions]
        assert table["parent"].tolist() == [each.argmax() for each in overlaps]


@pytest.mark.parametrize(
    ("op", "ports", "message"),
    [
        ("image.Measure", {"labels": LABELS, "extra": "std"}, 'of an "image", and none is given'),
        ("image.Measure", {"labels": LABELS, "extra": "ferret"}, 'did you mean "feret"'),
        ("image.Watershed", {"image": COINS, "markers": LABELS[:9]}, "384 × 9, and the picture"),
        ("image.Watershed", {"image": SMOOTH, "markers": SMOOTH}, "labels are whole numbers"),
        ("image.Distance", {"mask": np.dstack([BLOBS] * 3)}, "expected one channel"),
    ],
)
def test_what_does_not_fit_is_named(op, ports, message):
    with pytest.raises(WorkflowError, match=message):
        run_op(op, **ports)
