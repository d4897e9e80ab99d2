"""Take the manual's pictures of the real window, off screen: python -m tests.editor.screenshots FOLDER"""

import os
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import onnx
from PySide6.QtWidgets import QApplication

from clflow.app.editor.views import theme
from clflow.app.editor.views.window import Window
from clflow.workflows import __file__ as examples
from tests.editor.hands import Hands, pause
from tests.editor.test_jobs import count_cells, gauge_parts
from tests.resnet18 import resnet18

PARTS = Path(examples).parent / "data/parts.png"


def run(hands):
    hands.click(hands.window.toolbar.run)
    hands.settle()


def editor(hands):
    gauge_parts(hands)
    hands.click(hands.named("Show all"))
    hands.press_button("Ops")
    for title, names in (
        ("Find the part", "read_image template match align"),
        ("Measure it", "caliper expression check"),
    ):
        hands.session.select(names.split())
        hands.canvas.frame()
        hands.set_field("Frame", title)
    hands.canvas.lay_out()
    hands.find("caliper")
    hands.keys("Ctrl+0")


def cells(hands):
    count_cells(hands)
    hands.find("threshold")
    hands.keys("Ctrl+0")


def traffic(hands):
    hands.open("count-traffic")
    hands.find("count")
    hands.session.player.go_to(74)
    hands.settle()
    hands.keys("Ctrl+0")


def model(hands):
    onnx.save(resnet18(), "resnet18.onnx")
    hands.open(Path("resnet18.onnx").absolute())
    hands.canvas.commands.add_file(PARTS, (0, 0), hands.session.board.cards["x"])
    run(hands)
    hands.canvas.lay_out()
    hands.choose(hands.window.toolbar.colouring, "time")
    hands.find("conv_4")
    hands.excerpt()


def timeline(hands):
    hands.open("two-devices")
    hands.find("soft")
    hands.canvas.commands.set_all("device", hands.session.devices.rows[-1][0])
    run(hands)
    hands.show_tab("Timeline")
    hands.keys("Ctrl+0")


def main(folder):
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ |= {"QT_QPA_PLATFORM": "offscreen", "XDG_STATE_HOME": scratch, "XDG_CONFIG_HOME": scratch}
        os.environ["POCL_DEVICES"] = "pthread pthread"
        application = QApplication([])
        for scene in (editor, cells, traffic, model, timeline):
            hands = Hands(Window(), (1600, 940) if scene is editor else (1280, 720))
            hands.window.choose_theme(theme.DARK if scene in (editor, traffic) else theme.LIGHT)
            scene(hands)
            hands.window.status.setText(hands.status.partition(" Wrote")[0])  # which names a temporary folder
            pause(1)
            hands.window.grab().save(str(folder / f"{scene.__name__}.png"))
            hands.window.files.close()
            hands.session.engines.close()
            hands.window.hide()
        application.quit()


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
