"""The page with the weekly schedule: a table of hours, so the keyboard and screen readers can walk it."""

import calendar
from collections.abc import Callable

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, Qt
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QHeaderView,
    QPushButton,
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

from agent.gui import look
from agent.gui.draft import LOCKED, Draft
from agent.policy.choices import ALWAYS, HOURS_IN_A_WEEK

_NIGHTS = "1" * 7 + "0" * 12 + "1" * 5
PRESETS = {"Any &time": ALWAYS, "&Nights and weekends": _NIGHTS * 5 + "1" * 48, "Nights &only": _NIGHTS * 7}
_HELP = "Click or drag to change hours. Or move with the arrow keys, add Shift to select several, and press Space."


def _hour(index: QModelIndex | QPersistentModelIndex) -> int:
    return index.row() * 24 + index.column()


class _Painter(QStyledItemDelegate):
    def __init__(self, grid: "_Grid") -> None:
        super().__init__(grid)
        self._grid = grid

    def paint(
        self, painter: QPainter, option: QStyleOptionViewItem, index: QModelIndex | QPersistentModelIndex
    ) -> None:
        grid = self._grid
        marked = grid.hasFocus() and option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_HasFocus)
        allowed = look.faded(look.GREEN, 0.8 if grid.isEnabled() else 0.4)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(look.ink(grid, 0.9), 2) if marked else QPen(Qt.PenStyle.NoPen))
        painter.setBrush(allowed if grid.hours[_hour(index)] == "1" else look.ink(grid, 0.08))
        painter.drawRoundedRect(option.rect.adjusted(1, 1, -1, -1), 3, 3)
        painter.restore()


class _Grid(QTableWidget):
    def __init__(self, edited: Callable[[str], None]) -> None:
        super().__init__(7, 24)
        self.hours, self._edited, self._first = "", edited, 0
        self.itemSelectionChanged.connect(self._note_first)
        self.setAccessibleName("Hours when jobs may run")
        self.setItemDelegate(_Painter(self))
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setCornerButtonEnabled(False)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setStyleSheet(
            "QTableView, QHeaderView, QHeaderView::section, QTableCornerButton::section"
            "{ background: transparent; border: none; selection-background-color: transparent; }"
            "QHeaderView::section:vertical { padding-right: 8px; }"
        )
        self.setVerticalHeaderLabels(list(calendar.day_abbr))
        self.setHorizontalHeaderLabels([f"{hour:02}" for hour in range(24)])
        for header in (self.horizontalHeader(), self.verticalHeader()):
            header.setMinimumSectionSize(self.fontMetrics().horizontalAdvance("000"))
            header.setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
            header.setSectionsClickable(False)
        for hour in range(HOURS_IN_A_WEEK):
            self.setItem(*divmod(hour, 24), QTableWidgetItem())
        self.setCurrentCell(0, 0)
        self.display(ALWAYS)

    def display(self, hours: str) -> None:
        if hours == self.hours:
            return
        self.hours = hours
        for hour, allowed in enumerate(hours):
            name = (
                f"{calendar.day_name[hour // 24]} {hour % 24:02}:00, {'jobs may run' if allowed == '1' else 'no jobs'}"
            )
            self.model().setData(self.model().index(*divmod(hour, 24)), name, Qt.ItemDataRole.AccessibleTextRole)

    def _flip(self) -> None:
        """The selected hours all become what the first of them is not."""
        chosen = {_hour(index) for index in self.selectedIndexes()} or {_hour(self.currentIndex())}
        new = "0" if self.hours[self._first if self._first in chosen else min(chosen)] == "1" else "1"
        self._edited("".join(new if hour in chosen else old for hour, old in enumerate(self.hours)))

    def _note_first(self) -> None:
        if len(selected := self.selectedIndexes()) == 1:
            self._first = _hour(selected[0])

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        super().mouseReleaseEvent(event)
        if event.button() is Qt.MouseButton.LeftButton and self.selectedIndexes():
            self._flip()
            self.clearSelection()

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        """Two quick clicks are two clicks."""
        self.mousePressEvent(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space:
            self._flip()
        else:
            super().keyPressEvent(event)


class SchedulePage(QWidget):
    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self._draft = draft
        self._total, self._help, self._grid = look.Note(), look.Note(wrap=True), _Grid(self._edit)
        title = QHBoxLayout()
        title.addWidget(heading := look.label("Hours when &jobs may run", bold=True), 1)
        title.addWidget(self._total)
        heading.setBuddy(self._grid)

        self._controls: list[QWidget] = [self._grid]
        presets = QHBoxLayout()
        for text, hours in PRESETS.items():
            presets.addWidget(button := QPushButton(text))
            button.clicked.connect(lambda _=False, hours=hours: self._edit(hours))
            self._controls.append(button)
        presets.addStretch()

        inside = QVBoxLayout(card := look.Card())
        inside.setContentsMargins(14, 12, 14, 14)
        inside.setSpacing(12)
        inside.addLayout(title)
        inside.addWidget(self._grid, 1)
        inside.addWidget(self._help)
        inside.addLayout(presets)
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 12, 0, 0)
        layout.addWidget(card)
        draft.changed.connect(self._show)

    def _edit(self, hours: str) -> None:
        self._draft.edit("schedule", hours)

    def _show(self) -> None:
        draft = self._draft
        for control in self._controls:
            control.setEnabled(draft.is_editable("schedule"))
        if draft.limits:
            self._grid.display(draft.choices.schedule)
            self._total.setText(f"{self._grid.hours.count('1')} of {HOURS_IN_A_WEEK} hours are filled in")
            self._help.setText(f"{LOCKED}." if draft.is_locked("schedule") else _HELP)
            self._grid.setAccessibleDescription(self._help.text())
