"""Input devices, power and programs. Pipes stand in for devices, and folders for the kernel's power supplies."""

import fcntl
import os
import shlex
import shutil
import subprocess
import time

import psutil
import pytest

from agent.idle.linux import power, system
from agent.idle.linux.devices import is_worked_by_hand
from tests.desktops import NOBODY, input_event
from tests.lab import needs_root, until

KEY, MOVEMENT, SWITCH, LIGHT = 1, 2, 5, 17
GUEST = 2


def plug_in(path, sensing, count):
    path.parent.mkdir(parents=True, exist_ok=True)
    os.mkfifo(path)
    until(lambda: f"screens watched: {count}" in sensing.said())


def test_devices_come_and_go_and_so_may_their_folder(stage, sense):
    sensing, mouse = sense(), stage.root / "dev/input/event3"
    sensing.ask("watch_devices", [f"{mouse.parent}/event*"])
    for _ in range(2):
        plug_in(mouse, sensing, 1)
        sensing.notices(lambda: mouse.write_bytes(input_event(MOVEMENT)))
        sensing.notices(lambda: mouse.write_bytes(input_event(KEY)))
        assert sensing.told.console == sensing.told.keyboard
        shutil.rmtree(mouse.parent)
        until(lambda: "screens watched: 0" in sensing.said())
    plug_in(mouse, sensing, 1)
    sensing.ask("watch_devices", [])
    assert "screens watched: 0" in sensing.said()


def test_lights_switches_and_what_is_no_device_are_not_input(stage, sense):
    sensing, folder = sense(), stage.folder()
    (folder / "notes").write_text("not a device")
    (folder / "by-id").mkdir()
    (folder / "dangling").symlink_to("nowhere")
    sensing.ask("watch_devices", [f"{folder}/*", "/dev/null"])
    plug_in(folder / "keyboard", sensing, 1)
    (folder / "keyboard").write_bytes(input_event(LIGHT) + input_event(SWITCH))
    plug_in(folder / "mouse", sensing, 2)
    assert sensing.ask("presence", 0).keyboard == 0


@pytest.mark.parametrize(
    ("keys", "properties", "counts"),
    [
        pytest.param([1, 30, 57], [], True, id="keyboard"),
        pytest.param([0x110, 0x111], [0], True, id="mouse"),
        pytest.param([0x14A], [1], True, id="touch screen"),
        pytest.param([], [], False, id="lid switch"),
        pytest.param([116], [], False, id="power button"),
        pytest.param([224, 225, 227], [], False, id="video bus"),
        pytest.param([0x120, 0x130], [], False, id="joystick"),
        pytest.param([0x110], [6], False, id="accelerometer"),
    ],
)
def test_only_keyboards_pointers_and_touch_count(keys, properties, counts):
    assert is_worked_by_hand(*(sum(1 << bit for bit in bits) for bits in (keys, properties))) == counts


@pytest.fixture
def supply(stage, monkeypatch):
    monkeypatch.setattr(power, "SUPPLIES", folder := stage.folder())
    monkeypatch.setattr(power, "_WITH_BATTERY", 0.05)

    def describe(name, **facts):
        (folder / name).mkdir(exist_ok=True)
        for fact, value in facts.items():
            (folder / name / fact).write_text(f"{value}\n")

    return describe


def test_going_on_battery_and_back_is_announced(sense, supply):
    supply("BAT0", type="Battery", status="Discharging")  # as under a heavy load, or above a charge limit
    supply("AC", type="Mains", online=1)
    sensing = sense()
    assert not sensing.told.on_battery
    supply("AC", online=0)
    until(lambda: sensing.told.on_battery)
    assert "running on its battery" in sensing.said()
    supply("dock", type="USB", online=1)
    until(lambda: not sensing.told.on_battery)


def test_a_wireless_mouses_battery_is_not_the_machines(sense, supply):
    supply("hidpp_battery_0", type="Battery", scope="Device", status="Discharging")
    assert not sense().told.on_battery


def test_sleep_that_nobody_announced_is_input_all_the_same(sense, monkeypatch):
    sensing, read = sense(), time.clock_gettime
    assert sensing.ask("presence", 0).keyboard == 0
    monkeypatch.setattr(time, "clock_gettime", lambda clock: read(clock) + 3600 * (clock == time.CLOCK_BOOTTIME))
    before = time.monotonic()
    assert (woke := sensing.ask("presence", 0).console) >= before
    assert sensing.ask("presence", 0).console == woke


def test_a_program_is_found_by_any_spelling_also_after_a_launcher_became_it(stage, sense):
    sensing, names = sense(), ["absent", "A-Long-Named-Fallow-Test-Game.EXE"]
    game = shutil.copy(shutil.which("sleep"), stage.root / "a-long-named-fallow-test-game")
    os.mkfifo(gate := stage.root / "gate")
    process = stage.start("sh", "-c", f"read go < {gate}; exec {game} 300")
    assert sensing.ask("busy_program", names) is None
    gate.write_text("\n")
    until(lambda: sensing.ask("busy_program", names) == names[1])
    process.kill()
    until(lambda: sensing.ask("busy_program", names) is None)


def test_a_script_is_found_by_its_own_name_and_not_for_being_edited(stage, sense):
    sensing, script = sense(), stage.root / "fallow-test-rendering-script"
    script.write_text("#!/bin/sh\nread never\n")
    script.chmod(0o755)
    stage.start("tail", "-f", script)
    assert sensing.ask("busy_program", [script.name]) is None
    stage.start(script, stdin=subprocess.PIPE)
    until(lambda: sensing.ask("busy_program", [script.name]))


@pytest.mark.parametrize(
    ("command", "counts"),
    [
        ("python3 Fallow-Render.py", True),
        ("/usr/bin/python3.12 -u -W ignore scenes/fallow-render.py -c 2", True),
        ("bash -e ./fallow-render.py", True),
        ("java -Xmx2g -jar fallow-render.py", True),
        ("R --no-echo --file=fallow-render.py", True),
        ("vim fallow-render.py", False),
        ("fallow fallow-render.py", False),
        ("python3 /usr/bin/thonny fallow-render.py", False),
        ("python3 -m idlelib fallow-render.py", False),
        ("bash -lc 'vim scenes/fallow-render.py'", False),
    ],
)
def test_a_script_counts_when_an_interpreter_runs_it(stage, sense, command, counts):
    first, *words = shlex.split(command)
    (program := stage.root / os.path.basename(first)).symlink_to(shutil.which("yes"))
    reading, writing = os.pipe()  # once it is full, `yes` or its complaint waits for ever under this command line
    with open(reading, "rb"), open(writing, "wb", buffering=0) as full:
        full.write(bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
        process = stage.start(program, *words, stdout=full, stderr=full)
        until(lambda: psutil.Process(process.pid).cmdline()[1:] == words)
        assert bool(sense().ask("busy_program", ["Fallow-Render.py"])) is counts


@needs_root
def test_a_guests_program_is_not_the_owners(stage, sense):
    game = shutil.copy(shutil.which("sleep"), stage.root / "fallow-test-guest")
    stage.start(game, 300, user=GUEST)
    os.mkfifo(gate := stage.root / "gate")
    in_place = shutil.copy(shutil.which("cat"), stage.folder() / game.name)
    stage.start("sh", "-c", f"{in_place} {gate}; exit", "fallow-keeper")
    stage.enter_context(gate.open("w"))
    assert sense().ask("busy_program", [game.name]) is None


@needs_root
def test_without_logind_whoever_holds_a_console_is_at_the_machine(stage, sense, monkeypatch):
    monkeypatch.setattr(system, "CONSOLES", f"{stage.root}/tty[0-9]*")
    sensing = sense()
    (console := stage.root / "tty2").touch()
    assert not sensing.ask("is_at_machine", NOBODY)
    os.chown(console, NOBODY, NOBODY)
    assert sensing.ask("is_at_machine", NOBODY)
