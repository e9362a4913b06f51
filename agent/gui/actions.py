"""What the owner can ask for at once. The tray's menu and the window share these."""

from collections.abc import Callable
from datetime import datetime

from PySide6.QtCore import QObject
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from agent.cli.owner import seconds_in
from agent.gui import words
from agent.gui.link import Link
from agent.local.messages import Drain, Request, Resume, Snooze, Status, StopJobs

_SNOOZES: dict[str, Callable[[], float | None]] = {
    "Snooze for an &hour": lambda: 3600,
    "Snooze until &tomorrow": lambda: seconds_in("tomorrow", datetime.now()),
    "Snooze &until resumed": lambda: None,
}


def rule(status: Status) -> str:
    """What stands between this person and a snooze of any length."""
    if not status.may_change:
        return "Only someone at this computer can make changes"
    if "snooze" in status.limits.locked:
        return "Your admin has turned snoozing off"
    if longest := status.limits.longest_snooze:
        return f"Your admin limits a snooze to {words.duration(longest)}"
    return ""


class Actions(QObject):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link
        self.snoozes = [self._action(text, lambda length=length: Snooze(length())) for text, length in _SNOOZES.items()]
        self._drain = self._action("&Finish current jobs, then pause", Drain)
        self._stop = self._action("&Stop jobs now", StopJobs)
        self.resume = self._action("&Resume", Resume)
        self._rule = QAction(self, enabled=False)
        link.changed.connect(self._show)

    def _action(self, text: str, request: Callable[..., Request]) -> QAction:
        action = QAction(text, self)
        action.triggered.connect(lambda: self._link.send(request()))
        return action

    def add_to(self, menu: QMenu) -> None:
        menu.addActions([*self.snoozes, self._rule])
        menu.addSeparator()
        menu.addActions([self._drain, self._stop])

    def _show(self) -> None:
        status = self._link.status
        allowed = bool(status and status.may_change and "snooze" not in status.limits.locked)
        for action in self.snoozes:
            action.setEnabled(allowed)
        for action in (self._drain, self._stop):
            action.setEnabled(allowed and bool(status and status.jobs))
        self.resume.setEnabled(bool(status and status.may_change and status.snoozed))
        self._rule.setText(rule(status) if status else "")
        self._rule.setVisible(bool(self._rule.text()))
