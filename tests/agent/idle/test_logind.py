"""Sessions, inhibitors and sleep, against the real systemd-logind."""

import signal

import pytest

from agent.health import Level
from agent.idle.linux import logind as watching
from tests.desktops import NOBODY, Bus, Xvfb, needs_x
from tests.lab import until
from tests.logind import Logind, needs_logind

ROOT, DAEMON, GUEST = 0, 1, 2
NO_HELPER = "someone is logged on to a desktop that has no helper"


@pytest.fixture
def logind(stage):
    return Logind(stage)


@needs_logind
@needs_x
def test_a_desktop_is_in_use_until_its_helper_reports_and_again_when_that_dies(stage, sense, logind, monkeypatch):
    monkeypatch.setattr(watching, "_DOUBT_GAP", 0.2)
    desktop = Xvfb(stage)
    session = logind.log_on(ROOT, "x11", display=desktop.display)
    sensing = sense(logind.environ, expects_helpers=True)
    assert (sensing.told.why, sensing.idle()) == (NO_HELPER, 0)
    assert f"root's desktop (session {session}) counts as in use, because no helper" in sensing.said(Level.FAULT)
    helper = sensing.hears(desktop.environ)
    assert not sensing.said(Level.FAULT)
    helper.kill()
    until(lambda: sensing.told.why == NO_HELPER)
    logind.log_off(session)
    until(lambda: not sensing.told.why)


@needs_logind
@needs_x
def test_a_helper_does_not_speak_for_another_users_remote_desktop(stage, sense, logind):
    desktop, sensing = Xvfb(stage), sense(logind.environ, expects_helpers=True)
    sensing.hears(desktop.environ)
    logind.log_on(NOBODY, "x11", seat="", display=desktop.display, remote=True)
    until(lambda: sensing.told.why == NO_HELPER)
    assert "nobody's desktop" in sensing.said(Level.FAULT)


@needs_logind
def test_only_a_persons_log_on_is_input_and_only_a_local_one_is_at_the_machine(sense, logind):
    logind.log_on(DAEMON, "wayland", role="greeter")
    logind.log_on(DAEMON, "unspecified", role="background", seat="")
    logind.log_on(DAEMON, "tty", seat="", remote=True)
    logind.log_on(GUEST, "x11")
    sensing = sense(logind.environ, expects_helpers=True)
    assert sensing.told[:2] == (0, 0)
    sensing.notices(lambda: logind.log_on(DAEMON, "tty", seat="", terminal="pts/7", remote=True))
    assert sensing.told.console == 0
    sensing.notices(lambda: logind.log_on(NOBODY, "tty"))
    assert (sensing.told.console, sensing.told.why) == (sensing.told.keyboard, "")
    assert [uid for uid in (DAEMON, GUEST, NOBODY) if sensing.ask("is_at_machine", uid)] == [NOBODY]


@needs_logind
def test_a_personal_pool_does_not_wait_for_other_desktops_helpers(sense, logind):
    logind.log_on(NOBODY, "wayland")
    assert not sense(logind.environ).told.why


@needs_logind
def test_an_idle_inhibitor_is_the_owner_and_our_own_lock_on_sleep_is_not(sense, logind):
    sensing = sense(logind.environ)
    for _ in range(2):
        sensing.ask("keep_awake", True)
        until(logind.inhibitors)
    film = logind.inhibit("idle:sleep", "Films")
    until(lambda: sensing.told.why == "Films is keeping the screen on")
    film.close()
    until(lambda: not sensing.told.why)
    assert logind.inhibitors() == [("sleep", "Fallow", "block")]
    sensing.ask("keep_awake", False)
    until(lambda: not logind.inhibitors())


@needs_logind
def test_waking_from_sleep_is_input(sense, logind):
    sense(logind.environ).notices(logind.sleep_and_wake)


@needs_logind
def test_a_bus_and_a_logind_that_start_late_are_found(stage, sense):
    sensing = sense({"DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={stage.root}/late"}, expects_helpers=True)
    bus = Bus(stage, stage.root / "late")
    until(lambda: "ServiceUnknown" in sensing.said(Level.WARNING))
    Logind(stage, bus).log_on(NOBODY, "wayland")
    until(lambda: sensing.told.why == NO_HELPER)
    bus.process.terminate()
    until(lambda: sensing.said(Level.WARNING))
    assert sensing.told.why == NO_HELPER


@needs_logind
def test_a_logind_that_hangs_counts_as_the_owner(sense, logind, monkeypatch):
    monkeypatch.setattr(watching, "PATIENCE", 1)
    logind.process.send_signal(signal.SIGSTOP)
    sensing = sense(logind.environ)
    assert sensing.told.why
    assert "logind or the system bus does not answer" in sensing.said(Level.FAULT)
    logind.process.send_signal(signal.SIGCONT)
    until(lambda: not sensing.told.why)


@pytest.mark.parametrize("address", ["unix:path=/nowhere", "nonsense", "autolaunch:scope=user"])
def test_without_a_bus_the_machine_is_free_and_the_checkup_says_what_is_lost(sense, address):
    sensing = sense({"DBUS_SYSTEM_BUS_ADDRESS": address})
    sensing.ask("keep_awake", True)
    until(lambda: "Cannot keep the machine awake" in sensing.said(Level.WARNING))
    assert "Cannot ask logind" in sensing.said(Level.WARNING)
    assert not sensing.told.why
