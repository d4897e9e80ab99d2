"""Take the manual's pictures of the real window, off screen: python -m tests.editor.screenshots FOLDER"""

import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import onnx
from PySide6.QtCore import QPointF
from PySide6.QtWidgets import QApplication

from clflow.app.editor.views import theme
from clflow.app.editor.views.window import Window
from clflow.workflows import __file__ as examples
from tests.editor.hands import Hands, pause
from tests.resnet18 import resnet18

PARTS = Path(examples).parent / "data/parts.png"


def run(hands):
    hands.click(hands.window.toolbar.run)
    hands.settle()


def focus(hands, name, zoom):
    hands.canvas.zoom_by(zoom / hands.canvas.zoom)
    hands.canvas.centre_on(QPointF(*hands.session.board.cards[name].input_point(3)))
    pause()


def editor(hands):
    hands.window.choose_theme(theme.DARK)
    hands.open("edges")
    run(hands)
    hands.keys("Ctrl+0")
    hands.click(hands.card("smooth"))
    hands.excerpt()


def model(hands):
    hands.window.choose_theme(theme.LIGHT)
    onnx.save(resnet18(), "resnet18.onnx")
    hands.open(Path("resnet18.onnx").absolute())
    hands.canvas.commands.add_file(PARTS, (0, 0), hands.session.board.cards["x"])
    run(hands)
    hands.choose(hands.window.toolbar.colouring, "time")
    name = next(name for name, card in hands.session.board.cards.items() if card.face.op == "Relu")
    focus(hands, name, 0.8)
    hands.click(hands.card(name))
    hands.excerpt()


def timeline(hands):
    hands.window.choose_theme(theme.LIGHT)
    hands.open("two-devices")
    hands.keys("Ctrl+0")
    hands.choose(hands.chip("soft"), hands.session.devices.rows[-1][0])
    run(hands)
    hands.show_tab("Timeline")


def main(folder):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ |= {"QT_QPA_PLATFORM": "offscreen", "XDG_STATE_HOME": scratch, "XDG_CONFIG_HOME": scratch}
        os.environ["POCL_DEVICES"] = "pthread pthread"
        application = QApplication([])
        for scene in (editor, model, timeline):
            hands = Hands(Window(), (1600, 960) if scene is editor else (1280, 720))
            scene(hands)
            hands.window.status.clear()  # it names a temporary folder
            pause(1)
            hands.window.grab().save(str(folder / f"{scene.__name__}.png"))
            hands.window.files.close()
            hands.session.engines.close()
            hands.window.hide()
        application.quit()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
