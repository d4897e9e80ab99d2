"""Every frame of an animation can be read, as a viewer shows it."""

import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pillow_heif
import pytest

from clflow.ops.io import picture_decoding
from tests.ops.picture_files import (
    assert_cuts_give_pixels_or_failures,
    assert_same,
    failures,
    items,
    noise,
    picture,
    pictures,
    png,
    shown,
)
from tests.support import load

ANIMATIONS = ["GIF", "WEBP", "PNG", "AVIF", "HEIF"]

pillow_heif.register_heif_opener()


def animate(name, kind, count=4, size=16):
    """A square that moves over a still background, so that each frame stores only what changed."""
    frames = []
    for number in range(count):
        pixels = np.full((size, size, 3), 60, np.uint8)
        pixels[2:6, number % size : number % size + 4] = 250, 20, number
        frames.append(PIL.Image.fromarray(pixels))
    frames[0].save(name, kind, save_all=True, append_images=frames[1:], lossless=True, speed=10)


@pytest.mark.parametrize("kind", ANIMATIONS)
def test_each_frame_is_an_item_as_a_viewer_shows_it(kind):
    animate("a", kind)
    assert [item.name for item in items("a", frames="all")] == ["a#1", "a#2", "a#3", "a#4"]
    assert_same(np.stack(pictures("a", frames="all", mode="rgb")), shown("a"))


@pytest.mark.parametrize("kind", ANIMATIONS)
def test_by_default_an_animation_is_one_item_with_a_note(kind):
    animate("a", kind)
    with pytest.warns(UserWarning, match="only one frame of a is read; frames: all"):
        assert_same(picture("a", mode="rgb"), shown("a")[0])


def test_a_workflow_writes_each_frame():
    animate("a.gif", "GIF")
    workflow = load("""
        nodes:
          read: {op: io.ReadImage, with: {path: a.gif, frames: all, mode: rgb}}
          save: {op: io.WriteImage, with: {image: $read, path: "{stem}.png"}}
    """)
    assert [each.error for each in workflow.compile().stream()] == [None] * 4
    assert_same(np.concatenate([shown(f"out/a#{n}.png") for n in range(1, 5)]), shown("a.gif"))


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
def test_frames_are_right_in_any_order_and_from_threads(kind):
    animate("a", kind, count=40)
    found, order = items("a", frames="all", mode="rgb"), [*range(40), 39, 3, 30, 0]
    with ThreadPoolExecutor(4) as pool:
        frames = list(pool.map(lambda number: found[number].read().value, order))
    assert_same(np.stack(frames), shown("a")[order])


@pytest.mark.parametrize("kind", ["GIF", "WEBP", "PNG"])
def test_each_frame_is_drawn_once(kind):
    animate("a", kind, count=40)
    with mock.patch.object(picture_decoding, "decoded", wraps=picture_decoding.decoded) as decoded:
        assert len(pictures("a", frames="all")) == decoded.call_count == 40


@pytest.mark.parametrize("disposal", [0, 1, 2])
@pytest.mark.parametrize("default_image", [False, True])
def test_an_apngs_frames_show_through_and_are_disposed_of(disposal, default_image):
    layers = [PIL.Image.fromarray(each) for each in noise(3, 6, 8, 4)]
    first, *rest = [PIL.Image.new("RGBA", (8, 6), "red"), *layers] if default_image else layers
    first.save("a.png", save_all=True, append_images=rest, blend=1, disposal=disposal, default_image=default_image)
    expected = list(layers)
    if disposal == 0:
        expected[1] = PIL.Image.alpha_composite(expected[0], layers[1])
        expected[2] = PIL.Image.alpha_composite(expected[1], layers[2])
    found = np.stack(pictures("a.png", frames="all")).astype(int)
    assert len(found) == 3 + default_image
    visible = np.stack(expected)[..., 3] > 0
    assert np.abs(found[-3:] - np.stack(expected))[visible].max() <= 1


def test_an_apng_keeps_16_bits():
    deep = noise(3, 6, 8, 3, dtype="uint16")
    Path("a.png").write_bytes(imagecodecs.apng_encode(deep))
    assert_same(np.stack(pictures("a.png", frames="all")), deep)


def test_too_many_frames_are_refused():
    head = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)
    Path("a.png").write_bytes(png(head, b"acTL" + struct.pack(">II", 2**30, 0), b"IDAT" + zlib.compress(b"\0\0")))
    assert "over the limit of 1,000,000 planes or frames" in failures("a.png", frames="all")[0]


@pytest.mark.parametrize("kind", ANIMATIONS)
def test_an_animation_that_is_cut_short_gives_its_frames_or_fails(kind):
    animate("a.dat", kind)
    assert_cuts_give_pixels_or_failures("a.dat", cuts=400 if kind == "GIF" else 40)
