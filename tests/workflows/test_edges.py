import math
import runpy
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import pyopencl as cl
import pytest
import skimage

from clflow.dataflow import Workflow
from clflow.dataflow.loading import examples
from clflow.devices import Device
from tests.support import PHOTOS, kernels_built

SAMPLES = examples()["edges"].parent / "data"


def opencv_edges(photo, sigma):
    side = 2 * math.ceil(3 * sigma) + 1
    smooth = cv2.GaussianBlur(cv2.cvtColor(photo.astype(np.float32), cv2.COLOR_RGB2GRAY), (side, side), sigma)
    return cv2.magnitude(cv2.Sobel(smooth, cv2.CV_32F, 1, 0), cv2.Sobel(smooth, cv2.CV_32F, 0, 1))


@pytest.mark.parametrize("sigma", [0.7, 2.0])
@pytest.mark.parametrize("name", ["astronaut.png", "chelsea.png", "coffee.png", "coins.png", "logo.png", "rocket.jpg"])
def test_matches_opencv(name, sigma, family):
    outputs = Workflow.load("edges").compile(**family, keep=["slope"]).run({"photo": PHOTOS / name, "sigma": sigma})
    photo = cv2.imread(str(PHOTOS / name), cv2.IMREAD_COLOR_RGB)
    slope, mask = opencv_edges(photo, sigma), outputs["mask"].numpy()
    np.testing.assert_allclose(outputs["slope"].numpy()[..., 0], slope, atol=1e-3)
    clear = np.abs(slope - 40) > 1e-3  # nearer than that, rounding decides
    np.testing.assert_array_equal(mask[..., 0][clear], slope[clear] > 40)
    picture = cv2.imread(f"out/{Path(name).stem}-edges.png", cv2.IMREAD_COLOR_RGB)
    np.testing.assert_array_equal(picture, np.where(mask, [255, 64, 0], photo))


def test_new_sizes_and_sigmas_build_no_kernel(family):
    own = Device.from_context(cl.Context([family["device"]._native]))
    executable, built = Workflow.load("edges").compile(own, _family=family["_family"]), []
    sizes = [
        (512, 512),
        (300, 451),
        (16, 16),
        (33, 17),
        (1080, 1920),
        *np.random.default_rng(0).integers(20, 900, (15, 2)),
    ]
    for place, (height, width) in enumerate(sizes):
        cv2.imwrite("a.png", cv2.resize(skimage.data.astronaut(), (width, height)))
        mask = executable.run({"photo": "a.png", "sigma": 0.3 + place / 5})["mask"]
        assert mask.shape == (height, width, 1)
        built.append(kernels_built(own))
    assert built[1:] == [built[1]] * 19


def test_the_sample_is_what_its_script_draws():
    drawn = np.asarray(runpy.run_path(str(SAMPLES / "draw.py"))["draw_parts"]())
    np.testing.assert_array_equal(drawn, np.asarray(PIL.Image.open(SAMPLES / "parts.png")))
