"""A bar for each day's CPU hours."""

import datetime

from PySide6.QtCore import QLineF, QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from agent.gui import look, words
from agent.local.messages import Day

_WIDEST_BAR = 44


class WeekChart(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self._days: list[tuple[str, float]] = []
        self.setAccessibleName("CPU hours on each of the last seven days")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # so that a screen reader comes to it
        self.setMinimumHeight(6 * self.fontMetrics().height())

    def display(self, week: tuple[Day, ...]) -> None:
        self._days = [
            ("Today" if day is week[-1] else f"{datetime.date.fromisoformat(day.date):%a}", day.cpu_hours)
            for day in week
        ]
        self.setAccessibleDescription(", ".join(f"{name} {words.count(hours, 'hour')}" for name, hours in self._days))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._days:
            return
        line, step = self.fontMetrics().height() + 6, self.width() / len(self._days)
        ground, width = self.height() - line, min(_WIDEST_BAR, round(step * 0.6))
        most = max(1, *(hours for _, hours in self._days))
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for index, (name, hours) in enumerate(self._days):
                left, height = index * step, round((ground - line) * hours / most)
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(look.GREEN if index == len(self._days) - 1 else look.faded(look.GREEN, 0.6))
                painter.setClipRect(0, 0, self.width(), ground)  # which squares the bar's foot
                painter.drawRoundedRect(QRectF(round(left + (step - width) / 2), ground - height, width, ground), 4, 4)
                painter.setClipping(False)
                painter.setPen(look.ink(self, 1 if hours else 0.66))
                figure = f"{hours:,.1f}".removesuffix(".0") + " h"
                painter.drawText(QRectF(left, ground - height - line, step, line), Qt.AlignmentFlag.AlignCenter, figure)
                painter.setPen(look.ink(self, 0.66))
                painter.drawText(QRectF(left, ground, step, line), Qt.AlignmentFlag.AlignCenter, name)
            painter.setPen(look.ink(self, 0.2))
            painter.drawLine(QLineF(0, ground + 0.5, self.width(), ground + 0.5))
            if self.hasFocus():
                painter.setPen(self.palette().highlight().color())
                painter.setBrush(Qt.BrushStyle.NoBrush)
                painter.drawRoundedRect(self.rect().toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 4, 4)
