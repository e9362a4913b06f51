"""Icons, colours and the few kinds of text. Colours come from the desktop's palette, so dark themes work."""

import functools
from pathlib import Path

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QColor, QFont, QIcon, QPainter, QPaintEvent, QPalette
from PySide6.QtWidgets import QLabel, QWidget

from agent.local.messages import Status

ICONS = Path(__file__).with_name("icons")
GREEN = QColor("#2a9d48")
AMBER = QColor("#cf7a00")


@functools.cache
def icon(name: str) -> QIcon:
    return QIcon(str(ICONS / f"{name}.svg"))


def icon_name(status: Status | None) -> str:
    return status.mood.value.replace(" ", "-") if status else "no-agent"


def faded(colour: QColor, opacity: float) -> QColor:
    return QColor(colour.red(), colour.green(), colour.blue(), round(opacity * 255))


def ink(widget: QWidget, opacity: float) -> QColor:
    return faded(widget.palette().color(QPalette.ColorGroup.Active, QPalette.ColorRole.Text), opacity)


def label(text: str = "", scale: float = 1, bold: bool = False) -> QLabel:
    """Always plain text: much of what is shown was written by other people."""
    made = QLabel(text)
    made.setTextFormat(Qt.TextFormat.PlainText)
    font = QFont(made.font())
    font.setPointSizeF(made.fontInfo().pointSizeF() * scale)
    font.setBold(bold)
    made.setFont(font)
    return made


class Note(QLabel):
    """Quieter text."""

    def __init__(self, wrap: bool = False) -> None:
        super().__init__(textFormat=Qt.TextFormat.PlainText, wordWrap=wrap)
        self._fade()

    def _fade(self) -> None:
        palette = QPalette()
        palette.setColor(QPalette.ColorRole.WindowText, ink(self, 0.66))
        self.setPalette(palette)

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() is QEvent.Type.PaletteChange:  # as when the desktop turns dark
            self._fade()


class Card(QWidget):
    """A rounded panel behind things that belong together."""

    def __init__(self, tint: QColor | None = None) -> None:
        super().__init__()
        self._tint = tint

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(faded(self._tint, 0.5) if self._tint else ink(self, 0.14))
            painter.setBrush(faded(self._tint, 0.14) if self._tint else self.palette().base().color())
            painter.drawRoundedRect(self.rect().toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 7, 7)
