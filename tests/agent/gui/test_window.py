"""The window, by mouse and by keyboard, against a real pool."""

import signal

import pytest

from agent.local import client
from agent.local.messages import SOCKET, Choose
from agent.policy.choices import ALWAYS as ANY_TIME
from agent.policy.choices import Choices
from fallow.host import host
from tests.agent.gui.desktop import needs_desk, status_of
from tests.lab import ALWAYS, is_frozen, until

pytestmark = needs_desk
CONFIG = ALWAYS + "POLLING_INTERVAL = 1\nMEMORY = 4096\n"


@pytest.fixture(scope="module")
def machine(lab):
    lab.start_manager()
    return lab.agent("ash01", CONFIG, cpus=4)


@pytest.fixture(autouse=True)
def window(desk, machine):
    choose_elsewhere(machine)
    desk.start_panel()
    desk.start_tray()
    desk.wait_for_window()
    desk.find("Available", "StaticText")


def choose_elsewhere(machine, **choices):
    with host().connect(machine.folder / "run" / SOCKET) as agent:
        agent.sendall(client.encode(Choose(Choices(**choices))))
        agent.recv(1)


def wait_for_choices(machine, **choices):
    until(lambda: status_of(machine).choices == Choices(**choices))


def fill(desk, key, text):
    desk.press(f"alt+{key}", "ctrl+a")
    desk.xdotool("type", text)


def test_it_shows_who_runs_what_and_the_owners_idle_time_pauses_it(lab, desk, machine):
    ada = lab.student("ada")
    ada.write("<b>fold&", f"#!/bin/sh\n{lab.post('pid', '$$')}\nwhile :; do :; done\n")
    ada.write("job.sub", "executable = <b>fold&\nshould_transfer_files = YES\nqueue\n")
    ada.run("fallow", "submit", "job.sub")
    for cell in ("ada", "<b>fold&", "1.0", "Running"):
        desk.find(cell, "TreeItem")
    desk.find("of 4 cores")
    desk.find("of 4 GB")
    assert "Today" in desk.find("CPU hours on each").description

    [pid] = until(lambda: lab.posted("pid"))
    desk.click("Settings", "PageTab")
    fill(desk, "i", "5")
    desk.click("Save", "Button")
    until(lambda: is_frozen(int(pid)))
    desk.wait_for_icon("paused")
    desk.find("Paused: you are using this computer", "StaticText")
    ada.run("fallow", "rm", "1")
    desk.wait_for_icon("yours")


def test_every_setting_is_made_from_the_keyboard_and_outlasts_the_agent(desk, machine):
    desk.press("alt+e")
    for key, text in {"i": "20", "p": "blender, obs,, obs", "c": "3", "u": "50", "m": "1.5", "d": "2"}.items():
        fill(desk, key, text)
    desk.press("alt+b", "alt+k")
    desk.find("Not on battery", "CheckBox", checked=False)
    desk.find("Keep the computer awake", "CheckBox", checked=True)
    desk.press("alt+h", "alt+j", "Down", "shift+Right", "space", "alt+s")
    desk.find("Saved.")
    machine.crash()
    desk.find("Hours when jobs may run", "Table", enabled=False)
    machine.start()
    desk.find("Hours when jobs may run", "Table", enabled=True)
    desk.find("Tuesday 01:00, no jobs")
    assert status_of(machine).choices == Choices(
        idle_minutes=20,
        busy_programs=("blender", "obs"),
        cores=3,
        cpu_share=50,
        memory=1536,
        free_disk=2048,
        not_on_battery=False,
        keep_awake=True,
        schedule="1" * 24 + "00" + "1" * 142,
    )


def test_a_comma_in_a_number_begins_its_fraction(desk, machine):
    desk.press("alt+e")
    for key, text in {"i": "2,4", "c": "1.0", "m": "1,5", "d": "2,5"}.items():
        fill(desk, key, text)
    desk.press("alt+s")
    wait_for_choices(machine, idle_minutes=2, cores=1, memory=1536, free_disk=2560)


def test_the_schedule_is_drawn_with_the_mouse(desk, machine):
    desk.click("Schedule", "PageTab")
    start, end = desk.middle("Monday 09:00"), desk.middle("Friday 16:00")
    desk.xdotool("mousemove", *start, "mousedown", 1, "mousemove", start[0] + 30, start[1], "mousemove", *end)
    desk.xdotool("mouseup", 1)
    desk.click("Friday 16:00, no jobs")
    desk.click("Save", "Button")
    day = "1" * 9 + "0" * 8 + "1" * 7
    wait_for_choices(machine, schedule=day * 4 + "1" * 9 + "0" * 7 + "1" * 56)
    desk.click("Any time", "Button")
    desk.click("Save", "Button")
    wait_for_choices(machine, schedule=ANY_TIME)


def test_typing_and_choices_made_elsewhere_do_not_undo_each_other(desk, machine):
    desk.press("alt+e")
    fill(desk, "u", "70")
    desk.find("Your changes are not saved")
    choose_elsewhere(machine, cores=2, memory=1000)
    desk.find("Cores", "SpinBox", value="2")
    desk.click("Save", "Button")
    wait_for_choices(machine, cpu_share=70, cores=2, memory=1000)
    fill(desk, "c", "1")
    desk.click("Revert", "Button")
    desk.find("Cores", "SpinBox", value="2")
    fill(desk, "c", "4")
    desk.click("Save", "Button")
    wait_for_choices(machine, cpu_share=70, cores=None, memory=1000)


def test_tab_reaches_every_control_and_each_has_a_name(desk):
    def focused():
        return [thing.name for thing in desk.things() if thing.focused and thing.role not in ("Cell", "PageTab")][-1:]

    def tour(page):
        desk.click(page, "PageTab")
        names = until(lambda: focused() == [page] and [page])
        while True:
            desk.press("Tab")
            [name] = until(lambda: (now := focused()) != names[-1:] and now)
            if name == page:
                return names[1:]
            names.append(name)

    assert tour("Settings") == [
        "Idle time before jobs start",
        "Programs that mean busy",
        "Not on battery",
        "Keep the computer awake",
        "Cores",
        "CPU share",
        "Memory",
        "Disk to leave free",
        "Snooze",
    ]
    assert tour("Schedule") == ["Hours when jobs may run", "Any time", "Nights and weekends", "Nights only", "Snooze"]
    assert tour("Activity") == ["CPU hours on each of the last seven days", "Snooze"]
    desk.press("alt+z")
    desk.find("Snooze for an hour", "MenuItem")
    desk.press("h")
    desk.find("Resume", "Button")
    desk.press("alt+r")
    desk.find("Available", "StaticText")


def test_the_admins_locks_and_cap_are_shown_and_explained(desk, machine):
    usual = (machine.folder / "fallow.conf").read_text()

    def reload(config):
        (machine.folder / "fallow.conf").write_text(usual + config)
        machine.process.send_signal(signal.SIGHUP)

    reload("OWNER_LOCKED = cores, schedule\nOWNER_MAX_SNOOZE = 7200\n")
    desk.press("alt+e")
    desk.find("Cores", "SpinBox", enabled=False, description="Locked by your admin.")
    desk.find("Memory", "SpinBox", enabled=True)
    desk.press("alt+h")
    desk.find("Hours when jobs may run", "Table", enabled=False, description="Locked by your admin.")
    desk.open_menu()
    desk.find("Your admin limits a snooze to 2 hours", "MenuItem")
    reload("OWNER_LOCKED = all\n")
    desk.find("Your admin has turned snoozing off", "MenuItem")
    desk.find("Snooze for an hour", "MenuItem", enabled=False)
    reload("")
    desk.find("Snooze for an hour", "MenuItem", enabled=True)
