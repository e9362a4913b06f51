"""The page of the owner's settings, made from one table."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from PySide6.QtWidgets import QFrame, QGridLayout, QScrollArea, QVBoxLayout, QWidget

from agent.gui import look, words
from agent.gui.draft import LOCKED, Draft
from agent.gui.editors import Amount, Edited, Editor, Names, Portion, Switch
from agent.policy.choices import Limits


class Setting(NamedTuple):
    field: str
    title: str
    help: str
    """It may name the admin's figures, as `{cores}`."""
    editor: Callable[[Edited], Editor]


GROUPS = {
    "When jobs may run": (
        Setting(
            "idle_minutes",
            "&Idle time before jobs start",
            "Your admin's waiting time applies if it is longer.",
            partial(Amount, suffix=" min", least=0, most=24 * 60),
        ),
        Setting(
            "busy_programs",
            "&Programs that mean busy",
            "Jobs wait while one runs. Put commas between names.",
            Names,
        ),
        Setting("not_on_battery", "Not on &battery", "Jobs leave when the power is unplugged.", Switch),
        Setting("keep_awake", "&Keep the computer awake", "It does not go to sleep while a job runs.", Switch),
    ),
    "What jobs may use": (
        Setting(
            "cores",
            "&Cores",
            "Your admin offers {cores}.",
            partial(Portion, suffix="", least=1, offered=lambda limits: limits.cores),
        ),
        Setting(
            "cpu_share",
            "CP&U share",
            "Of each core. Less keeps the computer cooler and quieter.",
            partial(Amount, suffix=" %", least=10, most=100, step=10),
        ),
        Setting(
            "memory",
            "&Memory",
            "Your admin offers {memory}.",
            partial(Portion, suffix=" GB", least=205, offered=lambda limits: limits.memory, step=512, unit=1024),
        ),
        Setting(
            "free_disk",
            "&Disk to leave free",
            "Your admin keeps {free_disk} free in any case.",
            partial(Amount, suffix=" GB", least=0, most=99_999 * 1024, step=1024, unit=1024),
        ),
    ),
}


def _figures(limits: Limits) -> dict[str, str]:
    cores = words.count(limits.cores, "core")
    return {"cores": cores, "memory": words.size(limits.memory), "free_disk": words.size(limits.free_disk)}


class _Row(QWidget):
    def __init__(self, setting: Setting, draft: Draft) -> None:
        super().__init__()
        self._setting, self._draft = setting, draft
        self._editor = setting.editor(lambda value: draft.edit(setting.field, value))
        self._editor.widget.setAccessibleName(setting.title.replace("&", ""))
        self._title, self._help = look.label(setting.title), look.Note()
        self._title.setBuddy(self._editor.widget)
        layout = QGridLayout(self)
        layout.setContentsMargins(14, 5, 14, 5)
        layout.setVerticalSpacing(1)
        layout.setColumnStretch(0, 1)
        layout.addWidget(self._title, 0, 0)
        layout.addWidget(self._help, 1, 0)
        layout.addWidget(self._editor.widget, 0, 1, 2, 1)
        draft.changed.connect(self._show)

    def _show(self) -> None:
        draft, field = self._draft, self._setting.field
        self._editor.widget.setEnabled(draft.is_editable(field))
        if limits := draft.limits:
            self._editor.display(getattr(draft.choices, field), limits)
            self._help.setText(
                f"{LOCKED}." if draft.is_locked(field) else self._setting.help.format(**_figures(limits))
            )
            self._editor.widget.setAccessibleDescription(self._help.text())


class SettingsPage(QScrollArea):
    def __init__(self, draft: Draft) -> None:
        super().__init__()
        layout = QVBoxLayout(page := QWidget())
        layout.setContentsMargins(0, 12, 0, 0)
        layout.setSpacing(10)
        for title, settings in GROUPS.items():
            rows = QVBoxLayout(card := look.Card())
            rows.setContentsMargins(0, 12, 0, 7)
            rows.setSpacing(0)
            rows.addWidget(heading := look.label(title, bold=True))
            heading.setContentsMargins(14, 0, 14, 4)
            for setting in settings:
                rows.addWidget(_Row(setting, draft))
            layout.addWidget(card)
        layout.addStretch()
        self.setWidget(page)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(page.focusPolicy())
