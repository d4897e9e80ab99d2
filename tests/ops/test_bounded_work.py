"""No work-item of a hand-written kernel takes long, however much data there is.

Windows resets a GPU after 2 s, and Mesa's llvmpipe silently ends a work-item's loops after 65,535 turns in all. The
kernels here are given the same limit, and inputs that one work-item could not get through within it.
"""

import re

import cv2
import numpy as np
import pytest
import skimage
from onnx import helper

from clflow.dataflow import RunError, WorkflowError, cache_files
from clflow.dataflow.compiler.codegen import hand_written
from clflow.ops.image import spacing
from clflow.ops.onnx import linear, suppression
from clflow.ops.primitives import scan_sort
from tests.support import arrays, model_of, onnxruntime_outputs, plans_made, run_op, workflow_of

TURNS = {"gpu": 65_535, "cpu": 1 << 22}  # a CPU's work-items take strips of a picture, and are fewer


def random():
    return np.random.default_rng(0)


def rationed(code, turns):
    """A kernel whose loops, and those of the functions that it calls, share a count of turns."""
    for name in re.findall(r"INLINE \w+ (\w+)\(", code):
        code = re.sub(rf"(?<!\w){name}\(", f"{name}(turns, ", code)
    code = re.sub(r"(INLINE \w+ \w+\()turns", r"\1int *turns", code)
    code = re.sub(r"(kernel void KERNEL\([^)]*\) \{)", rf"\1 int turns[1] = {{{turns}}};", code)
    code = re.sub(r"(?<!UNROLL )for \(([^;]*);([^;]*);", lambda x: f"for ({x[1]}; --*turns > 0 && ({x[2] or 1});", code)
    return code.replace("while (", "while (--*turns > 0 && ").replace("ALONG_ROW", "")


@pytest.fixture
def ration(monkeypatch, tmp_path):
    filled = hand_written.filled
    monkeypatch.setattr(cache_files, "FOLDER", tmp_path / "plans")  # no stored plan may stand in
    return lambda turns: monkeypatch.setattr(hand_written, "filled", lambda *given: rationed(filled(*given), turns))


@pytest.fixture(params=["cpu", "gpu"])
def limited(request, quick_cpu, ration):
    ration(TURNS[request.param])
    return {"device": quick_cpu, "_family": request.param}


@pytest.fixture
def limited_gpu(quick_cpu, ration):
    """For what would take too much data to reach a CPU's limit."""
    ration(TURNS["gpu"])
    return {"device": quick_cpu, "_family": "gpu"}


def test_the_limit_does_end_a_loop(quick_cpu, ration):
    ration(100)
    sums = run_op("CumSum", {"device": quick_cpu}, x=np.ones(200, np.int32), axis=0)
    assert sums[99] == 100 and sums[150] != 151


def model_and_boxes(count, classes=1, most=1 << 40, lowest=0.0, side=0.03):
    corners = random().random((2, count, 2), np.float32)
    inputs = {"boxes": np.concatenate([corners, corners + np.float32(side)], 2)}
    inputs["scores"] = np.float32(random().permutation(2 * classes * count).reshape(2, classes, count) + 1)
    inputs["scores"] /= inputs["scores"].size
    constants = {"most": np.int64([most]), "overlap": np.float32([0.3]), "lowest": np.float32([lowest])}
    node = helper.make_node("NonMaxSuppression", [*inputs, *constants], ["y"])
    return model_of([node], inputs, ["y"], constants), inputs


def check_suppression(options, *arguments, **settings):
    model, inputs = model_and_boxes(*arguments, **settings)
    found = arrays(workflow_of(model).compile(**options).run(inputs))["y"]
    np.testing.assert_array_equal(found, onnxruntime_outputs(model, inputs)["y"])
    return found


def test_suppression_that_keeps_thousands(limited):
    assert len(check_suppression(limited, 5000, side=0.003)) > 2 * 4096


@pytest.mark.parametrize(
    ("count", "most", "lowest"),
    [(256, 999, 0), (257, 999, 0), (1024, 999, 0), (1280, 256, 0), (1300, 999, 0.6), (1300, 9, 2)],
)
def test_suppression_at_the_ends_of_batches(count, most, lowest, limited):
    check_suppression(limited, count, 3, most, lowest)


def test_one_plan_suppresses_any_count_of_many_boxes(quick_cpu):
    executable = workflow_of(model_and_boxes(1100)[0]).compile(quick_cpu)
    plans = set()
    for count in (1100, 1280, 1281, 2000):
        model, inputs = model_and_boxes(count)
        np.testing.assert_array_equal(executable.run(inputs)["y"].numpy(), onnxruntime_outputs(model, inputs)["y"])
        plans.add(plans_made(executable))
    assert len(plans) == 1


@pytest.mark.parametrize("size", [48, 49, 96, 256])
def test_determinants(size, limited):
    x = np.linalg.qr(random().normal(size=(3, size, size)))[0] * random().uniform(0.9, 1.1, size)
    x[2, :, 7] = 0
    np.testing.assert_allclose(run_op("Det", limited, X=x), np.linalg.det(x), rtol=1e-11)
    assert run_op("Det", limited, X=x[:0]).shape == (0,)


def test_many_updates_of_one_place(limited):
    places = random().choice([0, 2, 3], (150_000, 1), p=[0.02, 0.9, 0.08])
    updates = random().integers(-999, 999, (len(places), 2), np.int32)
    expected = np.ones((5, 2), np.int32)
    found = run_op("ScatterND", limited, data=expected, indices=places, updates=updates, reduction="add")
    np.add.at(expected, places[:, 0], updates)
    np.testing.assert_array_equal(found, expected)


def test_long_rows_that_differ_only_here_and_there(limited_gpu):
    x = np.zeros((9, 70_000), np.int8)
    x[[1, 2, 3, 4, 5, 7, 7], [-1, -1, -2, 1024, 1023, 1024, -1]] = [2, 2, -1, 1, -1, 1, -3]
    found = run_op("Unique", limited_gpu, ("Y", "counts"), X=x, axis=0)
    rows = sorted(set(map(tuple, x.tolist())))
    np.testing.assert_array_equal(found[0], rows)
    np.testing.assert_array_equal(found[1], [(x == row).all(1).sum() for row in rows])


def test_levels_of_sixteen_bits(limited):
    image = np.uint16(random().normal(np.arange(400) // 150 * 25_000 + 8000, 900, (300, 400)))
    level = run_op("image.Threshold", limited, ("level",), image=image, method="otsu")
    np.testing.assert_array_equal(image > level, image > skimage.filters.threshold_otsu(image))
    found = run_op("image.Clahe", limited, image=image, tiles=3)[..., 0]
    np.testing.assert_allclose(found, cv2.createCLAHE(40, (3, 3)).apply(image), atol=1)


def test_distances_in_a_large_picture(limited):
    mask = random().random((700, 3100)) > 1e-3
    expected = cv2.distanceTransform(np.uint8(mask), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    np.testing.assert_allclose(run_op("image.Distance", limited, mask=mask)[..., 0], expected, rtol=1e-6)


def test_one_region_that_winds_through_every_tile(limited_gpu):
    mask = np.zeros((601, 601), bool)
    mask[:, ::2] = mask[0, 1::4] = mask[-1, 3::4] = True
    for each in (mask, mask.T):
        np.testing.assert_array_equal(run_op("image.Label", limited_gpu, mask=each)[..., 0], each)


def check_peaks(options, shape, min_distance):
    """Of a plateau, and of equal specks."""
    for share in (0.9, 2 / min_distance**2):
        image = np.uint8(random().random(shape) < share)
        found = run_op("image.Peaks", options, image=image, min_distance=min_distance, exclude_border=False)
        expected = []
        while image.any():
            y, x = np.unravel_index(image.argmax(), shape)
            expected.append((y, x))
            image[y : y + min_distance, max(0, x - min_distance + 1) : x + min_distance] = 0
        assert list(zip(found["y"], found["x"], strict=True)) == expected


@pytest.mark.parametrize(
    ("shape", "min_distance"), [((200, 300), 41), ((300, 500), 42), ((330, 610), 160), ((40, 200), 50)]
)
def test_peaks_that_lie_far_apart(shape, min_distance, limited):
    check_peaks(limited, shape, min_distance)


def test_regions_whose_boxes_all_cover_the_picture(limited_gpu):
    labels = np.int32(random().integers(1, 1030, (190, 190)))
    image = random().random(labels.shape, np.float32)
    table = run_op("image.Measure", limited_gpu, labels=labels, image=image, extra=["std"])
    levels = [np.float64(image[labels == number]) for number in range(1, 1030)]
    for column, measure in (("area", len), ("mean", np.mean), ("std", np.std)):
        np.testing.assert_allclose(table[column], list(map(measure, levels)), rtol=1e-5)


def test_regions_that_overlap_past_all_reason_are_refused(quick_cpu):
    labels = np.zeros((2000, 4000), np.int32)
    labels[:20] = labels[::-1, ::-1][:20] = np.arange(80_000).reshape(20, -1)
    with pytest.raises((RunError, WorkflowError), match="overlap so much"):
        run_op("image.Measure", {"device": quick_cpu}, labels=labels)


def test_none_has_a_race_or_bad_access(oclgrind, capfd, monkeypatch):
    monkeypatch.setattr(suppression, "_BATCH", 4)  # Oclgrind is slow
    monkeypatch.setattr(suppression, "_SPAN", 5)
    monkeypatch.setattr(linear, "_SMALL_MATRIX", 2)
    monkeypatch.setattr(linear, "_MEDIUM_MATRIX", 4)
    monkeypatch.setattr(linear, "_COLUMNS", 3)
    monkeypatch.setattr(scan_sort, "_UPDATES", 2)
    monkeypatch.setattr(spacing, "_SHORT_REACH", 1)
    options = {"device": oclgrind}
    check_peaks(options, (9, 11), 3)
    check_suppression(options, 21, 2, 12, side=0.4)
    x = random().normal(size=(2, 7, 7)).astype(np.float32)
    np.testing.assert_allclose(run_op("Det", options, X=x), np.linalg.det(x), rtol=1e-4)
    places = random().integers(0, 2, (50, 1))
    found = run_op("ScatterND", options, data=np.int64([0, 0]), indices=places, updates=np.arange(50), reduction="add")
    np.testing.assert_array_equal(found, np.bincount(places[:, 0], np.arange(50)))
    assert capfd.readouterr().err == ""
