"""The parts' logs. Each case runs in a process of its own, as logging is set up once for a whole process."""

import subprocess
import sys

import pytest

from fallow.service import trim_log

SCRIPT = """
import logging
from fallow.config import load
from fallow.service import commands, start_logging
start_logging("agent", load("STARTD"))
for number in range({lines}):
    logging.getLogger("agent.machine").info("plain %d", number)
logging.getLogger("agent.machine").debug("detail")
logging.getLogger("aiohttp").debug("library")
commands.debug("command")
"""


def log_with(lines=1, **settings):
    environ = {"FALLOW_CONFIG": "ONLY_ENV", **{f"_CONDOR_{name}": str(value) for name, value in settings.items()}}
    command = [sys.executable, "-c", SCRIPT.format(lines=lines)]
    return subprocess.run(command, env=environ, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize(
    ("settings", "more"),
    [
        ({"MANAGER_DEBUG": "D_FULLDEBUG D_COMMAND"}, []),
        ({"STARTD_DEBUG": "d_fulldebug, D_PID D_COMMAND:0"}, ["detail"]),
        ({"ALL_DEBUG": "D_COMMAND:2"}, ["command"]),
        ({"STARTER_DEBUG": "D_ALL"}, ["detail", "command"]),
    ],
)
def test_the_debug_flags_set_the_detail(settings, more):
    assert [line.split()[-1] for line in log_with(**settings).splitlines()] == ["0", *more]


def test_a_log_rotates_and_is_kept_from_other_users(tmp_path):
    assert log_with(500, LOG=tmp_path / "my logs", MAX_DEFAULT_LOG="2 KiB", MAX_NUM_DEFAULT_LOG=2) == ""
    logs = sorted((tmp_path / "my logs").iterdir())
    assert [path.name for path in logs] == ["agent.log", "agent.log.1", "agent.log.2"]
    assert all(path.stat().st_size <= 2048 and not path.stat().st_mode & 0o007 for path in logs)
    assert logs[0].read_text().endswith("plain 499\n")


def test_a_log_that_cannot_be_written_does_not_keep_a_part_from_starting(tmp_path):
    (tmp_path / "file").touch()
    said = log_with(LOG=tmp_path / "file")
    assert (f"cannot write the log {tmp_path}/file/agent.log" in said, said.endswith("plain 0\n")) == (True, True)


def test_a_log_that_processes_share_is_trimmed_under_them(tmp_path):
    with (path := tmp_path / "pool.log").open("ab", buffering=0) as writer:
        for line in (b"small\n", b"x" * (5 << 20), b"after\n"):
            writer.write(line)
            trim_log(path)
    assert (path.read_bytes(), (tmp_path / "pool.log.1").stat().st_size) == (b"after\n", 6 + (5 << 20))
