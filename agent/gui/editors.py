"""A control for each kind of choice. `edited` is sent for the owner's changes, and never for `display`."""

import re
from collections.abc import Callable
from typing import Any, Protocol

from PySide6.QtCore import QSignalBlocker, Qt
from PySide6.QtGui import QValidator
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QLineEdit, QWidget

from agent.policy.choices import Limits

Edited = Callable[[object], None]
_NUMBER = re.compile(r"\d*\.?\d*")
_MOST_PROGRAMS, _LONGEST_NAME = 100, 200


class Editor(Protocol):
    @property
    def widget(self) -> QWidget: ...

    def display(self, value: Any, limits: Limits) -> None: ...


class Switch:
    def __init__(self, edited: Edited) -> None:
        self.widget = QCheckBox()
        self.widget.toggled.connect(edited)

    def display(self, value: bool, limits: Limits) -> None:
        with QSignalBlocker(self.widget):
            self.widget.setChecked(value)


class _NumberBox(QDoubleSpinBox):
    """Takes a comma or a point before a fraction, and rounds. Qt would drop the mark, and so read 2,5 as 25."""

    def _number(self, text: str) -> str:
        return text.removesuffix(self.suffix()).strip().replace(self.locale().decimalPoint(), ".").replace(",", ".")

    def valueFromText(self, text: str) -> float:
        number = self._number(text)
        return round(float(f"0{number}"), self.decimals()) if _NUMBER.fullmatch(number) else self.value()

    def validate(self, text: str, position: int) -> tuple[QValidator.State, str, int]:
        number, value = self._number(text), self.valueFromText(text)
        if not _NUMBER.fullmatch(number) or value > self.maximum():
            return QValidator.State.Invalid, text, position
        is_complete = number.strip(".") and value >= self.minimum()
        return QValidator.State.Acceptable if is_complete else QValidator.State.Intermediate, text, position

    def fixup(self, text: str) -> str:
        return text


class Amount:
    """A whole number, shown in units of `unit`."""

    def __init__(self, edited: Edited, suffix: str, least: int, most: int, step: int = 1, unit: int = 1) -> None:
        self._unit = unit
        self._shown: float | None = None
        self.widget = box = _NumberBox(suffix=suffix, decimals=int(unit > 1), singleStep=step / unit)
        box.setRange(least / unit, most / unit)
        box.setAlignment(Qt.AlignmentFlag.AlignRight)
        box.setFixedWidth(box.fontMetrics().horizontalAdvance("0" * 15))
        box.valueChanged.connect(lambda: edited(self._read()))

    def _read(self) -> int | None:
        self._shown = round(self.widget.value() * self._unit)
        return self._shown

    def display(self, value: int, limits: Limits) -> None:
        if value != self._shown:  # or a half-typed number would be rewritten
            self._shown = value
            with QSignalBlocker(self.widget):
                self.widget.setValue(value / self._unit)


class Portion(Amount):
    """An amount up to what the admin offers. All of it is chosen as None, which follows the admin's figure."""

    def __init__(
        self, edited: Edited, suffix: str, least: int, offered: Callable[[Limits], int], step: int = 1, unit: int = 1
    ) -> None:
        super().__init__(edited, suffix, least, least, step, unit)
        self._least, self._offered, self._all = least, offered, least

    def _read(self) -> int | None:
        if self.widget.value() < self.widget.maximum():
            return super()._read()
        self._shown = self._all
        return None

    def display(self, value: int | None, limits: Limits) -> None:
        if (offered := max(self._offered(limits), self._least)) != self._all:
            self._all, self._shown = offered, None
            with QSignalBlocker(self.widget):
                self.widget.setMaximum(offered / self._unit)
        super().display(value or offered, limits)


class Names:
    def __init__(self, edited: Edited) -> None:
        self.widget = QLineEdit(placeholderText="None")
        self.widget.setFixedWidth(self.widget.fontMetrics().horizontalAdvance("0" * 30))
        self.widget.textEdited.connect(lambda: edited(self._read()))

    def _read(self) -> tuple[str, ...]:
        names = (name.strip()[:_LONGEST_NAME] for name in self.widget.text().split(","))
        return tuple(dict.fromkeys(filter(None, names)))[:_MOST_PROGRAMS]

    def display(self, value: tuple[str, ...], limits: Limits) -> None:
        if value != self._read():
            self.widget.setText(", ".join(value))
