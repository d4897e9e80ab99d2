"""Reading and writing sound, and its spectrum."""

import wave
from pathlib import Path

import numpy as np
import pytest

from clflow.dataflow import WorkflowError
from clflow.ops.errors import OpError
from clflow.ops.io.audio_reading import read_audio
from tests.benchmarks.plain_text import log_mel
from tests.speech import ffmpeg
from tests.support import load, plans_made, relative_error, run_op


def tone(seconds, rate, hertz=440):
    return np.float32(0.5 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate))


def save_wav(name, samples, rate):
    with wave.open(name, "wb") as file:
        file.setparams((1 if samples.ndim == 1 else samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(np.rint(samples * 32768).astype("<i2").tobytes())


def read(name, **ports):
    return [item.read().value for item in read_audio(Path(name).absolute(), **ports).items]


@pytest.mark.parametrize(
    ("name", "options", "tolerance"),
    [
        ("a.wav", ["-c:a", "pcm_u8"], 0.02),
        ("a.WAV", ["-c:a", "pcm_s24le", "-f", "wav"], 1e-3),
        ("a.flac", [], 1e-3),
        ("a.aiff", [], 1e-3),
        ("a.mp3", [], 0.06),
        ("a.m4a", [], 0.05),
        ("a.opus", [], 0.05),
        ("a.mkv", ["-c:a", "pcm_f32le"], 1e-3),
    ],
)
def test_any_format_gives_the_mean_of_its_channels_at_the_rate_asked_for(name, options, tolerance):
    save_wav("source.wav", np.stack([tone(1, 44100), tone(1, 44100, 700)], 1), 44100)
    ffmpeg("-i", "source.wav", *options, name)
    ((samples, rate),) = read(name, rate=16000)
    expected = (tone(1, 16000) + tone(1, 16000, 700)) / 2
    assert (samples.dtype, rate) == (np.float32, 16000) and 16000 <= len(samples) < 16400
    assert relative_error(samples[500:15500], expected[500:15500]) < tolerance


def test_pieces_make_up_the_whole_in_any_order_and_end_at_pauses():
    samples = tone(10, 8000)
    samples[19_000:21_000] = samples[38_000:40_500] = 0
    save_wav("a.wav", samples, 8000)
    ((whole, _),) = read("a.wav")
    assert [len(piece) for piece, _ in read("a.wav", seconds=4)] == [32000, 32000, 16000]
    assert [len(piece) for piece, _ in read("a.wav", seconds=5)] == [40000, 40000]
    items = read_audio(Path("a.wav").absolute(), seconds=3, leeway=1).items
    pieces = {place: items[place].read().value[0] for place in (2, 0, 3, 1, *range(4, len(items)))}
    assert np.array_equal(np.concatenate([pieces[place] for place in sorted(pieces)]), whole)
    assert max(map(len, pieces.values())) <= 24000 and not pieces[0][-400:].any() and not pieces[1][-400:].any()


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.m4a", "a.aiff"])
def test_a_recording_that_is_cut_short_is_refused(name):
    save_wav("source.wav", tone(3, 16000), 16000)
    ffmpeg("-i", "source.wav", *(["-movflags", "faststart"] if "m4a" in name else []), name)
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size * 3 // 4])
    with pytest.raises(OpError, match=f"{name} is (cut short|not a recording, or is damaged)"):
        read(name)


def copied(source, target):
    workflow = load(f"""
        nodes:
          read: {{op: io.ReadAudio, with: {{path: {source}, seconds: 0.3, mono: false}}}}
          save: {{op: io.WriteAudio, with: {{audio: $read, rate: $read.rate, path: "{target}"}}}}
    """)
    return {result.name: result.error for result in workflow.compile().stream()}


@pytest.mark.parametrize("ending", ["wav", "flac", "mp3", "m4a", "ogg"])
def test_a_recordings_pieces_are_written_as_one_file(ending):
    save_wav("a.wav", np.stack([tone(1, 22050), tone(1, 22050, 700)], 1), 22050)
    assert not any(copied("a.wav", f"{{stem}}.{ending}").values())
    ffmpeg("-i", f"out/a.{ending}", "-ar", 22050, "back.wav")
    ((original, _),), ((back, _),) = read("a.wav", mono=False), read("back.wav", mono=False)
    if ending in ("wav", "flac"):
        assert np.array_equal(back, original)
    assert relative_error(back[500:21500], original[500:21500]) < 0.1


def test_in_a_folder_a_bad_file_fails_alone_and_an_empty_one_is_kept():
    Path("in").mkdir()
    save_wav("in/a.wav", tone(0.1, 8000), 8000)
    save_wav("in/empty.wav", tone(0, 8000), 8000)
    Path("in/bad.mp3").write_text("no sound")
    Path("in/notes.txt").write_text("no sound")
    errors = copied("in", "{stem}.wav")
    assert [name for name, error in errors.items() if error] == ["bad.mp3"] and len(errors) == 3
    assert [len(read(f"out/{name}.wav")[0][0]) for name in ("a", "empty")] == [800, 0]


def test_log_mel_is_whispers_at_any_length(family):
    workflow = load("inputs: {x: {type: tensor}}\nnodes: {y: {op: audio.LogMel, with: {audio: $x}}}\noutputs: {y: $y}")
    executable = workflow.compile(**family)
    for seconds in (0.5, 7.3):
        samples = tone(seconds, 16000) + np.float32(np.random.default_rng(0).normal(0, 0.01, round(seconds * 16000)))
        np.testing.assert_allclose(executable.run({"x": samples})["y"].numpy(), log_mel(samples), atol=2e-3)
    assert plans_made(executable) == 1


def test_log_mel_of_nothing_is_silence_and_of_too_much_is_refused():
    assert (run_op("audio.LogMel", audio=tone(0, 16000), seconds=0.1) == np.full((1, 80, 10), -1.5)).all()
    assert run_op("audio.LogMel", audio=tone(0, 16000), seconds=0).shape == (1, 80, 0)
    with pytest.raises(WorkflowError, match=r"16,000 samples are more than 0\.5 s"):
        run_op("audio.LogMel", audio=tone(1, 16000), seconds=0.5)
