"""Scenes whose truth is known, for the examples that count and gauge, and for their tests."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

PIXEL_SIZE, Z_STEP = 0.65, 2.0  # µm


def cell_places(seed: int) -> NDArray[np.float64]:
    """The x, y and radius of 40 nuclei on 288 × 216 pixels. Half of them are in pairs that touch."""
    chance = np.random.default_rng(seed)
    cells = []
    for place, site in enumerate(chance.permutation(30)):
        centre = complex(site % 6 * 47 + 26, site // 6 * 42 + 24) + complex(*chance.uniform(-2, 2, 2))
        radii = chance.uniform(7.5, 9.5, 2)
        step = 0.44 * radii.sum() * np.exp(2j * math.pi * chance.random())
        for at, radius in zip([centre - step, centre + step] if place < 10 else [centre], radii, strict=False):
            cells.append((at.real, at.imag, radius))
    return np.array(cells)


def cells(seed: int, slices: int = 6) -> NDArray[np.uint8]:
    """A stack, in which each nucleus is bright in a few slices only."""
    chance = np.random.default_rng(seed)
    z, y, x = np.ogrid[:slices, :216, :288]
    stack = np.zeros((slices, 216, 288))
    for across, down, radius in cell_places(seed):
        focus = np.exp(-(((z - chance.integers(slices)) / 1.5) ** 2))
        disc = np.clip(radius + 0.5 - np.hypot(x - across, y - down), 0, 1)
        stack = np.maximum(stack, chance.uniform(150, 200) * focus * disc)
    return np.rint(chance.normal(stack + 14, 1 + stack / 40)).clip(0, 255).astype(np.uint8)


def bracket(
    size: tuple[int, int], x: float, y: float, angle: float, width: float = 40, hole: float = 24
) -> NDArray[np.float64]:
    """Levels from 0 to 1 of a block with a hole and a neck, whose template's centre is at (x, y)."""
    rows, columns = np.ogrid[: size[1], : size[0]]
    own = (columns - x + 1j * (rows - y)) * np.exp(-1j * math.radians(angle))
    block = np.maximum(abs(own.real + 30) - 35, abs(own.imag) - 40)
    neck = np.maximum(abs(own.real - 30) - 35, abs(own.imag) - width / 2)
    outside = np.maximum(np.minimum(block, neck), hole / 2 - abs(own - (-30 - 8j)))
    levels: NDArray[np.float64] = 0.5 - 0.3 * np.tanh(outside / 0.8)
    return levels


def photographed(levels: NDArray[np.float64], seed: int, noise: float = 4) -> NDArray[np.uint8]:
    """With some gain and offset, light that is up to a fifth stronger on one side, and noise."""
    chance = np.random.default_rng(seed)
    rows, columns = (np.linspace(-0.1, 0.1, size) * chance.uniform(-1, 1) for size in levels.shape)
    lit = levels * chance.uniform(130, 250) * (1 + rows[:, None] + columns) + chance.uniform(-15, 15)
    return np.rint(chance.normal(lit, noise)).clip(0, 255).astype(np.uint8)


# Each one's first frame, lane, speed in pixels a frame, and colour. The first two pass through each other.
CARS = (
    (2, 60, 5, (220, 60, 50)),
    (22, 70, -5, (240, 220, 90)),
    (10, 150, 6, (70, 140, 240)),
    (45, 150, 6, (235, 235, 235)),
    (20, 215, -4, (70, 200, 120)),
)
HIDDEN = (3, range(84, 94))  # a car, and the frames in which it is not seen. It crosses the middle in those.


def road(seed: int = 0, frames: int = 130) -> Iterator[NDArray[np.uint8]]:
    """Frames of 480 × 270. Three cars cross the middle to the right, and two to the left."""
    chance = np.random.default_rng(seed)
    ground = np.kron(chance.uniform(70, 90, (27, 48, 1)), np.ones((10, 10, 3)))
    ground[[108, 109, 184, 185], :] = 150
    for frame in range(frames):
        picture = ground.copy()
        for car, (first, lane, speed, colour) in enumerate(CARS):
            left = (-44 if speed > 0 else 480) + speed * (frame - first)
            if frame >= first and not (car == HIDDEN[0] and frame in HIDDEN[1]):
                picture[lane : lane + 24, max(0, left) : max(0, left + 44)] = colour
        yield picture.astype(np.uint8)
