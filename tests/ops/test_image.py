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


@pytest.mark.parametrize(
    ("op", "ports"),
    [
        ("GaussianBlur", {"sigma": 1}),
        ("GaussianBlur", {"sigma": 1000}),
        ("Resize", {"width": 2, "height": 3, "method": "area"}),
        ("Resize", {"width": 777, "height": 2, "method": "cubic", "antialias": True}),
        ("Resize", {"width": 9001, "height": 40, "method": "cubic"}),
    ],
)
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 9001, 4), (35, 5000, 1), (70, 3, 2)])
def test_the_line_kernels_agree_with_the_primitives(op, ports, shape, cpu):
    image = np.random.default_rng(0).random(shape, np.float32)
    ways = ({"device": cpu, "_without": each} for each in ([], ["cpu_separable"]))
    assert_image(*(run_op(f"image.{op}", way, image=image, **ports) for way in ways))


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


@pytest.mark.parametrize("kernel", [[[0, -1, 0], [-1, 5, -1], [0, -1, 0]], [[0.1, 0.2, 0.3, 0.15], [0, 0.5, -0.25, 0]]])
def test_filter(photo, kernel, family):
    assert_image(
        run_op("image.Filter", family, image=photo, kernel=kernel), cv2.filter2D(photo, -1, np.float32(kernel))
    )


@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.slow
def test_median(photo, size, family):
    image = photo - 0.5 if photo.dtype.kind == "f" else photo
    assert_image(run_op("image.Median", family, image=image, size=size), cv2.medianBlur(image, size), steps=0)


def test_a_wide_median():
    assert_image(run_op("image.Median", image=CAT[:90], size=17), cv2.medianBlur(CAT[:90], 17), steps=0)


@pytest.mark.parametrize(
    ("operation", "shape", "size"),
    [
        *((operation, "rect", 4) for operation in ("erode", "dilate", "open", "close", "blackhat")),
        ("tophat", "rect", 81),
        ("open", "ellipse", 5),
        ("dilate", "ellipse", 14),
        ("erode", "ellipse", 2),
        ("close", "cross", 7),
    ],
)
@pytest.mark.slow
def test_morphology(operation, shape, size, family):
    element = cv2.getStructuringElement(getattr(cv2, f"MORPH_{shape.upper()}"), (size, size))
    for image in (CAT, CAT[..., 0] > 130) + (DEPTHS["float32"],) * (size == 5):
        plain = image.view(np.uint8) if image.dtype == bool else image
        expected = cv2.morphologyEx(plain, getattr(cv2, f"MORPH_{operation.upper()}"), element).astype(image.dtype)
        found = run_op("image.Morphology", family, image=image, operation=operation, shape=shape, size=size)
        assert_image(found, expected, steps=0)


@pytest.mark.parametrize("name", ["coins", "page", "camera", "moon"])
def test_otsu(name, family):
    image = getattr(skimage.data, name)()
    for each in (image, image * np.uint16(200)):
        mask, level = run_op("image.Threshold", family, ("mask", "level"), image=each, method="otsu")
        expected, marked = cv2.threshold(each, 0, 1, cv2.THRESH_OTSU)
        assert level == expected and np.array_equal(mask[..., 0], marked)
    level = run_op("image.Threshold", family, ("level",), image=image / np.float32(77), method="otsu")
    assert level == pytest.approx(skimage.filters.threshold_otsu(image / np.float32(77)), rel=1e-6)


def test_fixed_and_adaptive_thresholds(family):
    page = skimage.data.page()
    assert np.array_equal(run_op("image.Threshold", family, image=CAT, value=99.5, invert=True), CAT <= 99)
    expected = cv2.adaptiveThreshold(page, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY, 25, 9)
    found = run_op("image.Threshold", family, image=page, method="adaptive", size=25, value=9)
    np.testing.assert_array_equal(found[..., 0], expected)


def test_equalize(family):
    expected = np.dstack([cv2.equalizeHist(plane) for plane in cv2.split(CAT)])
    assert_image(run_op("image.Equalize", family, image=CAT), expected, steps=0)
    assert set(run_op("image.Equalize", family, image=np.full((4, 4), 9, np.uint8)).ravel()) == {9}


@pytest.mark.parametrize("space", ["bgr", "hsv", "lab", "ycrcb"])
def test_colour_spaces(space, family):
    name = {"lab": "Lab", "ycrcb": "YCrCb"}.get(space, space.upper())
    there, back = getattr(cv2, f"COLOR_RGB2{name}"), getattr(cv2, f"COLOR_{name}2RGB")
    photo = skimage.data.astronaut()
    found, expected = run_op("image.Color", family, image=photo, to=space), cv2.cvtColor(photo, there)
    # OpenCV's Lab comes from tables, and its hue wraps at 180.
    assert set(np.unique(abs(found.astype(int) - expected))) <= {0, 1, 2 * (space == "lab"), 179 * (space == "hsv")}
    undone = run_op("image.Color", family, image=expected, source=space, to="rgb")
    assert_image(undone, cv2.cvtColor(expected, back), steps=1 + (space == "lab"))
    floats = photo / np.float32(255)
    exact = skimage.color.rgb2lab(floats) if space == "lab" else cv2.cvtColor(floats, there)
    np.testing.assert_allclose(run_op("image.Color", family, image=floats, to=space), exact, atol=0.02)


def test_colour_adds_and_drops_channels():
    assert_image(run_op("image.Color", image=CAT[..., 0], to="rgba"), cv2.cvtColor(CAT[..., 0], cv2.COLOR_GRAY2RGBA), 0)
    assert_image(run_op("image.Color", image=CAT, source="bgr", to="gray"), cv2.cvtColor(CAT, cv2.COLOR_BGR2GRAY), 0)


@pytest.mark.parametrize("name", ["viridis", "inferno", "turbo", "jet"])
def test_colormap(name, family):
    levels = np.arange(256, dtype=np.uint8).reshape(16, 16)
    expected = cv2.applyColorMap(levels, getattr(cv2, f"COLORMAP_{name.upper()}"))[..., ::-1]
    for image in (levels, levels / np.float32(9) - 3):
        assert_image(run_op("image.Colormap", family, image=image, name=name), expected)


def test_composite(family):
    other, mask = np.ascontiguousarray(CAT[::-1]), CAT[..., 0] > 128
    assert_image(
        run_op("image.Composite", family, image=CAT, overlay=other, opacity=0.3),
        cv2.addWeighted(CAT, 0.7, other, 0.3, 0),
    )
    painted = run_op("image.Composite", family, image=CAT, overlay=[1, 2, 3], mask=mask)
    np.testing.assert_array_equal(painted, np.where(mask[..., None], [1, 2, 3], CAT))
    under, over = (np.dstack([each, each[..., 1]]) for each in (CAT, other))
    expected = PIL.Image.alpha_composite(PIL.Image.fromarray(under), PIL.Image.fromarray(over))
    assert_image(run_op("image.Composite", family, image=under, overlay=over), np.asarray(expected))


@pytest.mark.parametrize(
    ("ports", "expected"),
    [
        ({"left": 10, "top": 20, "width": 30, "height": 40}, CAT[20:60, 10:40]),
        ({"width": 101, "height": 100}, CAT[100:200, 175:276]),
        ({"left": 400, "top": -5, "height": 10}, CAT[:5, 400:]),
        ({"left": np.array(440.2), "top": np.array(7), "width": 30, "height": np.array(3)}, CAT[7:10, 440:]),
    ],
)
def test_crop(ports, expected, family):
    assert_image(run_op("image.Crop", family, image=CAT, **ports), expected, steps=0)


def test_letterbox(family):
    boxed, transform = run_op("image.Letterbox", family, ("image", "transform"), image=CAT, width=320)
    assert_image(
        boxed, cv2.copyMakeBorder(cv2.resize(CAT, (320, 213)), 53, 54, 0, 0, cv2.BORDER_CONSTANT, value=[114] * 3)
    )
    np.testing.assert_allclose(transform, [320 / 451, 213 / 300, 0, 53, 451, 300])


@pytest.mark.parametrize(("method", "border"), [("linear", "constant"), ("cubic", "reflect"), ("nearest", "edge")])
def test_warp(method, border, family):
    ports = {"image": CAT, "width": 400, "height": 350, "method": method, "border": border, "value": 30}
    mode = {"constant": cv2.BORDER_CONSTANT, "reflect": cv2.BORDER_REFLECT_101, "edge": cv2.BORDER_REPLICATE}[border]
    options = {"flags": getattr(cv2, f"INTER_{method.upper()}"), "borderMode": mode, "borderValue": [30] * 3}
    turn, tilt = cv2.getRotationMatrix2D((200, 140), 27, 0.9), np.array([[1.1, 0.2, -9], [0, 0.9, 12], [4e-4, 2e-4, 1]])
    for matrix, oracle in ((turn, cv2.warpAffine), (tilt, cv2.warpPerspective)):
        gaps = abs(
            run_op("image.Warp", family, matrix=matrix, **ports).astype(int)
            - oracle(CAT, matrix, (400, 350), **options)
        )
        assert np.mean(gaps > 1) < (1e-3 if method == "nearest" else 1e-9)  # float32 decides which way a half goes


def test_warp_cuts_a_rotated_box_out_upright(family):
    box = {"left": [10], "top": [50], "width": [60], "height": [20], "angle": [90]}
    assert_image(run_op("image.Warp", family, image=CAT, box=box), np.rot90(CAT[30:90, 30:50]), steps=0)
    assert run_op("image.Warp", family, image=CAT, box=box, height=10, multiple=8).shape == (10, 32, 3)


@pytest.mark.parametrize(
    ("op", "ports", "message"),
    [
        ("image.Threshold", {"method": "otsu"}, "one channel, not 3; image.Gray"),
        ("image.Median", {"size": 4}, "must be odd"),
        ("image.Crop", {"left": 999, "top": 0}, "outside the picture of 451 × 300"),
        ("image.Warp", {"matrix": [[1, 0], [0, 1]]}, "2×3 or 3×3"),
        ("image.Composite", {"overlay": CAT[:9]}, "does not fit the overlay"),
    ],
)
def test_what_an_op_cannot_take_is_named(op, ports, message):
    with pytest.raises(WorkflowError, match=message):
        run_op(op, image=CAT, **ports)
