"""Cards and wires, by mouse and by keyboard alone."""

import itertools
from pathlib import Path

import pytest
from PySide6.QtCore import QPoint
from PySide6.QtGui import QColor, QGuiApplication

from clflow.app.editor.views import theme
from clflow.app.editor.views.painting import rect_of
from tests.editor.hands import until
from tests.support import PHOTOS, write

pytestmark = pytest.mark.slow

CHAIN = f"""
    nodes:
      read: {{op: io.ReadImage, with: {{path: {PHOTOS / "coffee.png"}}}}}
      gray: {{op: image.Gray, with: {{image: $read}}}}
      soft: {{op: image.GaussianBlur, with: {{image: $gray, sigma: 2}}}}
      mask: {{op: Greater, with: {{A: $soft, B: 99}}}}
      root: {{op: Sqrt}}
"""


def test_illegal_wires_are_refused_while_dragging(hands):
    hands.open(write(CHAIN))
    for source, target, reason in (("soft", "gray", "cycle"), ("mask", "root", "does not take bool")):
        hands.hold(hands.output(source), hands.card(target), hands.input(target))
        assert reason in hands.canvas.gesture.refusal
        hands.release(hands.input(target))
        assert reason in hands.status
    assert not hands.session.document.modified


def test_a_wire_is_picked_up_at_its_end(hands):
    hands.open(write(CHAIN))
    hands.drag(hands.input("soft"), hands.input("mask"))
    assert [hands.data["nodes"][name]["with"] for name in ("soft", "mask")] == [{"sigma": 2}, {"A": "$gray", "B": 99}]


def test_a_band_a_drag_a_copy_and_a_collapse(hands):
    hands.open(write(CHAIN))
    cards, before = hands.session.board.cards, hands.session.document.text
    hands.drag(hands.on_board(cards["gray"].x - 20, cards["gray"].y - 20), hands.card("soft"))
    assert hands.session.selection == ["gray", "soft"]
    hands.drag(hands.card("soft"), hands.card("soft") + QPoint(0, 60))
    assert hands.data["layout"]["gray"][1] > hands.data["layout"]["read"][1] + 40
    hands.keys("Ctrl+Z")
    assert hands.session.document.text == before

    hands.keys("Ctrl+C", "Ctrl+V")
    assert "gray: {op: image.Gray, with: {image: $read}}" in QGuiApplication.clipboard().text()
    assert hands.data["nodes"]["soft_2"]["with"]["image"] == "$gray_2"
    hands.keys("Ctrl+G", "Ctrl+0")
    hands.settle()
    hands.double_click(hands.card("group"))
    hands.settle()
    assert str(hands.face("soft_2").outputs[0][1]) == "u8 400×600×1"
    hands.click(hands.card("soft_2"))
    assert hands.excerpt().shape == (400, 600)
    hands.set_field("sigma", "5")
    assert hands.data["subflows"]["group"]["nodes"]["soft_2"]["with"]["sigma"] == 5
    hands.press_button("flow.yaml")
    assert "group" in hands.session.board.cards


def test_a_workflow_by_keyboard_alone(hands):
    hands.keys("Tab")
    hands.type("readim")
    hands.keys("Return", "Return")
    hands.type(str(PHOTOS / "coffee.png"))
    hands.keys("Return", "Esc")
    hands.checked()
    hands.keys("Tab")
    hands.type("gray")
    hands.keys("Return", "1")
    assert hands.excerpt().shape == (400, 600)
    hands.keys("Left", "Del")
    assert hands.data["nodes"] == {"gray": {"op": "image.Gray"}}


def test_a_value_becomes_an_input_and_the_command_names_the_file(hands):
    hands.open(write(CHAIN, "my flow.yaml"))
    hands.click(hands.card("soft"))
    hands.press_button("input")
    assert (hands.data["inputs"]["sigma"]["default"], hands.data["nodes"]["soft"]["with"]["sigma"]) == (2, "$sigma")
    hands.click(hands.window.toolbar.command)
    assert QGuiApplication.clipboard().text() == "run-workflow 'my flow.yaml'"


def test_the_yaml_tab_and_the_canvas_are_one_document(hands):
    hands.open(write(CHAIN))
    hands.keys("Alt+3", "Ctrl+End")
    hands.type("  more: {op: no.Such, with: {x: $gray")
    until(lambda: any("not valid YAML" in each.message for each in hands.window.problems.problems))
    assert "gray" in hands.session.board.cards
    hands.type("}}")
    until(lambda: "more" in hands.session.board.cards and "no.Such" in " ".join(hands.face("more").lines))
    hands.click(hands.card("soft"))
    hands.set_field("sigma", "3")
    hands.keys("Ctrl+S")
    assert hands.window.yaml.toPlainText() == Path("flow.yaml").read_text()
    assert "sigma: 3" in Path("flow.yaml").read_text()
    assert Path("flow.yaml").read_text().endswith("more: {op: no.Such, with: {x: $gray}}")


def test_a_change_on_disk_is_taken_or_asked_about(hands):
    hands.open(write(CHAIN))
    write(CHAIN.replace("root", "other"))
    until(lambda: "other" in hands.session.board.cards)
    hands.click(hands.card("other"))
    hands.keys("Del")
    write(CHAIN)
    hands.keys("Ctrl+S")
    assert "root" in Path("flow.yaml").read_text()
    hands.press_button("Keep mine")
    hands.keys("Ctrl+S")
    assert "Sqrt" not in Path("flow.yaml").read_text()


def test_a_plugin_is_not_imported_until_it_is_allowed(hands):
    Path("mine.py").write_text("open('ran', 'w').close()")
    hands.open(write(f"    plugins: [mine.py]\n{CHAIN}"))
    hands.click(hands.window.toolbar.run)
    hands.settle()
    assert not Path("ran").exists()
    hands.press_button("Allow its code")
    until(Path("ran").exists)


def test_the_theme_and_the_window_are_remembered_and_change_no_text(start):
    first = start((790, 600))
    first.window.choose_theme(theme.DARK)
    first.window.close()
    assert not first.session.document.modified
    window = start(None).window
    assert (window.session.theme, window.height()) == (theme.DARK, 600)


def test_a_first_window_fits_a_small_screen(start):
    window = start(size=None).window
    assert window.minimumSizeHint().width() < 1000 and window.minimumSizeHint().height() < 500
    room = window.screen().availableGeometry()
    assert room.top() + 30 < window.geometry().top() and window.geometry().bottom() < room.bottom()


def test_a_plugins_time_is_on_its_card(hands):
    Path("slow.py").write_text(
        "import time\nfrom clflow.ops import op\n@op('my.Slow')\ndef slow(x):\n    time.sleep(0.044)\n    return x"
    )
    hands.open(
        write(
            "plugins: [slow.py]\ninputs: {x: {type: tensor, shape: [9]}}\nnodes: {slow: {op: my.Slow, with: {x: $x}}}"
        )
    )
    hands.press_button("Allow its code")
    assert float(until(lambda: hands.face("slow").figure).removesuffix(" ms")) >= 44


def test_no_cards_of_an_example_overlap(hands):
    hands.click(hands.window.toolbar.live)
    for name in hands.window.start.buttons:
        hands.open(name)
        for first, second in itertools.combinations(hands.session.board.listed, 2):
            assert not rect_of(first).intersects(rect_of(second)), (name, first.face.name, second.face.name)


@pytest.mark.parametrize("colours", [theme.LIGHT, theme.DARK], ids=["light", "dark"])
def test_text_has_enough_contrast(colours):
    def luminance(colour):
        linear = (x / 12.92 if x <= 0.04045 else ((x + 0.055) / 1.055) ** 2.4 for x in QColor(colour).getRgbF()[:3])
        return sum(weight * x for weight, x in zip((0.2126, 0.7152, 0.0722), linear, strict=True)) + 0.05

    inks = (colours.text, colours.muted, colours.error, colours.good, colours.focus)
    grounds = (colours.window, colours.canvas, colours.card, colours.chip, colours.heat)
    for pair in [*itertools.product(inks, grounds), ("white", colours.accent)]:
        darker, lighter = sorted(map(luminance, pair))
        assert lighter / darker >= 4.5, pair


def test_a_card_warns_of_a_broadcast_that_makes_a_cube(hands):
    flow = """
        inputs: {x: {type: tensor, shape: [16, 16]}}
        nodes:
          blur: {op: image.GaussianBlur, with: {image: $x}}
          flat: {op: Div, with: {A: $x, B: $blur}}
    """
    hands.open(write(flow))
    assert hands.face("flat").warns and "broadcast to [16, 16, 16]" in " ".join(hands.face("flat").lines)
    assert not hands.face("blur").lines and not hands.session.findings.problems


def test_a_card_shows_a_free_size_by_its_name(hands):
    flow = """
        inputs: {x: {type: tensor, dtype: float32, shape: [1, tokens, sequence_length, past_length, 384]}}
        nodes: {soft: {op: Softmax, with: {input: $x}}}
    """
    hands.click(hands.window.toolbar.live)
    hands.open(write(flow))
    assert str(hands.face("soft").outputs[0][1]) == "f32 1×tokens×seq…×past…×384"
