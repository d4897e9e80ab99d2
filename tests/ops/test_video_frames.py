"""Which frames a video has, and when: against the ffmpeg command, and with files that are damaged or cut."""

import os
import random
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from clflow.ops.errors import OpError
from clflow.ops.io import video_reading, video_timeline
from clflow.ops.io.video_reading import read_video
from tests.videos import ffmpeg, field_coded, make_video, pattern, read_all, steady

pytestmark = pytest.mark.slow

X264 = "-c:v libx264 -g 10"
X265 = "-c:v libx265 -x265-params log-level=none:keyint=10"
OPEN_GOPS = "-c:v libx264 -x264-params open-gop=1:keyint=10:scenecut=0:b-adapt=0"
INTERLACED = "-flags +ildct+ilme -pix_fmt yuv422p"  # FFmpeg's versions differ on the colour rows of 4:2:0 fields
DROPPED = "-vf select='not(between(n,5,9))' -vsync vfr"


def assert_as_ffmpeg(name):
    """The same frames at the same times, and no failed item."""
    results = read_all(name)
    assert [each for each in results if isinstance(each, OpError)] == []
    options = f"-xerror -i {name} -an -vsync passthrough"
    lines = ffmpeg(f"{options} -enc_time_base 1/90000 -f framecrc -").decode().splitlines()
    times = np.array([int(line.split(",")[2]) / 90_000 for line in lines if not line.startswith("#")])
    found = np.array([float(each.metadata.moment.time) for each in results])
    assert found - found[0] == pytest.approx(times - times[0], abs=1e-3)
    pixels = np.stack([each.value for each in results]).astype(int)
    expected = np.frombuffer(ffmpeg(f"{options} -f rawvideo -pix_fmt rgb24 -"), np.uint8).reshape(pixels.shape)
    assert np.abs(pixels - expected).mean(axis=(1, 2, 3)).max() < 2


@pytest.mark.parametrize(
    "words",
    [
        *(f"{X264} a.{ending}" for ending in ("avi", "flv", "m2ts", "h264", "asf")),
        f"{X264} {INTERLACED} a.mp4",
        f"{X264} {DROPPED} a.avi",
        f"{X265} a.hevc",
        f"-c:v mpeg2video -bf 2 {INTERLACED} a.vob",
        "-c:v mpeg2video -bf 2 a.mxf",
        f"-c:v mpeg4 {DROPPED} a.avi",
        "-c:v libxvid -bf 2 a.avi",
        "-c:v libaom-av1 -cpu-used 8 a.mkv",
        "a.ogv",
        "a.y4m",
    ],
)
def test_frames_and_times_are_ffmpegs(words):
    assert_as_ffmpeg(pattern(words))


@pytest.mark.parametrize(
    ("whole", "cutting"),
    [
        (f"{X264} a.mp4", "-ss 0.5 -i a.mp4 -t 0.3 -c copy b.mp4"),
        (f"{OPEN_GOPS} a.ts", "-i a.ts -ss 0.2 -c copy b.mkv"),
        (f"{X265} a.mp4", "-ss 0.5 -i a.mp4 -c copy b.mkv"),
    ],
    ids=["edit list", "open H.264", "open HEVC"],
)
def test_frames_before_the_start_of_a_trimmed_video_are_no_items(whole, cutting):
    pattern(whole)
    ffmpeg(cutting)
    assert_as_ffmpeg(cutting.split()[-1])


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_hidden_frames_are_no_items(codec):
    options = f"-c:v {codec} -b:v 200k -auto-alt-ref 1 -lag-in-frames 25 -cpu-used 4 -pass"
    pattern(f"{options} 1 -f null -", "128x96", 2)
    name = pattern(f"{options} 2 a.ivf", "128x96", 2)
    if codec == "libvpx-vp9":
        assert_as_ffmpeg(name)
        name = "split.nut"
        ffmpeg(f"-i a.ivf -c copy -bsf:v vp9_superframe_split {name}")
    with av.open(name) as container:
        assert sum(bool(packet.size) for packet in container.demux()) > 50
    assert_as_ffmpeg(name)


@pytest.mark.parametrize("name", ["a.h264", "a.ts", "a.mp4", "a.mkv"])
def test_two_fields_are_one_frame(name):
    Path("a.h264").write_bytes(field_coded(10))
    if name != "a.h264":
        with av.open("a.h264") as source, av.open(name, "w") as target:
            stream = target.add_stream_from_template(source.streams.video[0])
            for count, packet in enumerate(each for each in source.demux() if each.size):
                packet.stream = stream
                packet.time_base = Fraction(1, 50)
                packet.pts = packet.dts = count
                packet.duration = 1
                target.mux(packet)
    results = read_all(name)
    assert [each.value.mean() for each in results] == pytest.approx((np.arange(10) * 10 + 14) * 255 / 219, abs=2)
    assert [each.metadata.moment.time - results[0].metadata.moment.time for each in results] == steady(10)
    assert {each.metadata.moment.duration for each in results} == {Fraction(1, 25)}


def test_cover_art_and_a_smaller_stream_are_passed_over():
    pattern("-frames 1 cover.jpg", "320x240")
    pattern("small.mkv", "32x32", 2)
    pattern("main.mkv")
    marks = "-disposition:v:0 0 -disposition:v:1 0 -attach cover.jpg -metadata:s:t mimetype=image/jpeg"
    ffmpeg(f"-i small.mkv -i main.mkv -map 0 -map 1 -c copy {marks} all.mkv")
    assert [each.value.shape for each in read_all("all.mkv")] == [(48, 64, 3)] * 25


def test_frames_that_change_size_are_scaled_to_the_first_ones():
    parts = [Path(pattern(f"{X264} {size}.ts", size)).read_bytes() for size in ("64x48", "32x32")]
    Path("both.ts").write_bytes(b"".join(parts))
    with pytest.warns(UserWarning, match="change size"):
        results = read_all("both.ts")
    assert [each.value.shape for each in results] == [(48, 64, 3)] * 50
    assert [each.metadata.moment.time - results[0].metadata.moment.time for each in results] == steady(50)


@pytest.mark.parametrize("words", [f"{X264} a.mp4", f"{X265} a.mov", "-c:v libvpx-vp9 -cpu-used 8 a.webm"])
def test_a_usual_video_is_counted_by_decoding_one_frame(words, monkeypatch):
    decoded = []
    decode = video_timeline.decode

    def counting(file):
        for each in decode(file):
            decoded.append(each)
            yield each

    monkeypatch.setattr(video_timeline, "decode", counting)
    assert len(read_video(Path(pattern(words)).absolute()).items) == 25
    assert len(decoded) == 1


@pytest.mark.parametrize("words", ["-c:v mpeg4 a.avi", "-c:v mpeg4 a.mkv", "-c:v mpeg2video a.mov"])
def test_a_damaged_frame_keeps_its_number_where_frames_are_counted_by_decoding(words):
    name = pattern(f"-bf 2 {words}")
    whole = read_all(name)
    with av.open(name) as container:
        packets = [bytes(packet) for packet in container.demux() if packet.size]
    # They are stored as frames 0, 3, 1, 2, 6, 4, 5, and none depends on frame 4.
    Path(name).write_bytes(Path(name).read_bytes().replace(packets[5], b"\xff" * len(packets[5])))
    results = read_all(name)
    assert [number for number, each in enumerate(results) if isinstance(each, OpError)] == [4]
    for number in {*range(25)} - {4}:
        assert np.array_equal(results[number].value, whole[number].value)
        assert results[number].metadata == whole[number].metadata


@pytest.mark.parametrize(
    "words",
    [
        f"{X264} -movflags faststart a.mp4",
        f"{X264} -movflags frag_keyframe+empty_moov a.mp4",
        f"{X264} -live 1 a.mkv",
        *(f"{X264} a.{ending}" for ending in ("mkv", "avi", "flv", "ts")),
        f"{X265} a.ts",
        "-c:v mpeg2video -bf 2 a.vob",
        "-c:v mpeg2video -bf 2 a.mxf",
        "-c:v libvpx a.webm",
        *(f"a.{ending}" for ending in ("wmv", "ogv", "y4m", "gif", "mjpeg")),
    ],
)
def test_a_video_cut_anywhere_fails_and_gives_only_the_whole_ones_frames(words):
    file = Path(pattern(words, "128x96"))
    data = file.read_bytes()
    whole = [each.value for each in read_all(file)]
    kept = 0
    for length in random.Random(words).sample(range(len(data)), 12):
        file.write_bytes(data[:length])
        results = read_all(file)
        assert isinstance(results[-1], OpError), length
        for number, each in enumerate(results):
            if not isinstance(each, OpError):
                assert np.array_equal(each.value, whole[number]), (length, number)
                kept += 1
    assert kept > 25


@pytest.mark.parametrize("codec", [X264, X265])
def test_a_recording_that_ends_within_a_frame_says_so(codec):
    file = Path(pattern(f"{codec} a.ts", "128x96"))
    with av.open(file) as container:
        key = [packet for packet in container.demux() if packet.is_keyframe][-1]
    # Whole transport packets, so that the container itself cannot tell.
    file.write_bytes(file.read_bytes()[: key.pos + (key.size // 188 - 1) * 188])
    assert "cut short" in str(read_all(file)[-1])


def test_a_folder_takes_videos_by_their_content():
    Path("in").mkdir()
    pattern("-f flv in/bare -f h264 in/raw.bin in/a.ogv in/moving.gif", seconds=0.2)
    pattern("-frames 1 in/still.png -frames 1 in/still.jpg -frames 1 in/still.gif")
    ffmpeg("-f lavfi -i sine=d=0.2 in/sound.mp4")
    ffmpeg("-i in/sound.mp4 -i in/still.jpg -map 0 -map 1 -c:v copy in/song.mp3")
    Path("in/notes.txt").write_text("words and more words\n" * 500)
    Path("in/noise").write_bytes(random.Random(0).randbytes(20_000))
    Path("in/broken.mp4").write_text("no video")
    source = read_video(Path("in").absolute())
    assert {item.path.name for item in source.items} == {"bare", "raw.bin", "a.ogv", "moving.gif", "broken.mp4"}
    assert source.skipped == 7


def test_a_name_that_is_not_utf8_is_read():
    Path(make_video("a.mp4", steady(3))).rename(os.fsdecode(b"caf\xe9.mp4"))
    assert [each.value.shape for each in read_all(".")] == [(48, 64, 3)] * 3


def test_frames_over_the_limit_are_refused_by_their_header():
    Path("a.y4m").write_bytes(b"YUV4MPEG2 W16000 H16000 F25:1 C420\nFRAME\n")
    assert "over the limit of 250,000,000 pixels" in str(read_all("a.y4m")[0])


@pytest.mark.parametrize(
    ("words", "jumps"),
    [
        (f"{X264} a.mp4", True),
        (f"{X264} a.ts", True),
        (f"{OPEN_GOPS} a.mp4", False),
        ("-c:v libx264 -x264-params intra-refresh=1:keyint=8 a.mp4", False),
        (f"{X265} a.mkv", False),
        ("-c:v libvpx-vp9 -g 7 a.webm", True),
        ("-c:v mpeg2video -g 6 -bf 2 a.mpg", False),
    ],
)
def test_frames_read_in_any_order_are_those_read_in_turn(words, jumps, monkeypatch):
    monkeypatch.setattr(video_reading, "_WORTH_A_JUMP", 0)
    monkeypatch.setattr(video_reading, "_PASSED_OVER", 1)
    file = Path(pattern(words))
    expected = [each.value for each in read_all(file)]
    assert not jumps or len(video_timeline.survey(file).entries) > 1
    items = read_video(file).items
    for number in random.Random(0).sample(range(len(items)), len(items)):
        np.testing.assert_array_equal(items[number].read().value, expected[number])
