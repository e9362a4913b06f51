"""`fallow-tray`, which also keeps writing down what a screen reader would find. Tests aim their clicks by that."""

import json
import os
import sys
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QAccessible
from PySide6.QtWidgets import QApplication

from agent.gui.main import main

REPORT = Path(os.environ["PROBE_REPORT"])


def walk(thing):
    state = thing.state()
    if state.invisible:
        return
    yield {
        "role": thing.role().name,
        "name": thing.text(QAccessible.Text.Name),
        "value": thing.text(QAccessible.Text.Value),
        "description": thing.text(QAccessible.Text.Description),
        "enabled": not state.disabled,
        "focused": bool(state.focused),
        "checked": bool(state.checked),
        "box": thing.rect().getRect(),
    }
    for index in range(thing.childCount()):
        if child := thing.child(index):
            yield from walk(child)


def report():
    windows = [each for each in QApplication.topLevelWidgets() if each.isVisible()]
    windows = [each for each in windows if each.objectName() != "QSystemTrayIconSys"]
    found = [thing for window in windows for thing in walk(QAccessible.queryAccessibleInterface(window))]
    REPORT.with_suffix(".new").write_text(json.dumps(found))
    REPORT.with_suffix(".new").replace(REPORT)


def run_with_probe(_, run=QApplication.exec):
    timer = QTimer(interval=80)
    timer.timeout.connect(report)
    timer.start()
    return run()


QApplication.exec = run_with_probe
sys.exit(main())
