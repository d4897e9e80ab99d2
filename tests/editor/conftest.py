"""A real window with its engine, off screen, and with settings of its own."""

import os

import pytest

os.environ["QT_QPA_PLATFORM"] = "offscreen"


@pytest.fixture(autouse=True)
def _own_home(tmp_path, monkeypatch):
    for name in ("STATE", "CONFIG"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(tmp_path / f".{name.lower()}"))


@pytest.fixture
def start(qtbot):
    """Opens another window each time that it is called."""
    from clflow.app.editor.views.window import Window
    from tests.editor.hands import Hands

    windows = []

    def started(size=(1700, 1000)):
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
