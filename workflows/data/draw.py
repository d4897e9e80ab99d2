"""Draw the examples' sample pictures and videos: python workflows/data/draw.py"""

import math
import random
from pathlib import Path

import av
import tifffile
from PIL import Image, ImageDraw

from clflow.workflows.data import scenes

HERE = Path(__file__).parent
WIDTH, HEIGHT = 960, 600
FINE = 4  # drawn this much larger and then reduced, for smooth outlines


def draw_parts() -> Image.Image:
    """Washers and nuts on an unevenly lit belt."""
    chance = random.Random(7)
    light = Image.radial_gradient("L").resize((WIDTH * FINE, HEIGHT * FINE))
    belt = Image.composite(
        Image.new("RGB", light.size, (22, 26, 32)), Image.new("RGB", light.size, (58, 66, 76)), light
    )
    metal, shapes = belt.copy(), Image.new("L", belt.size)
    paint, outline = ImageDraw.Draw(metal), ImageDraw.Draw(shapes)
    for row in range(3):
        for column in range(5):
            x = ((column + 0.5) * WIDTH / 5 + chance.uniform(-18, 18)) * FINE
            y = ((row + 0.5) * HEIGHT / 3 + chance.uniform(-18, 18)) * FINE
            radius = chance.uniform(44, 70) * FINE
            paint.circle((x, y), radius + FINE, chance.choice([(204, 196, 170), (186, 194, 204), (208, 168, 92)]))
            if (row + column) % 3:
                outline.circle((x, y), radius, 255)
            else:
                outline.regular_polygon((x, y, radius), 6, math.floor(chance.uniform(0, 60)), 255)
            outline.circle((x, y), radius * 0.45, 0)
    return Image.composite(metal, belt, shapes).reduce(FINE)


def draw_belt() -> list[Image.Image]:
    """Two seconds in which one washer slides past parts that lie still."""
    still, frames = draw_parts().reduce(2), []
    for step in range(50):
        frames.append(still.copy())
        ImageDraw.Draw(frames[-1]).circle((40 + 8 * step, 100), 18, outline=(236, 120, 60), width=9)
    return frames


def save_video(name: str, pictures: list[Image.Image]) -> None:
    with av.open(HERE / name, "w") as video:
        stream = video.add_stream("libx264", 25, width=pictures[0].width, height=pictures[0].height)
        for picture in pictures:
            video.mux(stream.encode(av.VideoFrame.from_image(picture)))
        video.mux(stream.encode())


if __name__ == "__main__":
    draw_parts().save(HERE / "parts.png", optimize=True)
    save_video("belt.mp4", draw_belt())
    save_video("road.mp4", list(map(Image.fromarray, scenes.road())))
    calibration = {"axes": "ZYX", "unit": "um", "spacing": scenes.Z_STEP}
    scale = (1 / scenes.PIXEL_SIZE,) * 2
    tifffile.imwrite(
        HERE / "cells.tif", scenes.cells(0), imagej=True, resolution=scale, metadata=calibration, compression="zlib"
    )
    template = scenes.bracket((150, 100), 74.5, 49.5, 0)
    Image.fromarray((template * 255).round().astype("uint8")).save(HERE / "bracket-template.png", optimize=True)
    photo = scenes.photographed(scenes.bracket((400, 300), 215.3, 141.6, 17), seed=0, noise=2)
    Image.fromarray(photo).save(HERE / "bracket.png", optimize=True)
