"""The owner's window: the state and its reason on top, and three pages below."""

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QCloseEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QHBoxLayout, QLabel, QMenu, QPushButton, QTabWidget, QVBoxLayout, QWidget

from agent.gui import look
from agent.gui.actions import Actions, rule
from agent.gui.activity import ActivityPage
from agent.gui.draft import Draft, SaveBar
from agent.gui.link import Link
from agent.gui.schedule import SchedulePage
from agent.gui.settings import SettingsPage
from agent.local.messages import Status
from fallow.command import one_line

_NO_AGENT = "To find out why, run this in a terminal: fallow-agent doctor"


def _detail(status: Status) -> str:
    return "  ·  ".join(filter(None, [one_line(status.machine), rule(status)]))


class Window(QWidget):
    closed = Signal()

    def __init__(self, link: Link, actions: Actions) -> None:
        super().__init__()
        self._link, self._actions = link, actions
        self.setWindowTitle("Fallow")
        layout = QVBoxLayout(self)
        layout.setContentsMargins(16, 16, 16, 14)
        layout.setSpacing(12)
        layout.addLayout(self._header(actions))

        self._notice, self._trouble = look.Card(look.AMBER), look.label()
        self._trouble.setWordWrap(True)
        QVBoxLayout(self._notice).addWidget(self._trouble)
        layout.addWidget(self._notice)

        draft = Draft(link)
        self._pages = QTabWidget(documentMode=True)
        self._pages.setAccessibleName("Pages")
        self._pages.addTab(ActivityPage(link), "&Activity")
        self._pages.addTab(SettingsPage(draft), "S&ettings")
        self._pages.addTab(SchedulePage(draft), "Sc&hedule")
        layout.addWidget(self._pages, 1)
        self._pages.setFocus()
        save_bar = SaveBar(draft)
        layout.addWidget(save_bar)
        save_bar.offer(False)
        self._pages.currentChanged.connect(lambda page: save_bar.offer(page > 0))

        for keys in ("Escape", "Ctrl+W"):
            QShortcut(QKeySequence(keys), self).activated.connect(self.close)
        link.changed.connect(self._show)
        line = self.fontMetrics().height()
        self.resize(QSize(51 * line, 41 * line).boundedTo(self.screen().availableSize() * 0.9))

    def _header(self, actions: Actions) -> QHBoxLayout:
        self._icon, self._reason, self._detail = QLabel(), look.label(scale=1.35, bold=True), look.Note(wrap=True)
        self._reason.setWordWrap(True)
        text = QVBoxLayout()
        text.setSpacing(2)
        text.addWidget(self._reason)
        text.addWidget(self._detail)

        self._resume = QPushButton(actions.resume.text())
        self._resume.clicked.connect(actions.resume.trigger)
        self._snooze = QPushButton("Snoo&ze")
        self._snooze.setMenu(menu := QMenu(self._snooze))
        actions.add_to(menu)

        header = QHBoxLayout()
        header.setSpacing(12)
        header.addWidget(self._icon)
        header.addLayout(text, 1)
        header.addWidget(self._resume)
        header.addWidget(self._snooze)
        return header

    def _show(self) -> None:
        link, status = self._link, self._link.status
        self._icon.setPixmap(look.icon(look.icon_name(status)).pixmap(QSize(40, 40), self.devicePixelRatio()))
        self._icon.setAccessibleName(status.mood.value if status else "no agent")
        self._reason.setText(one_line(link.reason))
        self._detail.setText(_detail(status) if status else _NO_AGENT)
        self._resume.setVisible(self._actions.resume.isEnabled())
        self._snooze.setEnabled(self._actions.snoozes[0].isEnabled())
        self._trouble.setText(one_line(link.trouble))
        self._notice.setVisible(bool(link.trouble))

    def present(self) -> None:
        self.setWindowState(self.windowState() & ~Qt.WindowState.WindowMinimized)
        self.show()
        self.raise_()
        self.activateWindow()

    def closeEvent(self, event: QCloseEvent) -> None:
        self.closed.emit()
