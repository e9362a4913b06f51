"""The page that shows what is running, what it uses, and the last week."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QFrame,
    QHBoxLayout,
    QHeaderView,
    QTreeWidget,
    QTreeWidgetItem,
    QVBoxLayout,
    QWidget,
)

from agent.gui import look, words
from agent.gui.chart import WeekChart
from agent.gui.link import Link
from agent.local.messages import JobSummary, Status
from fallow.cli.words import span
from fallow.command import one_line
from fallow.wire.jobs import Activity

_COLUMNS = ("For", "Program", "Job", "State", "Time", "Cores", "Memory")
_NAMES, _FIGURES = range(2), range(4, 7)
_STATES = {
    None: "Starting",
    Activity.BUSY: "Running",
    Activity.RETIRING: "Finishing",
    Activity.SUSPENDED: "Paused",
    Activity.VACATING: "Leaving",
    Activity.KILLING: "Leaving",
}
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


def _cells(job: JobSummary) -> tuple[str, ...]:
    figures = span(job.seconds), f"{job.cpus:.1f}", words.size(job.memory)
    return job.owner, job.program, job.id, _STATES[job.activity], *figures


class _Gauge(look.Card):
    """How much of something the jobs use, of what they may."""

    def __init__(self, title: str) -> None:
        super().__init__()
        self._share = 0.0
        self._used, self._offered = look.label(scale=1.2, bold=True), look.Note()
        row = QHBoxLayout(self)
        row.setContentsMargins(14, 10, 14, 26)
        row.setSpacing(5)
        row.addWidget(look.label(title, bold=True), 1)
        row.addWidget(self._used)
        row.addWidget(self._offered)

    def display(self, used: str = "", offered: str = "", share: float = 0) -> None:
        self._used.setText(used)
        self._offered.setText(offered and f"of {offered}")
        self._share = min(share, 1)
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            for colour, share in ((look.ink(self, 0.1), 1), (look.GREEN, self._share)):
                painter.setBrush(colour)
                painter.drawRoundedRect(QRectF(14, self.height() - 19, (self.width() - 28) * share, 6), 3, 3)


class _Jobs(QTreeWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setAccessibleName("Jobs on this computer")
        self.setHeaderLabels(_COLUMNS)
        self.setRootIsDecorated(False)
        self.setAllColumnsShowFocus(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setStyleSheet(
            "QTreeView::item { padding: 3px 6px; }"
            "QHeaderView::section { background: palette(base); border: none; padding: 3px 9px; font-weight: bold; }"
        )
        header = self.header()
        header.setStretchLastSection(False)
        header.setSectionsMovable(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        for column in _NAMES:
            header.setSectionResizeMode(column, QHeaderView.ResizeMode.Stretch)
        for column in _FIGURES:
            self.headerItem().setTextAlignment(column, _RIGHT)

    def display(self, jobs: tuple[JobSummary, ...]) -> None:
        """Rows are reused, so the keyboard's place and the scroll bar stay where they are."""
        while self.topLevelItemCount() > len(jobs):
            self.takeTopLevelItem(len(jobs))
        for row, job in enumerate(jobs):
            item = self.topLevelItem(row) or QTreeWidgetItem(self)
            for column, text in enumerate(_cells(job)):
                item.setText(column, one_line(text))
            for column in _FIGURES:
                item.setTextAlignment(column, _RIGHT)


class ActivityPage(QWidget):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self._link = link
        self._cpu, self._memory = _Gauge("CPU"), _Gauge("Memory")
        gauges = QHBoxLayout()
        gauges.addWidget(self._cpu, 1)
        gauges.addWidget(self._memory, 1)

        self._jobs, self._no_jobs = _Jobs(), look.Note()
        self._no_jobs.setAlignment(Qt.AlignmentFlag.AlignCenter)
        inside = QVBoxLayout(jobs := look.Card())
        inside.setContentsMargins(5, 8, 5, 8)
        inside.addWidget(self._jobs)
        inside.addWidget(self._no_jobs)

        self._total, self._chart = look.Note(), WeekChart()
        title = QHBoxLayout()
        title.addWidget(look.label("The last seven days", bold=True), 1)
        title.addWidget(self._total)
        inside = QVBoxLayout(week := look.Card())
        inside.setContentsMargins(14, 12, 14, 8)
        inside.addLayout(title)
        inside.addWidget(self._chart, 1)

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 12, 0, 0)
        layout.setSpacing(10)
        layout.addLayout(gauges)
        layout.addWidget(jobs, 1)
        layout.addWidget(week, 1)
        link.changed.connect(self._show)

    def _show(self) -> None:
        status = self._link.status
        jobs, week = (status.jobs, status.week) if status else ((), ())
        self._jobs.display(jobs)
        self._jobs.setVisible(bool(jobs))
        self._no_jobs.setVisible(not jobs)
        self._no_jobs.setText("No jobs are on this computer." if status else "")
        self._chart.display(week)
        hours, finished = sum(day.cpu_hours for day in week), sum(day.jobs for day in week)
        total = f"{words.count(hours, 'CPU hour')} given, {words.count(finished, 'job')} finished"
        self._total.setText(total if status else "")
        if status:
            self._show_use(status)
        else:
            self._cpu.display()
            self._memory.display()

    def _show_use(self, status: Status) -> None:
        limits, choices = status.limits, status.choices
        cores, used = min(limits.cores, choices.cores or limits.cores), sum(job.cpus for job in status.jobs)
        self._cpu.display(f"{used:.1f}", words.count(cores, "core"), used / max(cores, 1))
        memory, used = min(limits.memory, choices.memory or limits.memory), sum(job.memory for job in status.jobs)
        self._memory.display(words.size(used), words.size(memory), used / max(memory, 1))
