"""Each kind of presence, from the sensor to a frozen job."""

import os
import signal
import subprocess

from agent.local import client, messages
from agent.policy.choices import Choices
from fallow.host import host
from tests.desktops import Sway, Xvfb, input_event, needs_sway, needs_x, stage
from tests.lab import ALWAYS, is_alive, is_frozen, needs, needs_root, until
from tests.logind import Logind, needs_logind

__all__ = ["stage"]

POLICY = ALWAYS + "START = KeyboardIdle >= 1\nWANT_SUSPEND = True\nSUSPEND = KeyboardIdle < 1\nPOLLING_INTERVAL = 1\n"
UNTIL_QUIET = POLICY + "CONTINUE = KeyboardIdle >= 1\n"
FOR_GOOD = POLICY + "CONTINUE = False\n"


def start_job(lab):
    """Returns the job's process id."""
    lab.student("ada").submit(f"{lab.post('pid', '$$')}; exec sleep 300")
    return int(until(lambda: lab.posted("pid"))[0])


def faults(machine):
    return " ".join(machine.run("fallow-agent", "doctor", status=1).stdout.split())


@needs_sway
def test_typing_in_a_wayland_session_freezes_the_job(lab, stage):
    lab.start_manager()
    lab.agent("ash01", FOR_GOOD, **(sway := Sway(stage)).environ)
    job = start_job(lab)
    assert not is_frozen(job)
    sway.press()
    until(lambda: is_frozen(job))


@needs_x
@needs_logind
def test_a_remote_desktop_is_the_owner_without_its_helper_and_with_it_only_while_typing(lab, stage):
    logind, desktop = Logind(stage), Xvfb(stage)
    lab.start_manager()
    machine = lab.agent("ash01", UNTIL_QUIET, **logind.environ)
    job = start_job(lab)
    session = logind.log_on(0, "x11", seat="", display=desktop.display, remote=True)
    until(lambda: is_frozen(job))
    assert f"(session {session}) counts as in use, because no helper reports on it" in faults(machine)
    helper = subprocess.Popen(["fallow-agent", "helper"], env=machine.environ | desktop.environ)
    until(lambda: not is_frozen(job))
    desktop.press()
    until(lambda: is_frozen(job))
    until(lambda: not is_frozen(job))
    helper.kill()
    assert "no helper reports on it" in faults(machine)
    assert is_frozen(job)


@needs_logind
def test_a_job_keeps_the_machine_awake_only_if_the_owner_allows_and_waits_through_a_film_and_sleep(lab, stage):
    logind = Logind(stage)
    lab.start_manager()
    machine = lab.agent("ash01", UNTIL_QUIET, **logind.environ)
    job = start_job(lab)
    logind.sleep_and_wake()
    until(lambda: is_frozen(job))
    until(lambda: not is_frozen(job))
    assert not logind.inhibitors()
    with host().connect(next(machine.folder.rglob(messages.SOCKET))) as line:
        line.sendall(client.encode(messages.Choose(Choices(keep_awake=True))))
        until(lambda: logind.inhibitors() == [("sleep", "Fallow", "block")])
    with logind.inhibit("idle", "Films"):
        until(lambda: is_frozen(job))
        until(lambda: logind.inhibitors() == [("idle", "Films", "block")])
    until(lambda: not is_frozen(job))
    assert lab.posted("pid") == [str(job)]


@needs_x
def test_the_agent_goes_on_beside_a_display_that_never_answers(lab, stage):
    (desktop := Xvfb(stage)).process.send_signal(signal.SIGSTOP)
    stage.callback(desktop.process.send_signal, signal.SIGCONT)
    lab.start_manager()
    machine = lab.agent("ash01", FOR_GOOD, **desktop.environ)
    assert f"{desktop.display}) counts as in use, because its helper is silent" in faults(machine)
    assert lab.student("ada").slots()[0]["KeyboardIdle"] < 60


def test_a_mouse_that_is_plugged_in_later_freezes_the_job(lab):
    lab.start_manager()
    lab.agent("ash01", f"{FOR_GOOD}INPUT_DEVICES = {lab.board}/event*\n")
    job = start_job(lab)
    assert not is_frozen(job)
    os.mkfifo(mouse := lab.board / "event5")
    mouse.write_bytes(input_event(2))
    until(lambda: is_frozen(job))


@needs_root
@needs("unshare")
def test_on_battery_jobs_leave_and_none_start(lab):
    (battery := lab.folder / "supplies/BAT0").mkdir(parents=True)
    (battery / "type").write_text("Battery\n")
    (battery / "status").write_text("Full\n")
    lab.start_manager()
    machine = lab.agent("ash01")
    machine.crash()
    as_a_laptop = f"mount --bind {battery.parent} /sys/class/power_supply && exec fallow-agent run"
    machine.start("unshare", "--mount", "sh", "-c", as_a_laptop)
    job, bob = start_job(lab), lab.student("bob")
    (battery / "status").write_text("Discharging\n")
    until(lambda: not is_alive(job))
    until(lambda: [(ad["OnBattery"], ad["State"]) for ad in bob.slots()] == [(True, "Owner")])
    assert len(lab.posted("pid")) == 1
    (battery / "status").write_text("Charging\n")
    until(lambda: len(lab.posted("pid")) == 2)
