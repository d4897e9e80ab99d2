"""A real window with its engine, off screen, and with settings of its own."""

import os
from types import SimpleNamespace

import pytest

from tests.app import forked

os.environ["QT_QPA_PLATFORM"] = "offscreen"


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    for name in ("STATE", "CONFIG"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(tmp_path / f".{name.lower()}"))


@pytest.fixture
def start(qtbot, monkeypatch):
    """Opens another window each time that it is called."""
    from clflow.app.editor.engine import link
    from clflow.app.editor.views.window import Window
    from tests.editor.hands import Hands

    monkeypatch.setattr(link, "subprocess", SimpleNamespace(Popen=forked.editors_child, DEVNULL=None))
    monkeypatch.setattr(os, "setpriority", lambda *_: None)  # or the other tests would starve its engine
    windows = []

    def started(size=(2500, 1000)):
        windows.append(Window())
        return Hands(windows[-1], size)

    yield started
    for window in windows:
        window.files.close()
        window.session.engines.close()
        window.hide()
        window.deleteLater()


@pytest.fixture
def hands(start):
    return start()
