"""Videos in and out: timing, rotation, odd sizes, sound, and damage."""

import itertools
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from clflow.dataflow import WorkflowError
from tests.support import files_in, load
from tests.videos import frame_of, frames_of, make_video, sound_of, steady

UNEVEN = [Fraction(time, 1000) for time in (0, 40, 80, 100, 250, 260, 500, 540)]


def copy(source, target="copy.mp4", reading="", writing="", mode="pipeline", out="out"):
    workflow = load(f"""
        nodes:
          read: {{op: io.ReadVideo, with: {{path: {source}{reading}}}}}
          save: {{op: io.WriteVideo, with: {{frame: $read, path: "{target}"{writing}}}}}
    """)
    return list(workflow.compile(mode=mode).stream(out=out))


def assert_frames(frames, numbers, size=(48, 64)):
    assert len(frames) == len(numbers)
    for pixels, number in zip(frames, numbers, strict=True):
        assert np.abs(pixels.astype(int) - frame_of(number, size)).mean() < 3


@pytest.mark.parametrize("times", [steady(12, Fraction(30_000, 1001)), UNEVEN], ids=["fractional", "variable"])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_timing_is_kept(times, suffix):
    results = copy(make_video("in.mp4", times), f"copy{suffix}")
    frames = frames_of(f"out/copy{suffix}")
    assert [result.name for result in results] == [f"in.mp4#{number + 1}" for number in range(len(times))]
    assert list(frames) == (times if suffix == ".mp4" else pytest.approx(times, abs=1e-3))  # Matroska counts ms
    assert_frames(frames.values(), range(len(times)))


def test_a_slice_keeps_its_pace():
    copy(make_video("in.mp4", steady(20), sound="aac"), reading=", start: 5, stop: 15, step: 3")
    frames = frames_of("out/copy.mp4")
    assert list(frames) == steady(4, Fraction(25, 3))
    assert_frames(frames.values(), [5, 8, 11, 14])
    assert 20 <= len(sound_of("out/copy.mp4")) <= 24  # 0.48 s, in packets of 1,024 samples


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_rotation_tag_is_applied_as_opencv_does(rotation):
    copy(make_video("in.mp4", steady(3), rotation=rotation))
    expected = cv2.VideoCapture("in.mp4").read()[1][..., ::-1]
    assert np.abs(frames_of("out/copy.mp4")[0].astype(int) - expected).mean() < 3


def test_odd_sizes_are_kept():
    copy(make_video("in.mp4", steady(3), (37, 51)))
    assert_frames(frames_of("out/copy.mp4").values(), range(3), (37, 51))


def test_sound_is_copied_or_if_it_does_not_fit_encoded_anew():
    copy(make_video("in.mp4", steady(30), sound="aac"))
    assert sound_of("out/copy.mp4") == sound_of("in.mp4")
    with pytest.warns(UserWarning, match="encoded anew"):
        copy("in.mp4", "copy.webm")
    with av.open("out/copy.webm") as container:
        assert sum(each.samples for each in container.decode(audio=0)) == pytest.approx(29 / 25 * 48_000, rel=0.05)


@pytest.mark.filterwarnings("ignore:.*encoded anew")
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_each_video_of_a_folder_gets_its_own_and_modes_agree(suffix):
    Path("in").mkdir()
    make_video("in/a.mp4", steady(9), sound="aac")
    make_video("in/b.mkv", steady(5), (32, 32), aspect=2)
    Path("in/notes.txt").touch()
    for mode in ("sequential", "pipeline"):
        copy("in", f"{{stem}}{suffix}", mode=mode, out=mode)
    assert files_in("sequential") == files_in("pipeline")
    assert [len(frames_of(f"pipeline/{name}{suffix}")) for name in "ab"] == [9, 5]


def test_pictures_become_a_video_and_one_of_another_size_fails_alone():
    for number in range(4):
        cv2.imwrite(f"{number}.png", frame_of(number, (48, 64 - (number == 2)))[..., ::-1])
    workflow = load("""
        nodes:
          read: {op: io.ReadImage, with: {path: "*.png"}}
          save: {op: io.WriteVideo, with: {frame: $read, path: all.mp4, fps: 2}}
    """)
    assert ["this frame is 63 × 48" in str(x.error) for x in workflow.compile().stream()] == [False, False, True, False]
    assert list(frames_of("out/all.mp4")) == steady(3, 2)


@pytest.mark.parametrize("name", ["in.mp4", "in.mkv", "in.avi"])
def test_a_video_that_is_cut_short_says_so_and_keeps_what_it_has(name):
    make_video(name, steady(200), options={"movflags": "faststart"} if name == "in.mp4" else None)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * (1 if name == "in.avi" else 3) // 4])
    results = copy(name)
    assert f"{name} is cut short" in str(results[-1].error)
    assert 0 < len(frames_of("out/copy.mp4")) == sum(not result.error for result in results)


def test_what_is_no_video_fails_by_name():
    Path("a.mp4").write_text("ffconcat version 1.0\nfile b.mp4\n")
    make_video("b.mp4", steady(2))
    results = copy('"*.mp4"', "{stem}.mp4")
    assert [(x.name, bool(x.error)) for x in results] == [("a.mp4", True), ("b.mp4#1", False), ("b.mp4#2", False)]
    with pytest.raises(WorkflowError, match='gif" is not a video format'):
        copy("b.mp4", "copy.gif")


def test_a_mirror_tag_is_applied_and_the_pixels_aspect_is_kept():
    copy(make_video("in.mp4", steady(3), mirror=True, aspect=Fraction(4, 3)))
    assert np.abs(frames_of("out/copy.mp4")[0].astype(int) - frame_of(0)[:, ::-1]).mean() < 3
    with av.open("out/copy.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


def test_a_damaged_frame_fails_under_its_own_number():
    with av.open(make_video("in.mp4", steady(20))) as container:
        packets = [each for each in container.demux(video=0) if each.size]
        # One that is shown before a frame decoded earlier, and that is small enough for none to depend on it.
        lost = min((b for a, b in itertools.pairwise(packets) if b.pts < a.pts), key=lambda each: each.size)
        number = round(lost.pts * lost.time_base * 25)
    data = Path("in.mp4").read_bytes()
    Path("in.mp4").write_bytes(data[: lost.pos] + b"\xff" * lost.size + data[lost.pos + lost.size :])
    assert [result.name for result in copy("in.mp4") if result.error] == [f"in.mp4#{number + 1}"]


def test_joined_recordings_keep_all_their_frames_and_sound():
    Path("twice.ts").write_bytes(Path(make_video("in.ts", steady(25), sound="aac")).read_bytes() * 2)
    assert [result.error for result in copy("twice.ts")] == [None] * 50
    assert len(sound_of("out/copy.mp4")) == pytest.approx(2 * len(sound_of("in.ts")), abs=3)
