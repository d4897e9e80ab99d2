"""The editor's two child processes, started as the window starts them, with no Qt. ./dev windows runs these too."""

import queue
import socket
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from clflow.app.editor.engine import answers, requests
from clflow.app.editor.engine.link import Link
from clflow.app.editor.model.document import Document
from tests.windows.support import JOB, assert_complete, own_folder, prepare, write  # noqa: F401

pytestmark = pytest.mark.slow


class Child:
    def __init__(self, **options):
        self._heard = queue.Queue()
        self.link = Link(lambda _, answer: self._heard.put(answer), **options)

    def answer(self, kind, request=None):
        if request:
            self.link.send(request)
        while not isinstance(answer := self._heard.get(timeout=300), kind):
            assert not isinstance(answer, answers.Died) and not getattr(answer, "failed", False), answer
        return answer


@pytest.fixture
def children():
    pair = Child(), Child(yields=True)
    yield pair
    for child in pair:
        child.link.kill()
        child.link.process.wait()


def test_one_child_checks_while_the_other_shows_runs_and_ends_with_the_window(children):
    checker, runner = children
    document = Document.open(Path(prepare(3)))
    pixels = np.random.default_rng(0).integers(0, 256, (900, 1200), np.uint8)  # more than a socket holds
    PIL.Image.fromarray(pixels).save("in/0.png")
    subject = requests.Subject(document.text, document.place)
    checked = checker.answer(answers.Checked, requests.Check(subject))
    assert not checked.problems and "less" in checked.forms

    assert not runner.answer(answers.Previewed, requests.Preview(subject)).problems
    wanted = requests.Inspect(("less", next(iter(checked.forms["less"]))), axes=(0, 1, 2))
    sight = runner.answer(answers.Sight, requests.Look("viewer", (wanted,)))
    np.testing.assert_array_equal(sight.excerpts[wanted].array[..., 0], 255 - pixels)

    runner.link.send(requests.RunAll(subject, Path("out").absolute()))
    while "done" not in (said := runner.answer(answers.Said)).text:
        assert not said.failed, said
    assert said.text.startswith("3 of 3 done")
    assert_complete(3)

    checker.link.process.kill()
    assert checker.answer(answers.Died).status != 0
    runner.link._channel._end.shutdown(socket.SHUT_RDWR)
    assert runner.link.process.wait(60) == 0


def test_a_saved_file_keeps_its_line_ends():
    document = Document.open(Path(write(JOB)))
    before = document.place.read_bytes()
    document.edit("Name", lambda root: root.update(name="Größe"))
    document.save()
    assert document.place.read_bytes().replace('name: "Größe"\r\n'.encode(), b"") == before


def test_a_crash_is_named_as_its_system_names_it():
    assert [answers.Died(status).cause for status in (3, 3221225477)] == ["exit status 3", "exception 0xC0000005"]
