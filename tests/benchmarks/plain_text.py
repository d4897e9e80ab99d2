"""Generate and transcribe with ONNX Runtime, as a script would: plain_text.py generate MODEL, or transcribe IN OUT"""

import json
import os
import sys
from pathlib import Path

import numpy as np
import onnxruntime

RATE, PIECE = 16000, 30 * 16000
START = [50258, 50259, 50359, 50363]


def session_of(path, *, in_turns=False):
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = len(os.sched_getaffinity(0)), 3
    settings.add_session_config_entry("session.force_spinning_stop", str(int(in_turns)))
    return onnxruntime.InferenceSession(path, settings, providers=["CPUExecutionProvider"])


def generated(session, prompt, count, stop=None, penalties=(0, 0), **given):
    """The likeliest tokens. `penalties` are added to the first one's scores, and to the others'."""
    declared = {each.name: each.shape for each in session.get_inputs()}
    pasts = [name for name in declared if name.startswith("past")]
    cache = {name: np.zeros((1, declared[name][1], 0, 64), np.float32) for name in pasts}
    wanted = [each.name for each in session.get_outputs() if "attentions" not in each.name]
    tokens, ids = [], np.array([prompt])
    while len(tokens) < count and tokens[-1:] != [stop]:
        made = {
            "input_ids": ids,
            "attention_mask": np.ones((1, len(prompt) + len(tokens)), np.int64),
            "use_cache_branch": np.array([bool(tokens)]),
        }
        logits, *presents = session.run(
            wanted, {name: x for name, x in made.items() if name in declared} | cache | given
        )
        cache |= {name: x for name, x in zip(pasts, presents, strict=True) if not tokens or "encoder" not in name}
        tokens.append(int((logits[0, -1] + penalties[min(1, len(tokens))]).argmax()))
        ids = np.array([tokens[-1:]])
    return tokens


def log_mel(samples):
    """As Whisper defines it."""
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    corners = np.where(mels < 15, mels * 200 / 3, 1000 * 6.4 ** ((mels - 15) / 27))
    hertz = np.arange(201) * 40
    filters = [np.interp(hertz, corners[n : n + 3], [0, 2 / (corners[n + 2] - corners[n]), 0]) for n in range(80)]
    padded = np.pad(np.pad(samples, (0, PIECE - len(samples))), 200, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, 400)[:PIECE:160] * np.float32(np.hanning(401)[:-1])
    decades = np.log10(np.maximum(np.float32(filters) @ np.square(abs(np.fft.rfft(frames))).T, 1e-10))
    return (np.maximum(decades, decades.max() - 8)[None] + 4) / 4


class Whisper:
    def __init__(self, folder):
        from tokenizers import Tokenizer

        self._encoder = session_of(folder / "onnx/encoder_model.onnx")
        self._decoder = session_of(folder / "onnx/decoder_model_merged.onnx")
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
        config = json.loads((folder / "generation_config.json").read_bytes())
        self._stop = config["eos_token_id"]
        self._penalties = np.zeros((2, 51865), np.float32)
        self._penalties[:, config["suppress_tokens"]] = self._penalties[0, config["begin_suppress_tokens"]] = -np.inf

    def __call__(self, samples):
        (heard,) = self._encoder.run(["last_hidden_state"], {"input_features": log_mel(samples)})
        tokens = generated(self._decoder, START, 444, self._stop, self._penalties, encoder_hidden_states=heard)
        return self._tokenizer.decode(tokens).strip()


def samples_of(file):
    import av

    with av.open(file) as container:
        resampler = av.AudioResampler("fltp", rate=RATE)
        frames = (each for frame in (*container.decode(audio=0), None) for each in resampler.resample(frame))
        return np.concatenate([frame.to_ndarray().mean(0) for frame in frames])


def pieces_of(samples):
    """Each ends in the quietest 0.2 s of its last five."""
    while len(samples) > PIECE:
        energy = np.cumsum(np.square(samples[PIECE - 5 * RATE : PIECE], dtype=float))
        end = PIECE - 5 * RATE + (energy[RATE // 5 :] - energy[: -RATE // 5]).argmin() + RATE // 10
        yield samples[:end]
        samples = samples[end:]
    yield samples


def transcribe(folder, out, model):
    whisper = Whisper(Path(model))
    Path(out).mkdir(exist_ok=True)
    for file in sorted(Path(folder).iterdir()):
        lines = list(map(whisper, pieces_of(samples_of(file))))
        Path(out, f"{file.stem}.txt").write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    if sys.argv[1] == "generate":
        generated(session_of(sys.argv[2]), list(range(100, 112)), 64)
    else:
        transcribe(*sys.argv[2:])
