"""Colour and shape come out as a player shows the source."""

import warnings
from fractions import Fraction

import av
import numpy as np
import pytest

from tests.videos import ffmpeg, pattern, read_all, write_all

COLOURS = np.array(
    [(224, 32, 32), (60, 170, 70), (50, 80, 200), (210, 160, 130), (128, 128, 128), (0, 0, 0), (255,) * 3]
)


def patches(words, size="112x16"):
    """Make the video that `words` ends with, of the colours side by side."""
    width, height = map(int, size.split("x"))
    row = COLOURS[np.arange(width) * len(COLOURS) // width].astype(np.uint8)
    np.tile(row, (2 * height, 1, 1)).tofile("patches.rgb")
    ffmpeg(f"-f rawvideo -pix_fmt rgb24 -s {size} -i patches.rgb {words}")
    return words.split()[-1]


def colours_of(pixels):
    middles = (np.arange(len(COLOURS)) + 0.5) * pixels.shape[1] / len(COLOURS)
    return pixels[8, middles.astype(int)].astype(int)


def converted(transfer, primaries, matrix, white=203):
    # Without agamma=0, zscale applies HLG's system gamma to each channel, not to the luminance as BT.2100 does.
    source = "tin=bt709:pin=bt709:min=gbr:rin=pc:agamma=0"
    filters = f"format=gbrp,zscale={source}:t={transfer}:p={primaries}:m={matrix}:r=tv:npl={white},format=yuv420p10le"
    return patches(f"-vf {filters} -color_trc {transfer} -color_primaries {primaries} -colorspace {matrix} -qp 0 a.mp4")


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_gives_back_the_colours_that_it_was_made_of_with_one_note(transfer):
    with pytest.warns(UserWarning, match="tone-mapped") as notes:
        found = colours_of(read_all(converted(transfer, "bt2020", "bt2020nc"))[0].value)
    assert len(notes) == 1
    assert np.abs(found - COLOURS)[:-1].max() <= 5
    assert 240 <= found[-1].min() <= found[-1].max() < 250  # room is left for what is brighter than white


def test_highlights_keep_their_order_and_hue():
    with pytest.warns(UserWarning, match="tone-mapped"):
        found = colours_of(read_all(converted("smpte2084", "bt2020", "bt2020nc", white=1000))[0].value)
    assert found[4, 0] < found[3, 0] <= found[-1, 0]
    assert found[3] / found[3, 0] == pytest.approx(COLOURS[3] / COLOURS[3, 0], abs=0.02)


@pytest.mark.parametrize(("primaries", "matrix"), [("bt2020", "bt2020nc"), ("smpte432", "bt709")])
def test_wide_gamut_is_converted_with_no_note(primaries, matrix):
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        assert np.abs(colours_of(read_all(converted("bt709", primaries, matrix))[0].value) - COLOURS).max() <= 5


@pytest.mark.parametrize(
    ("size", "filters", "tags", "matrix"),
    [
        ("1280x16", "out_color_matrix=bt709", "", "bt709"),
        ("112x16", "out_color_matrix=bt601", "", "bt601"),
        ("1280x16", "out_color_matrix=bt601", "-colorspace smpte170m", "bt709"),
        ("112x16", "out_color_matrix=bt709:out_range=pc", "-colorspace bt709 -color_range pc", "bt601"),
    ],
    ids=["untagged HD", "untagged SD", "HD tagged BT.601", "full range"],
)
@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_colours_are_read_and_written_by_the_matrix_that_players_take(size, filters, tags, matrix, suffix):
    frames = read_all(
        patches(f"-vf scale={filters},format=yuv420p,setparams=colorspace=unknown {tags} -qp 0 a.mp4", size)
    )
    assert np.abs(colours_of(frames[0].value) - COLOURS).max() <= 3
    name = write_all(frames, f"b{suffix}")
    for told in ("auto", matrix):  # a player that heeds the tag, and one that goes by the size
        shown = ffmpeg(f"-i {name} -frames 1 -vf scale=in_color_matrix={told} -f rawvideo -pix_fmt rgb24 -")
        assert np.abs(colours_of(np.frombuffer(shown, np.uint8).reshape(16, -1, 3)) - COLOURS).max() <= 6


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
@pytest.mark.parametrize(("aspect", "fps"), [(Fraction(32, 27), None), (Fraction(8, 9), 10)])
def test_the_pixels_shape_is_kept_in_every_format(suffix, aspect, fps):
    name = write_all(read_all(pattern(f"-vf setsar={aspect} a.mp4", "72x48", 0.2)), f"b{suffix}", fps)
    assert f"#sar 0: {aspect}\n" in ffmpeg(f"-xerror -i {name} -f framecrc -").decode()
    with av.open(name) as container:
        assert "title" not in container.streams.video[0].metadata
    assert [each.metadata.moment.aspect for each in read_all(name)] == [aspect] * 5
