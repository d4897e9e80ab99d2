"""The programs that are kept for a driver with no cache of its own."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from clflow.devices.binaries import Binaries


@pytest.fixture
def binaries():
    return Binaries(Path("cache"), most_bytes=3500)


@pytest.mark.parametrize("damage", [lambda x: x[:-1], lambda x: x[:5], lambda x: b"", lambda x: x[:-1] + b"?"])
def test_a_damaged_one_is_a_miss(damage, binaries):
    binaries.keep("a", b"code")
    assert binaries.find("a") == b"code"
    (path,) = Path("cache/binaries").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert binaries.find("a") is None


def test_anothers_file_is_a_miss(binaries):
    binaries.keep("a", b"code")
    binaries._path("a").rename(binaries._path("b"))
    assert binaries.find("b") is None


def test_those_used_longest_ago_go_first(binaries):
    for age, key in enumerate("abc"):
        binaries.keep(key, bytes(1000))
        os.utime(binaries._path(key), (age, age))
    binaries.find("a")
    binaries.keep("d", bytes(1000))
    assert [key for key in "abcd" if binaries.find(key)] == ["a", "c", "d"]


def test_runs_that_share_the_folder_never_see_half_of_one(binaries):
    def use(number):
        binaries.keep(str(number % 5), bytes([number % 5]) * 1000)
        return binaries.find("0")

    with ThreadPoolExecutor(4) as threads:
        assert set(threads.map(use, range(200))) - {None} == {bytes(1000)}


def test_a_folder_that_cannot_be_written_only_keeps_nothing(binaries):
    Path("cache").write_text("")
    binaries.keep("a", b"code")
    assert binaries.find("a") is None
