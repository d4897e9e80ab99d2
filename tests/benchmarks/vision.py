"""Time the ops that segment and locate, beside SciPy, scikit-image and OpenCV. No two pictures have one size."""

import tempfile
from contextlib import chdir

import cv2
import numpy as np
from scipy import ndimage
from skimage import feature, segmentation

from tests.benchmarks.contest import RANDOM, figures, first_output, heading, options, race, row
from tests.benchmarks.images import alone, levels, share
from tests.support import PHOTOS, load, relative_error

ORIGINALS = ("astronaut.png", "coffee.png", "ihc.png", "chelsea.png", "rocket.jpg", "motorcycle_left.png")


def size_of(pixels):
    width = int(np.sqrt(pixels) * RANDOM.uniform(1, 1.35))
    return width, int(pixels) // width


def photo(turn, pixels):
    """Enlarged, with a sensor's noise."""
    original = cv2.imread(PHOTOS / ORIGINALS[turn % len(ORIGINALS)], cv2.IMREAD_GRAYSCALE)
    large = cv2.resize(original, size_of(pixels), interpolation=cv2.INTER_CUBIC)
    return np.uint8(RANDOM.normal(large, 2).clip(0, 255))


def discs(_turn):
    """4 megapixels, of which 2,500 discs of radius 10 to 24 cover nearly half. Most touch another."""
    mask = np.zeros(size_of(4e6)[::-1], np.uint8)
    for x, y, radius in RANDOM.integers((0, 0, 10), (*mask.shape[::-1], 25), (2500, 3)).tolist():
        cv2.circle(mask, (x, y), radius, 1, -1)
    return {"read": mask.view(bool)}


def split(mask):
    depth = ndimage.distance_transform_edt(mask)
    places = feature.peak_local_max(depth, 7, exclude_border=False)
    markers = np.zeros(mask.shape, np.int32)
    markers[tuple(places.T)] = np.arange(len(places)) + 1
    return segmentation.watershed(-depth, markers, mask=mask)


def parted_otherwise(ours, peers):
    """The share of the peer's labelled pixels that are not in the label of ours that most of theirs are in."""
    pairs, counts = np.unique(peers[peers > 0].astype(np.int64) << 32 | ours[..., 0][peers > 0], return_counts=True)
    most = np.zeros(peers.max() + 1)
    np.maximum.at(most, pairs >> 32, counts)
    return 1 - most.sum() / counts.sum()


def sought(turn):
    """A photo, and 200 × 200 pixels from near its middle, turned. The peer gets them upright."""
    image = photo(turn, 2e6)
    left, top = (int(side * RANDOM.uniform(0.35, 0.55)) for side in image.shape[::-1])
    matrix = cv2.getRotationMatrix2D((left + 99.5, top + 99.5), RANDOM.uniform(-180, 180), 1)
    matrix[:, 2] -= (left, top)
    turned = cv2.warpAffine(image, matrix, (200, 200), flags=cv2.INTER_CUBIC)
    return {"read": image, "turned": turned, "_upright": image[top : top + 200, left : left + 200].copy()}


def upright_match(inputs):
    return np.array(cv2.minMaxLoc(cv2.matchTemplate(inputs["read"], inputs["_upright"], cv2.TM_CCOEFF_NORMED))[3])


def rows():
    """A name, our workflow, the peer, what makes a turn's inputs, and the error with its limit."""

    def gray(turn):
        return {"read": photo(turn, 4e6)}

    def on_picture(peer):
        return lambda inputs: peer(inputs["read"])

    exact = on_picture(lambda mask: ndimage.distance_transform_edt(mask)[..., None])
    yield "Distance, 4 megapixels; SciPy", alone("Distance", "mask"), exact, discs, (1e-7, relative_error)
    name = "SplitTouching, 4 megapixels; scikit-image"
    yield name, alone("SplitTouching", "mask"), on_picture(split), discs, (0.01, parted_otherwise)
    canny = on_picture(lambda x: cv2.Canny(x, 30, 80).view(bool))
    yield (
        "Canny, 4 megapixels; OpenCV",
        alone("Canny", low=30, high=80),
        canny,
        gray,
        (0, lambda x, y: share(x, y.view("u1") > 0)),
    )
    yield (
        "Clahe, 4 megapixels; OpenCV",
        alone("Clahe", limit=3),
        on_picture(cv2.createCLAHE(3).apply),
        gray,
        (1, levels),
    )
    match = load("""
        inputs: {read: {type: tensor}, turned: {type: tensor}}
        nodes:
          found: {op: vision.Match, with: {image: $read, template: $turned, angle: 180}}
          place: {op: Concat, with: {inputs: [$found.left, $found.top], axis: 0}}
        outputs: {place: $place}
    """)
    name = "Match at any angle, 200 pixels in 2 megapixels; one upright matchTemplate"
    yield name, match, upright_match, sought, (0.25, lambda ours, peers: abs(ours - peers).max())


def main():
    chosen = options(__doc__, 12)
    heading("Work; peer", "clflow, ms", "Peer, ms", "Ratio", "Error")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name, workflow, peer, made, limit in rows():
            if chosen.only in name:
                with workflow.compile(chosen.device) as executable:

                    def ours(inputs, run=first_output(executable)):  # noqa: B008
                        return run({name: each for name, each in inputs.items() if not name.startswith("_")})

                    race(name, ours, peer, [made(turn) for turn in range(2)], *limit)
                    row(name, *figures(*race(name, ours, peer, [made(turn) for turn in range(chosen.turns)], *limit)))


if __name__ == "__main__":
    main()
