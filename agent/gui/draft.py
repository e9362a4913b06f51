"""What the owner has changed and not yet saved.

Only the changed fields are kept. They are laid over the agent's latest choices, so a new status never undoes typing,
and saving never undoes what was chosen elsewhere meanwhile.
"""

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QHBoxLayout, QPushButton, QWidget

from agent.gui import look
from agent.gui.link import Link
from agent.local.messages import Choose
from agent.policy.choices import Choices, Limits

LOCKED = "Locked by your admin"


class Draft(QObject):
    changed = Signal()

    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link
        self._edits: dict[str, object] = {}
        self._saved = False
        link.changed.connect(self._settle)

    @property
    def _chosen(self) -> Choices:
        return self._link.status.choices if self._link.status else Choices()

    @property
    def choices(self) -> Choices:
        return replace(self._chosen, **self._edits)

    @property
    def limits(self) -> Limits | None:
        return self._link.status.limits if self._link.status else None

    @property
    def may_change(self) -> bool:
        return bool(self._link.status and self._link.status.may_change)

    @property
    def unsaved(self) -> bool:
        return bool(self._edits)

    @property
    def remark(self) -> str:
        if not self._link.status:
            return "Settings are kept by the agent, so they cannot be read or changed now."
        if not self.may_change:
            return "Read-only: only someone at this computer can change these."
        if self._edits:
            return "Your changes are not saved yet."
        return "Saved." if self._saved else "These can only narrow what your admin's policy allows."

    def is_locked(self, field: str) -> bool:
        return bool(self.limits and field in self.limits.locked)

    def is_editable(self, field: str) -> bool:
        return self.may_change and not self.is_locked(field)

    def edit(self, field: str, value: object) -> None:
        self._edits[field], self._saved = value, False
        self._settle()

    def revert(self) -> None:
        self._edits.clear()
        self.changed.emit()

    def save(self) -> None:
        self._link.send(Choose(self.choices), then=self._was_saved)

    def _was_saved(self) -> None:
        self._saved = True

    def _settle(self) -> None:
        if self._link.status:  # edits outlast an agent's restart
            self._edits = {
                field: value
                for field, value in self._edits.items()
                if self.is_editable(field) and value != getattr(self._chosen, field)
            }
        self.changed.emit()


class SaveBar(QWidget):
    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self._draft, self._offered = draft, False
        self._remark, self._revert, self._save = look.Note(), QPushButton("Re&vert"), QPushButton("&Save")
        self._revert.clicked.connect(draft.revert)
        self._save.clicked.connect(draft.save)
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._remark, 1)
        layout.addWidget(self._revert)
        layout.addWidget(self._save)
        draft.changed.connect(self._show)

    def offer(self, offered: bool) -> None:
        """On a page without settings, the bar is there only while something is unsaved."""
        self._offered = offered
        self._show()

    def _show(self) -> None:
        self.setVisible(self._offered or self._draft.unsaved)
        self._remark.setText(self._draft.remark)
        self._revert.setEnabled(self._draft.unsaved)
        self._save.setEnabled(self._draft.unsaved and self._draft.may_change)
