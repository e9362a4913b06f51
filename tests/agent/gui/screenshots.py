"""Makes the pictures in docs/images from invented figures: `python -m tests.agent.gui.screenshots`."""

import time

from msgspec.structs import replace
from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QColor, QGuiApplication, QImage, QPainter

from agent.gui import look
from agent.local.messages import SOCKET, Day, JobSummary, Mood, Status
from agent.policy.choices import Choices, Limits
from fallow.host import host
from fallow.wire.jobs import Activity
from tests.agent.gui.desktop import Desktop, say
from tests.lab import EXAMPLES, Lab, until

IMAGES = EXAMPLES.with_name("docs") / "images"
DAYS = [(58.2, 14), (61.5, 19), (121.3, 31), (108.4, 26), (44.6, 9), (52.9, 12), (27.3, 6)]
WORKING = Status(
    mood=Mood.WORKING,
    reason="Working: 4 jobs for ada and grace",
    machine="ash01",
    jobs=(
        JobSummary("412.7", "ada", "fold_protein", Activity.BUSY, 5025, 1.6, 2210),
        JobSummary("412.9", "ada", "fold_protein", Activity.BUSY, 3110, 1.6, 1980),
        JobSummary("418.0", "grace", "train.py", Activity.BUSY, 742, 0.8, 730),
        JobSummary("418.1", "grace", "train.py", None, 0, 0.0, 0),
    ),
    snoozed=False,
    snoozed_until=None,
    choices=Choices(
        idle_minutes=20,
        cores=6,
        cpu_share=80,
        free_disk=20480,
        busy_programs=("blender", "obs"),
        schedule=("1" * 8 + "0" * 10 + "1" * 6) * 4 + "1" * 8 + "0" * 6 + "1" * 58,
    ),
    limits=Limits(cores=8, memory=15872, free_disk=5120, locked=frozenset({"keep_awake"})),
    may_change=True,
    week=tuple(Day(f"2026-12-{17 + index}", *figures) for index, figures in enumerate(DAYS)),
)


def draw_icons():
    names = [*(mood.value for mood in Mood), "no agent"]
    image = QImage(len(names) * 204, 256, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(2)
    with QPainter(image) as painter:
        for top, (panel, text) in {0: ("#f2f2f2", "#222222"), 64: ("#2b2b2b", "#eeeeee")}.items():
            painter.fillRect(0, top, image.width(), 64, QColor(panel))
            painter.setPen(QColor(text))
            for index, name in enumerate(names):
                look.icon(name.replace(" ", "-")).paint(painter, index * 102 + 35, top + 8, 32, 32)
                painter.drawText(QRect(index * 102, top + 42, 102, 18), Qt.AlignmentFlag.AlignCenter, name.capitalize())
    image.save(str(IMAGES / "icons.png"))


def photograph(machine):
    def take(name):
        time.sleep(0.5)  # for painting, which the probe cannot see
        desk.photograph(IMAGES / f"{name}.png", desk.find("Fallow").box)

    (machine.folder / "run").mkdir()
    listener, desk = host().listen(machine.folder / "run" / SOCKET, 0o600), Desktop(machine.environ, scale=2)
    desk.xdotool("mousemove", 0, 0)
    desk.start_panel()
    desk.start_tray()
    say(watch := listener.accept()[0], WORKING)
    desk.wait_for_window()
    take("activity")
    jobs = tuple(replace(job, activity=Activity.SUSPENDED, cpus=0) for job in WORKING.jobs)
    say(watch, replace(WORKING, mood=Mood.PAUSED, reason="Paused: you are using this computer", jobs=jobs))
    for key, page in {"e": "settings", "h": "schedule"}.items():
        desk.press(f"alt+{key}")
        take(page)
    desk.press("Escape")
    until(lambda: not desk.has_window())
    desk.open_menu()
    take("menu")
    desk.close()


if __name__ == "__main__":
    app, lab = QGuiApplication(["screenshots", "-platform", "offscreen"]), Lab()
    draw_icons()
    try:
        photograph(lab.computer("ash01"))
    finally:
        lab.close()
