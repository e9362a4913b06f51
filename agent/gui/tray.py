"""The icon in the system tray, with its tooltip and menu."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QMenu, QSystemTrayIcon

from agent.gui import look, words
from agent.gui.actions import Actions
from agent.gui.link import Link
from fallow.backoff import Backoff
from fallow.command import one_line

_WIDEST_LINE = 480


class _Icon(QSystemTrayIcon):
    def __init__(self, link: Link, actions: Actions, open_window: Callable[[], None]) -> None:
        super().__init__()
        self._link, self._open_window = link, open_window
        self._icon_name = ""
        self._menu = QMenu()
        self._menu.setAccessibleName("Fallow")
        self._reason = self._menu.addAction("")  # GNOME's tray has no tooltips
        self._reason.setEnabled(False)
        self._menu.addSeparator()
        actions.add_to(self._menu)
        self._menu.addAction(actions.resume)
        self._menu.addSeparator()
        self._menu.addAction("&Open Fallow").triggered.connect(open_window)
        self.setContextMenu(self._menu)
        self.activated.connect(self._clicked)
        link.changed.connect(self._show)
        self._show()
        self.show()

    def _clicked(self, how: QSystemTrayIcon.ActivationReason) -> None:
        if how is QSystemTrayIcon.ActivationReason.Trigger:
            self._open_window()

    def _show(self) -> None:
        link = self._link
        if (name := look.icon_name(link.status)) != self._icon_name:  # some panels flicker at each new icon
            self._icon_name = name
            self.setIcon(look.icon(name))
        if (tooltip := words.tooltip(link.reason, link.trouble)) != self.toolTip():
            self.setToolTip(tooltip)
        line = self._menu.fontMetrics().elidedText(one_line(link.reason), Qt.TextElideMode.ElideRight, _WIDEST_LINE)
        self._reason.setText(line.replace("&", "&&").replace("\t", " "))


class Tray:
    """Makes the icon once there is a panel: one that Qt makes earlier never finds a panel on D-Bus."""

    def __init__(self, link: Link, actions: Actions, open_window: Callable[[], None]) -> None:
        self.icon: QSystemTrayIcon | None = None
        self._make_icon = partial(_Icon, link, actions, open_window)
        self._backoff = Backoff(0.25, 10)
        self._dock()

    def _dock(self) -> None:
        if QSystemTrayIcon.isSystemTrayAvailable():
            self.icon = self._make_icon()
        else:
            QTimer.singleShot(round(self._backoff.pause() * 1000), self._dock)
