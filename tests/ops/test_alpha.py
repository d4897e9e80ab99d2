"""Colour weighed by alpha, against Pillow and against OpenCV on premultiplied floats."""

import cv2
import numpy as np
import PIL.Image
import pytest
import skimage

from tests.support import run_op

COLOUR = skimage.data.chelsea()[100:160, 100:190]
ALPHA = np.clip(np.hypot(*np.ogrid[-30:30, -45:45]) * -40 + 1000, 0, 255).astype(np.uint8)  # a disc with a soft edge
SPRITE = np.dstack([np.where(ALPHA[..., None] > 0, COLOUR, np.uint8([0, 255, 0])), ALPHA])
KERNEL = [[0.25, 0.5], [0.125, 0.125]]
TURN = np.array([[1.5, 0.25, -20], [0, 1.5, -30]])
BACK = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


@pytest.mark.parametrize("channels", [[0, 1, 2, 3], [1, 3]], ids=["RGBA", "LA"])
@pytest.mark.parametrize(("method", "pillows"), [("linear", "BILINEAR"), ("cubic", "BICUBIC")])
def test_antialiased_resize_matches_pillow(method, pillows, channels, family):
    image = np.ascontiguousarray(SPRITE[..., channels])
    expected = np.asarray(PIL.Image.fromarray(image).resize((31, 20), PIL.Image.Resampling[pillows])).astype(float)
    found = run_op("image.Resize", family, image=image, width=31, height=20, method=method, antialias=True)
    # Pillow rounds premultiplied colours to 8 bits, and clips them between its passes, so compare what shows.
    assert abs(found[..., -1] - expected[..., -1]).max() <= 3
    assert (abs(found - expected)[..., :-1] * expected[..., -1:] / 255).max() <= 3


@pytest.mark.parametrize(
    ("op", "ports", "oracle"),
    [
        ("Resize", {"width": 45}, lambda x: cv2.resize(x, (45, 30))),
        ("Letterbox", {"width": 45, "height": 30}, lambda x: cv2.resize(x, (45, 30))),
        ("GaussianBlur", {"sigma": 1}, lambda x: cv2.GaussianBlur(x, (7, 7), 1)),
        ("Filter", {"kernel": KERNEL}, lambda x: cv2.filter2D(x, -1, np.array(KERNEL))),
        ("Warp", {"matrix": TURN, "inverse": True}, lambda x: cv2.warpAffine(x, TURN, (90, 60), flags=BACK)),
    ],
)
@pytest.mark.parametrize(("dtype", "white"), [("uint16", 65535), ("float32", 1)])
def test_premultiply_keeps_what_is_transparent_from_showing(op, ports, oracle, dtype, white, family):
    image, levels = (SPRITE * (white / 255)).astype(dtype), SPRITE / 255
    mixed = oracle(np.dstack([levels[..., :3] * levels[..., 3:], levels[..., 3]]))
    found = run_op(f"image.{op}", family, ("image",), image=image, premultiply=True, **ports) / white
    np.testing.assert_allclose(np.dstack([found[..., :3] * found[..., 3:], found[..., 3]]), mixed, atol=2e-5)
    assert not found[mixed[..., 3] == 0].any()
    plain = run_op(f"image.{op}", family, ("image",), image=image, **ports) / white
    np.testing.assert_allclose(plain, oracle(levels), atol=2e-5)


def test_a_picture_without_alpha_is_not_weighed():
    found, plain = (run_op("image.GaussianBlur", image=COLOUR, premultiply=each) for each in (True, False))
    np.testing.assert_array_equal(found, plain)
