"""The icon and its menu, by real clicks in a real system tray, against a real pool."""

import signal
import time

import psutil
import pytest

from tests.agent.gui.desktop import Desktop, needs_desk, status_of
from tests.lab import ALWAYS, is_alive, kill, until

pytestmark = needs_desk


@pytest.fixture(scope="module")
def machine(lab):
    lab.start_manager()
    return lab.agent("ash01", ALWAYS + "POLLING_INTERVAL = 1\n")


@pytest.fixture
def tray(desk):
    desk.start_panel()
    tray = desk.start_tray("--background")
    desk.wait_for_icon("available")
    return tray


def resume(desk, icon="available"):
    desk.choose("Resume")
    desk.wait_for_icon(icon)


def helpers(tray):
    return [child.pid for child in psutil.Process(tray.pid).children() if is_alive(child.pid)]


def test_each_snooze_lasts_as_long_as_it_says_and_nothing_pops_up(desk, tray, machine):
    def snooze(how_long):
        desk.choose(f"Snooze {how_long}")
        desk.wait_for_icon("snoozed")
        status = status_of(machine)
        assert not desk.has_window()
        resume(desk)
        assert status.snoozed
        return status.snoozed_until

    before = time.time()
    assert before <= snooze("for an hour") - 3600 <= time.time()
    assert time.localtime(snooze("until tomorrow")).tm_hour == 6
    assert snooze("until resumed") is None
    desk.xdotool("mousemove", 0, 0)
    until(lambda: not desk.things())


def test_jobs_are_let_finish_or_are_stopped(lab, desk, tray, machine):
    ada = lab.student("ada")
    desk.open_menu()
    desk.find("Stop jobs now", enabled=False)
    desk.press("Escape")
    first = ada.submit(lab.gate("finish"))
    desk.wait_for_icon("working")
    desk.choose("Finish current jobs")
    until(lambda: status_of(machine).snoozed)
    lab.open("finish")
    ada.wait_for(first, "succeeded")
    desk.wait_for_icon("snoozed")

    second = ada.submit(f"{lab.post('pid', '$$')}; sleep 300")
    resume(desk, "working")
    [pid] = until(lambda: lab.posted("pid"))
    desk.choose("Stop jobs now")
    until(lambda: not is_alive(int(pid)))
    ada.wait_for(second, "idle")
    ada.run("fallow", "rm", second)
    resume(desk)


def test_icon_and_tooltip_follow_the_agent_and_the_manager_as_they_go_and_come(lab, desk, tray, machine):
    def shows(icon, reason):
        desk.wait_for_icon(icon)
        assert desk.tooltip().startswith(reason)
        desk.xdotool("mousemove", 0, 0)
        until(lambda: not desk.things())

    lab.manager.crash()
    shows("out-of-contact", "Out of contact: ")
    machine.crash()
    shows("no-agent", "Off: Fallow's agent is not running")
    lab.manager.start()
    machine.start()
    shows("available", "Available: ")


def test_it_waits_for_a_late_panel_and_comes_back_to_a_restarted_one(desk):
    desk.start_tray("--background")
    panel = desk.start_panel()
    desk.wait_for_icon("available")
    assert not desk.things()
    panel.terminate()
    panel.wait()
    desk.start_panel("0xf2f2f2")
    desk.wait_for_icon("available")


def test_a_click_or_a_second_start_opens_the_one_window(desk, tray, machine):
    def close():
        desk.wait_for_window()
        desk.press("Escape")
        until(lambda: not desk.has_window())

    machine.run("fallow-tray", "--background", env=desk.environ)
    assert not desk.has_window()
    machine.run("fallow-tray", env=desk.environ)
    close()
    desk.click_icon(1)
    close()
    desk.choose("Open Fallow")
    close()
    assert tray.poll() is None


def test_another_session_has_a_tray_of_its_own_which_without_a_panel_is_a_plain_window(tray, machine):
    other = Desktop(machine.environ)
    plain = other.start_tray()
    other.wait_for_window()
    other.press("alt+F4")
    assert plain.wait() == 0
    other.close()


def test_an_agent_that_hangs_does_not_hang_the_tray(desk, tray, machine):
    machine.process.send_signal(signal.SIGSTOP)
    try:
        desk.choose("Snooze for an hour")
        desk.choose("Open Fallow")
        desk.wait_for_window()
    finally:
        machine.process.send_signal(signal.SIGCONT)
    desk.click("Resume", "Button")
    desk.wait_for_icon("available")


def test_the_helper_lives_as_long_as_the_tray(tray):
    [first] = until(lambda: helpers(tray))
    kill(first)
    [second] = until(lambda: helpers(tray))
    until(lambda: psutil.Process(second).cmdline()[-2:] == ["fallow-agent", "helper"])
    tray.terminate()
    assert tray.wait() == 0
    assert not is_alive(second)


def test_a_tray_that_was_killed_does_not_keep_the_next_one_out(desk, tray):
    tray.kill()
    tray.wait()
    desk.start_tray()
    desk.wait_for_window()
