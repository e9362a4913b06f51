"""Keeps this session's helper running. It is a process of its own, so a busy window never delays a freeze."""

import time

from PySide6.QtCore import QObject, QProcess, QTimer

from fallow import parts
from fallow.backoff import Backoff

_LONGEST_PAUSE = 60.0


class Helper(QObject):
    """One that ends because the session has another is started again too, in case that other one goes."""

    def __init__(self) -> None:
        super().__init__()
        self._backoff = Backoff(0.5, _LONGEST_PAUSE)
        self._process = QProcess(self)
        self._process.setProcessChannelMode(QProcess.ProcessChannelMode.ForwardedChannels)
        self._process.stateChanged.connect(self._changed)
        self._start()

    def _start(self) -> None:
        self._started = time.monotonic()
        program, *arguments = parts.command("fallow-agent", "helper")
        self._process.start(program, arguments)

    def _changed(self, state: QProcess.ProcessState) -> None:
        if state is QProcess.ProcessState.NotRunning:
            if time.monotonic() - self._started > _LONGEST_PAUSE:
                self._backoff.reset()
            QTimer.singleShot(round(self._backoff.pause() * 1000), self._start)

    def stop(self) -> None:
        self._process.stateChanged.disconnect(self._changed)
        self._process.kill()
        self._process.waitForFinished()
