"""The light and the dark colours, and the style made of them."""

from dataclasses import dataclass
from functools import cache

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QFontDatabase, QGuiApplication, QPalette

from clflow.app.editor.model.categories import CATEGORIES

_KINDS = ("image", "tensor", "mask", "table", "text")


@dataclass(frozen=True)
class Theme:
    """Each of text, muted, error, good and warning reads on window, canvas, card and chip. Red is for what is wrong."""

    window: str
    canvas: str
    card: str
    chip: str
    line: str
    text: str
    muted: str
    error: str
    good: str
    warning: str
    accent: str
    focus: str
    heat: str
    hues: tuple[str, ...]  # green, violet, blue, indigo, cyan, pink, teal, olive, amber, gray

    @property
    def field(self) -> str:
        return self.canvas if self is DARK else self.card

    def alarm(self, warns: bool) -> str:
        return self.warning if warns else self.error

    def verdict(self, state: str) -> str:
        return {"passed": self.good, "rejected": self.error}.get(state, self.warning)

    @property
    def note(self) -> QColor:
        return self.heated(0.6)

    def category(self, name: str) -> str:
        return dict(zip(CATEGORIES, self.hues, strict=False)).get(name, self.muted)

    def wire(self, kind: str | None) -> str:
        return self.hues[(8, 2, 1, 6, 5)[_KINDS.index(kind)]] if kind in _KINDS else self.hues[9]

    def heated(self, share: float | None) -> QColor:
        """A card's colour."""
        cold, hot = QColor(self.card), QColor(self.heat)
        parts = zip(cold.getRgbF()[:3], hot.getRgbF()[:3], strict=True)  # type: ignore[index]
        return QColor.fromRgbF(*(low + (high - low) * (share or 0) for low, high in parts))


DARK = Theme(
    *("#1e222b", "#15181e", "#272c37", "#353c4b", "#3d4555", "#e8ebf1", "#b3bbca", "#ff9494", "#74d6a0"),
    *("#f5c064", "#2f68d6", "#93b4ff", "#503a10"),
    ("#52b788", "#b28dfa", "#57a7f0", "#8b95ff", "#4cc9e0", "#e387c5", "#5fd0c0", "#c9c363", "#f0b24a", "#8d97a8"),
)
LIGHT = Theme(
    *("#f5f6f9", "#e7eaf0", "#ffffff", "#e3e7ee", "#c3c9d4", "#1a1e26", "#4d5666", "#b01f18", "#136b3b"),
    *("#805000", "#2a60cc", "#2152b3", "#ffd98f"),
    ("#238a5a", "#8250df", "#1f74cf", "#4b56d8", "#0f8aa3", "#b84593", "#14897b", "#7f7a14", "#b87400", "#6d7788"),
)


def system_theme() -> Theme:
    return DARK if QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark else LIGHT


@cache
def font(pixels: int, *, bold: bool = False, fixed: bool = False) -> QFont:
    found = QFontDatabase.systemFont(QFontDatabase.SystemFont.FixedFont) if fixed else QFont(QGuiApplication.font())
    found.setPixelSize(pixels)
    found.setBold(bold)
    found.setHintingPreference(QFont.HintingPreference.PreferVerticalHinting)  # so that text scales with the canvas
    return found


def palette_of(theme: Theme) -> QPalette:
    palette = QPalette(QColor(theme.chip), QColor(theme.window))
    roles = QPalette.ColorRole
    colours = {
        theme.text: (roles.WindowText, roles.Text, roles.ButtonText, roles.ToolTipText),
        theme.field: (roles.Base, roles.ToolTipBase),
        theme.window: (roles.AlternateBase,),
        theme.muted: (roles.PlaceholderText,),
        theme.accent: (roles.Highlight, roles.Accent),
    }
    for colour, wanted in colours.items():
        for role in wanted:
            palette.setColor(role, QColor(colour))
    palette.setColor(roles.HighlightedText, QColor("white"))
    for role in colours[theme.text]:
        palette.setColor(QPalette.ColorGroup.Disabled, role, QColor(theme.hues[9]))
    return palette


def style_sheet(t: Theme) -> str:
    return f"""
        QWidget {{ font-size: 13px; }}
        QToolBar {{ border: 0; border-bottom: 1px solid {t.line}; padding: 5px 8px; spacing: 6px; }}
        QMenuBar, QStatusBar {{ border: 0; }}
        QToolBar, QMenuBar, QStatusBar {{ background: {t.window}; }}
        QStatusBar::item {{ border: 0; }}
        QPushButton, QToolButton {{ background: {t.chip}; border: 1px solid transparent; border-radius: 5px; }}
        QPushButton, QToolButton {{ padding: 4px 9px; }}
        QPushButton:hover, QToolButton:hover {{ border-color: {t.hues[9]}; }}
        QPushButton:focus, QToolButton:focus, QLineEdit:focus {{ border-color: {t.focus}; }}
        QToolButton:checked, QPushButton:checked, #run {{ background: {t.accent}; color: white; }}
        QToolButton::menu-indicator {{ image: none; }}
        #run {{ font-weight: bold; padding: 5px 20px; }}
        #small {{ padding: 0 5px; font-size: 11px; }}
        #link {{ background: transparent; color: {t.focus}; padding: 0; font-size: 12px; }}
        QLineEdit {{ background: {t.field}; border: 1px solid {t.line}; border-radius: 5px; padding: 3px 5px; }}
        #name {{ border-color: transparent; background: transparent; padding: 0; }}
        #name {{ font-size: 16px; font-weight: bold; }}
        #name:focus, #name:hover {{ border-color: {t.line}; }}
        QComboBox {{ background: {t.field}; border: 1px solid {t.line}; border-radius: 5px; padding: 3px 4px 3px 7px; }}
        QComboBox:focus {{ border-color: {t.focus}; }}
        QComboBox::drop-down {{ border: 0; }}
        QSlider {{ min-height: 18px; }}
        QSlider::groove {{ height: 4px; border-radius: 2px; background: {t.line}; }}
        QSlider::sub-page {{ border-radius: 2px; background: {t.accent}; }}
        QSlider::handle {{ width: 14px; margin: -5px 0; border-radius: 7px; background: {t.muted}; }}
        QSlider::handle:focus {{ background: {t.focus}; }}
        QScrollBar {{ background: {t.window}; width: 10px; height: 10px; }}
        QScrollBar::handle {{ background: {t.line}; border-radius: 3px; margin: 2px; }}
        QScrollBar::handle:vertical {{ min-height: 24px; min-width: 6px; }}
        QScrollBar::handle:horizontal {{ min-height: 6px; min-width: 24px; }}
        QScrollBar::add-line, QScrollBar::sub-line {{ width: 0; height: 0; }}
        QScrollBar::add-page, QScrollBar::sub-page {{ width: 0; height: 0; }}
        QTreeView, QListView, QScrollArea {{ background: {t.window}; border: 0; }}
        QTreeView::item, QListView::item {{ padding: 3px; }}
        QTableView, QPlainTextEdit {{ border: 0; gridline-color: {t.line}; }}
        QSpinBox {{ background: {t.field}; border: 1px solid {t.line}; border-radius: 5px; padding: 3px; }}
        QSpinBox {{ min-width: 44px; }}
        QHeaderView::section {{ background: {t.window}; color: {t.muted}; border: 0; padding: 2px 6px; }}
        QMainWindow::separator {{ background: {t.line}; width: 3px; height: 3px; }}
        QDockWidget {{ color: {t.muted}; font-size: 11px; }}
        QDockWidget::title {{ background: {t.window}; padding: 2px 0 0 8px; }}
        QProgressBar {{ border: 0; background: {t.chip}; text-align: center; max-height: 16px; }}
        QProgressBar::chunk {{ background: {t.accent}; }}
        #flat, #all, #passed, #rejected, #failed {{ background: transparent; padding: 3px 6px; }}
        #flat {{ color: {t.muted}; font-size: 12px; }}
        #flat:checked, #all:checked, #passed:checked, #rejected:checked, #failed:checked {{ background: {t.chip}; }}
        #flat:checked, #all {{ color: {t.text}; }}
        #passed {{ color: {t.good}; }}
        #rejected {{ color: {t.error}; }}
        #failed {{ color: {t.warning}; }}
        #notice {{ color: {t.warning}; background: {t.window}; border-radius: 5px; padding: 4px 9px; }}
        #figure {{ font-size: 56px; font-weight: bold; }}
        QSplitter::handle {{ background: {t.line}; }}
        QTabWidget::pane {{ border: 0; }}
        QTabBar::tab {{ color: {t.muted}; padding: 6px 14px; border-bottom: 2px solid transparent; }}
        QTabBar::tab:selected {{ color: {t.text}; border-color: {t.accent}; }}
        QTabBar::tab:selected:focus {{ background: {t.chip}; }}
        #muted {{ color: {t.muted}; font-size: 12px; }}
        #error {{ color: {t.error}; }}
        #heading {{ font-weight: bold; }}
        #banner, #search {{ background: {t.chip}; }}
        #banner QPushButton, #start QPushButton {{ background: {t.card}; }}
    """
