"""Image ops against OpenCV and Pillow, on real photos."""

import math

import cv2
import numpy as np
import PIL.Image
import pytest
import skimage

from clflow.dataflow import WorkflowError
from tests.support import run_op

CAT = skimage.data.chelsea()
DEPTHS = {"uint8": CAT, "uint16": CAT * np.uint16(257), "float32": CAT / np.float32(255)}


@pytest.fixture(params=DEPTHS)
def photo(request):
    return DEPTHS[request.param]


def assert_image(actual, expected, steps=1):
    """Integers may differ by a step of rounding; OpenCV does part of its work in fixed point."""
    tolerance = 1e-5 if expected.dtype.kind == "f" else steps
    assert actual.dtype == expected.dtype
    np.testing.assert_allclose(
        actual.astype(float), np.atleast_3d(expected).astype(float), rtol=0, atol=tolerance, strict=True
    )


def test_gray(photo, family):
    assert_image(run_op("image.Gray", family, image=photo), cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY), steps=0)


@pytest.mark.parametrize("sigma", [0.3, 2, 7.5])
def test_gaussian_blur(photo, sigma, family):
    side = 2 * math.ceil(3 * sigma) + 1
    exact = cv2.GaussianBlur(photo.astype(np.float64), (side, side), sigma)
    expected = (exact if photo.dtype.kind == "f" else np.rint(exact)).astype(photo.dtype)
    assert_image(run_op("image.GaussianBlur", family, image=photo, sigma=sigma), expected)


@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (7, 3)])
def test_a_blur_wider_than_the_picture_reflects_again_and_again(shape, family):
    image = np.random.default_rng(0).random(shape, np.float32)
    assert_image(run_op("image.GaussianBlur", family, image=image, sigma=3), cv2.GaussianBlur(image, (19, 19), 3))


def test_sobel(family):
    magnitude, dx, dy = run_op("image.Sobel", family, ("magnitude", "dx", "dy"), image=CAT)
    expected = [cv2.Sobel(CAT, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))]
    np.testing.assert_array_equal([dx, dy], expected)
    np.testing.assert_allclose(magnitude, np.hypot(*expected), rtol=1e-6)


@pytest.mark.parametrize("size", [(113, 71), (700, 523), (600, 100), (451, 150)])
@pytest.mark.parametrize("method", ["nearest", "linear", "cubic", "area"])
def test_resize(method, size, family):
    flag = getattr(cv2, f"INTER_{method.upper()}")
    ports = {"width": size[0], "height": size[1], "method": method}
    assert_image(run_op("image.Resize", family, image=CAT, **ports), cv2.resize(CAT, size, interpolation=flag))
    floats = DEPTHS["float32"]
    # OpenCV places its samples in float32, which is good to 3e-5 of a pixel at this width.
    np.testing.assert_allclose(
        run_op("image.Resize", family, image=floats, **ports), cv2.resize(floats, size, interpolation=flag), atol=3e-5
    )


@pytest.mark.parametrize(("method", "pillows"), [("linear", "BILINEAR"), ("cubic", "BICUBIC")])
def test_antialiased_resize_matches_pillow(method, pillows, family):
    plane = np.ascontiguousarray(DEPTHS["float32"][..., 0])
    expected = np.asarray(PIL.Image.fromarray(plane).resize((100, 37), PIL.Image.Resampling[pillows]))
    assert_image(
        run_op("image.Resize", family, image=plane, width=100, height=37, method=method, antialias=True), expected
    )


@pytest.mark.parametrize(
    ("ports", "shape"),
    [
        ({"width": 902}, (600, 902)),
        ({"height": 100}, (100, 150)),
        ({"short_side": 256}, (256, 385)),
        ({"scale": 0.1}, (30, 45)),
        ({"multiple": 32}, (288, 448)),
        ({"like": np.zeros((5, 7), bool)}, (5, 7)),
    ],
)
def test_resize_works_out_the_size(ports, shape):
    assert run_op("image.Resize", image=CAT, **ports).shape == (*shape, 3)


@pytest.mark.parametrize(("ports", "message"), [({}, "give the new size"), ({"width": 5, "scale": 2}, "only one of")])
def test_resize_refuses_an_unclear_size(ports, message):
    with pytest.raises(WorkflowError, match=message):
        run_op("image.Resize", image=CAT, **ports)


def test_to_tensor_normalises_and_from_tensor_undoes_it(family):
    ports = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    tensor = run_op("image.ToTensor", family, image=CAT, **ports)
    expected = ((CAT / 255 - ports["mean"]) / ports["std"]).transpose(2, 0, 1)[None].astype(np.float32)
    np.testing.assert_allclose(tensor, expected, atol=1e-6, strict=True)
    np.testing.assert_array_equal(run_op("image.FromTensor", family, tensor=tensor, **ports), CAT, strict=True)


def test_from_tensor_saturates():
    tensor = np.array([-1, 0.25, 7], np.float32).reshape(1, 3, 1)
    assert run_op("image.FromTensor", tensor=tensor, layout="hwc").ravel().tolist() == [0, 64, 255]


def test_what_is_no_image_is_refused():
    with pytest.raises(WorkflowError, match=r"1 to 4 channels, not \[3, 8, 8\]"):
        run_op("image.Gray", image=np.zeros((3, 8, 8), np.uint8))
