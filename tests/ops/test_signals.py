"""Fourier transforms against NumPy's in float64, and the random operators against their distributions."""

import numpy as np
import pytest
from scipy import stats

from tests.support import load, relative_error, run_op

RANDOM = np.random.default_rng(0)
COUNT = 200_000


def parts(spectrum):
    return np.stack([spectrum.real, spectrum.imag], -1)


@pytest.mark.parametrize("length", [1, 255, 400, 509, 4096, 70_000])  # direct, split, and prime
@pytest.mark.parametrize("inverse", [0, 1])
def test_dft(length, inverse, family):
    x = RANDOM.standard_normal((2, length, 2), np.float32)
    expected = (np.fft.ifft if inverse else np.fft.fft)(x.astype(np.float64) @ [1, 1j])
    assert relative_error(run_op("DFT", family, input=x, inverse=inverse), parts(expected)) < 2e-6


def test_stft(family):
    x, window = RANDOM.standard_normal((2, 5000, 1), np.float32), np.hanning(400).astype(np.float32)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0].astype(np.float64), 400, 1)[:, ::160]
    spectrum = run_op("STFT", family, signal=x, frame_step=160, window=window)
    assert relative_error(spectrum, parts(np.fft.rfft(frames * window))) < 2e-6


@pytest.mark.parametrize(
    ("op", "ports", "distribution"),
    [
        ("RandomUniform", {"shape": [COUNT], "low": -1, "high": 3}, stats.uniform(-1, 4)),
        ("RandomNormal", {"shape": [COUNT], "mean": 2, "scale": 0.5}, stats.norm(2, 0.5)),
        ("RandomUniformLike", {"input": np.zeros(COUNT)}, stats.uniform()),
        ("RandomNormalLike", {"input": np.zeros(COUNT, np.float32)}, stats.norm()),
    ],
)
def test_draws_follow_their_distribution_and_are_independent(op, ports, distribution, family):
    draws = run_op(op, family, seed=1, **ports)
    assert stats.kstest(draws, distribution.cdf).pvalue > 0.001
    assert max(abs(np.corrcoef(draws[:-lag], draws[lag:])[0, 1]) for lag in (1, 2, 64)) < 4 / COUNT**0.5


def test_discrete_draws_have_their_shares(family):
    chances = np.float32([0, 0.1, 0.6, 0.3])
    coins = run_op("Bernoulli", family, input=np.tile(chances, (COUNT, 1)), seed=2)
    np.testing.assert_allclose(coins.mean(0), chances, atol=0.005)
    classes = run_op("Multinomial", family, input=np.log(chances[None] + 1e-30), sample_size=COUNT, seed=3)
    np.testing.assert_allclose(np.bincount(classes[0]) / COUNT, chances, atol=0.005)
    kept = run_op("Dropout", family, data=np.ones(COUNT, np.float32), ratio=0.75, training_mode=True, seed=4)
    assert set(kept) == {0, 4} and kept.mean() == pytest.approx(1, abs=0.02)


def test_a_seed_gives_the_same_draws_in_every_run_and_family(cpu):
    workflow = load("""
        nodes:
          seeded: {op: RandomUniform, with: {shape: [9], seed: 7}}
          free: {op: RandomUniform, with: {shape: [9]}}
          other: {op: RandomUniform, with: {shape: [9]}}
        outputs: {seeded: $seeded, free: $free, other: $other}
    """)
    executable = workflow.compile(cpu)
    runs = [executable.run(), executable.run(), workflow.compile(_family="gpu").run()]
    assert len({run["seeded"].numpy().tobytes() for run in runs}) == 1
    assert len({run[name].numpy().tobytes() for run in runs[:2] for name in ("free", "other")}) == 4
