"""Sound is copied, encoded anew or left out, and stays in time; and a disk's error is not taken for its damage."""

import errno
import signal
import warnings
from pathlib import Path

import av
import numpy as np
import pytest

from tests.videos import ffmpeg, make_video, read_all, sound_of, steady, write_all

pytestmark = pytest.mark.slow

SUFFIXES = (".mp4", ".mov", ".mkv", ".webm")


def flash_and_beep(words):
    """A second of video that turns white, and of sound that starts, at 0.6 s."""
    picture = "color=black:s=32x32:r=25:d=1,geq=lum='16+219*gte(N,15)':cb=128:cr=128"
    ffmpeg(f"-f lavfi -i {picture} -f lavfi -i aevalsrc='gte(t,0.6)*sin(3000*t)/2':d=1:s=48000 {words}")
    return words.split()[-1]


def lags(name):
    """How many seconds after each flash its beep starts, as ffmpeg plays them."""
    picture = "-vf fps=1000:start_time=0,scale=2:2 -pix_fmt gray -f rawvideo picture.raw"
    sound = "-af aresample=8000:async=1:min_hard_comp=0.005:first_pts=0 -ac 1 -f f32le sound.raw"
    ffmpeg(f"-xerror -i {name} {picture} {sound}")
    white = np.fromfile("picture.raw", np.uint8)[::4] > 128
    flashes = (np.flatnonzero(white[1:] & ~white[:-1]) + 1) / 1000
    loud = np.flatnonzero(np.abs(np.fromfile("sound.raw", "<f4")) > 0.1) / 8000
    beeps = loud[np.diff(loud, prepend=-1) > 0.2]
    assert len(beeps) == len(flashes) > 0
    return (beeps - flashes).tolist()


def notes_of_writing(frames, name):
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        write_all(frames, name)
    return [str(note.message) for note in notes]


@pytest.mark.parametrize(
    ("words", "copied_to"),
    [
        ("-c:a aac a.ts", ".mp4 .mov .mkv"),
        ("-c:a libopus a.mp4", ".mp4 .mkv .webm"),
        ("-c:a flac a.mkv", ".mp4 .mkv"),
        ("-c:a libvorbis a.mkv", ".mkv .webm"),
        ("-c:a pcm_s16le -ar 8000 -c:v libx264 a.avi", ".mov .mkv"),
        ("-c:a ac3 -ac 6 a.vob", ".mp4 .mov .mkv"),
        ("-c:a wmav2 a.wmv", ""),
    ],
)
def test_sound_is_copied_or_encoded_anew_and_stays_in_time(words, copied_to):
    source = flash_and_beep(words)
    expected = lags(source)
    for start, suffix in zip((0, 5, 0, 5), SUFFIXES, strict=True):
        notes = notes_of_writing(read_all(source, start=start), f"b{suffix}")
        assert ["encoded anew" in note for note in notes] == ([] if suffix in copied_to else [True])
        assert lags(f"b{suffix}") == pytest.approx(expected, abs=0.01)
        with av.open(source) as before, av.open(f"b{suffix}") as after:
            assert after.streams.audio[0].codec_context.channels == before.streams.audio[0].codec_context.channels


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
def test_the_sound_of_joined_recordings_follows_their_frames(suffix):
    once = flash_and_beep("-af atrim=end=0.8 -c:v libx264 -c:a aac a.ts")
    Path("thrice.ts").write_bytes(Path(once).read_bytes() * 3)
    notes_of_writing(read_all("thrice.ts"), f"b{suffix}")
    assert lags(f"b{suffix}") == pytest.approx(lags(once) * 3, abs=0.025)  # a packet lasts 0.021 s


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_sound_of_an_unknown_codec_is_left_out_with_a_note(suffix):
    flash_and_beep("-map 0 -map 1 -map 1 -c:a:0 alac -c:a:1 aac a.mov")
    Path("a.mov").write_bytes(Path("a.mov").read_bytes().replace(b"alac", b"what"))
    notes = notes_of_writing(read_all("a.mov"), f"b{suffix}")
    assert notes[0] == "sound track 1 of a.mov can be neither copied nor converted, and is left out"
    assert lags(f"b{suffix}") == pytest.approx([0], abs=0.01)


@pytest.mark.parametrize("codec", ["aac", "eac3"])
def test_frames_from_after_the_sounds_end_are_written(codec):
    frames = read_all(flash_and_beep(f"-af atrim=end=0.3 -c:a {codec} a.ts"), start=20)
    for suffix in SUFFIXES:
        notes_of_writing(frames, f"b{suffix}")
        assert len(read_all(f"b{suffix}")) == 5


@pytest.mark.parametrize(("codec", "target"), [("aac", "b.webm"), ("eac3", "b.mp4")], ids=["encoded", "copied"])
def test_damaged_sound_fails_no_frame(codec, target):
    packet = sound_of(make_video("a.mp4", steady(25), sound=codec))[20]
    Path("a.mp4").write_bytes(Path("a.mp4").read_bytes().replace(packet, b"\x21" * len(packet)))
    assert "is damaged" in notes_of_writing(read_all("a.mp4"), target)[-1]
    assert len(read_all(target)) == 25


@pytest.mark.filterwarnings("ignore:.*encoded anew")
@pytest.mark.filterwarnings("error:.*damaged")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_is_an_error_wherever_it_strikes(suffix, capfd):
    resource = pytest.importorskip("resource")
    # Long enough that some of it is written while frames are still being added.
    frames = read_all(make_video("a.mov", steady(40, 2), (16, 16), sound="pcm_s16le", aspect=2), stop=14)
    size = Path(write_all(frames, f"b{suffix}")).stat().st_size
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    try:
        for room in (0, 300, size // 3, size // 2, size - 200, size - 1):
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
            with pytest.raises(OSError, match="too large") as caught:
                write_all(frames, f"b{suffix}")
            assert caught.value.errno == errno.EFBIG
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert capfd.readouterr().err == ""
