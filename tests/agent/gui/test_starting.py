"""`fallow-tray` where it cannot run, and the files that start it."""

import configparser
import sys

import pytest

from tests.agent.gui.desktop import ICONS, needs_desk


@pytest.fixture(scope="module")
def machine(lab):
    return lab.computer("ash01")


def test_without_qt_it_says_in_one_line_how_to_get_it(machine):
    script = "import sys; sys.modules['PySide6'] = None; from agent.gui.main import main; sys.exit(main())"
    [line] = machine.run(sys.executable, "-c", script, status=1).stderr.splitlines()
    assert "pip install PySide6-Essentials" in line


def test_without_a_desktop_it_points_to_the_terminal_command(machine):
    assert "fallow-agent status" in machine.run("fallow-tray", status=1).stderr


@needs_desk
def test_when_qt_cannot_start_there_is_a_message_and_no_core_dump(desk, machine):
    environ = {**desk.environ, "QT_QPA_PLATFORM": "absent"}
    assert "Qt cannot go on" in machine.run("fallow-tray", env=environ, status=1).stderr


@pytest.mark.parametrize("name", ["fallow-tray", "fallow-tray-autostart"])
def test_a_desktop_file_names_a_real_command_and_icon(machine, name):
    file = configparser.ConfigParser()
    file.read(ICONS.with_name(f"{name}.desktop"))
    entry = file["Desktop Entry"]
    assert (ICONS / f"{entry['Icon']}.svg").exists()
    assert "There is no desktop here" in machine.run(*entry["Exec"].split(), status=1).stderr
