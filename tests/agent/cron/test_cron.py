"""Real scripts, run as the agent runs them."""

import asyncio

import pytest

from agent.cron import Cron
from agent.health import Level
from fallow.classad import parse
from fallow.config import load
from fallow.errors import FallowError
from tests.lab import is_alive, needs_root, until


class Bench:
    def __init__(self, folder):
        self.folder, self.loop, self.seen = folder, asyncio.new_event_loop(), []
        self.cron = Cron(lambda: self.seen.append(dict(self.cron.attributes)))

    def script(self, text, **settings):
        (path := self.folder / "probe").write_text(f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)
        self.configure(**settings)

    def configure(self, listed="probe", **settings):
        self.loop.run_until_complete(self._configure(listed, settings))

    async def _configure(self, listed, settings):
        settings = {"EXECUTABLE": self.folder / "probe", "CWD": self.folder, "MODE": "OneShot", **settings}
        lines = "".join(f"STARTD_CRON_PROBE_{name} = {value}\n" for name, value in settings.items())
        (path := self.folder / "fallow.conf").write_text(f"STARTD_CRON_JOBLIST = {listed}\n{lines}")
        self.cron.configure(load("STARTD", {"FALLOW_CONFIG": str(path)}))

    def until(self, condition):
        return until(lambda: self.loop.run_until_complete(asyncio.sleep(0)) or condition())

    def attributes(self):
        return dict(self.until(lambda: self.cron.attributes))

    def trouble(self):
        [finding] = self.until(lambda: [each for each in self.cron.checkup() if each.level is Level.WARNING])
        assert finding.remedy
        return finding.text

    def pids(self):
        path = self.folder / "pids"
        return [int(word) for word in until(lambda: path.exists() and path.read_text()).split()]


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    bench.cron.close()
    bench.loop.close()


def test_a_script_gets_its_arguments_environment_and_folder(bench):
    text = r'printf "Words = \"$2 $COLOUR\"\r\n# a remark\n\nHot=Heat > 3\nHere = \"$PWD\""'
    bench.script(text, ARGS="\"a 'b c'\"", ENV="A=1;COLOUR=red", PREFIX="My_")
    found = bench.attributes()
    assert found.pop("My_LastUpdate") > 0
    assert found == {"My_Words": "b c red", "My_Hot": parse("Heat > 3"), "My_Here": str(bench.folder)}
    assert [finding.level for finding in bench.cron.checkup()] == [Level.OK]


@pytest.mark.parametrize("mode", ["periodic", "WaitForExit"])
def test_each_run_replaces_the_last_and_a_failure_withdraws_it(bench, mode):
    (says := bench.folder / "says").write_text("A = 1\nB = 1")
    bench.script("cat says", MODE=mode, PERIOD="0.05s")
    assert bench.attributes() == {"A": 1, "B": 1}
    says.write_text("A = 2")
    bench.until(lambda: bench.seen[-1] == {"A": 2})
    says.unlink()
    assert "exited with status 1, saying `cat:" in bench.trouble()
    bench.until(lambda: bench.seen[-1] == {})


def test_a_script_that_stays_publishes_at_each_separator(bench):
    text = r"printf 'A = 1\n- one\nB = 1\n- two update:true\n'; until [ -e go ]; do sleep 0.05; done"
    bench.script(text + r"; printf 'C = 1\n- one\nD = 1\n'; sleep 600", MODE="WaitForExit")
    assert bench.attributes() == {"A": 1, "B": 1}
    (bench.folder / "go").touch()
    bench.until(lambda: bench.seen[-1] == {"B": 1, "C": 1})


@pytest.mark.parametrize(
    "line",
    ["Start = true", "keyboardidle = 9", "OwnerPauses = false", "CurrentTime = 0", "A = (", r"\377\033[2J", "true = 1"],
)
def test_rubbish_and_the_agents_own_names_are_skipped(bench, line):
    bench.script(rf"printf '{line}\nGood = 1\n'")
    assert bench.attributes() == {"Good": 1}
    assert "was skipped" in bench.trouble()
    assert bench.trouble().isprintable()


@pytest.mark.parametrize(
    ("text", "settings", "trouble"),
    [
        ("sleep 600", {"TIMEOUT": "1"}, "had not finished"),
        ("exec >&- 2>&-; sleep 600", {"TIMEOUT": "1"}, "had not finished"),
        ("sleep 600", {"MODE": "Periodic", "PERIOD": "1", "KILL": "true"}, "had not finished"),
        ("yes", {}, "more than 64 KiB"),
        ("yes -- - | cat", {}, "more than 64 KiB"),
        ("cat /dev/zero >&2", {}, "more than 64 KiB"),
        ("seq -f 'A%g = 1' 600", {}, "more than 500 attributes"),
        ("kill -TERM 0", {}, "signal 15"),
    ],
)
def test_a_script_that_runs_wild_is_ended_with_its_children(bench, text, settings, trouble):
    bench.script(f"sleep 600 >/dev/null 2>&1 & echo $$ $! >> pids; echo A = 1; {text}", **settings)
    pids = bench.pids()
    assert trouble in bench.trouble()
    until(lambda: not any(map(is_alive, pids)))
    bench.until(lambda: not bench.cron.attributes)


def test_a_child_that_keeps_the_pipe_open_delays_nothing(bench):
    bench.script("sleep 600 & echo $! > pids; echo A = 1")
    assert bench.attributes() == {"A": 1}
    until(lambda: not is_alive(bench.pids()[0]))


def test_a_missing_program_is_reported(bench):
    bench.configure()
    assert f"cannot be started: there is no file {bench.folder}/probe." in bench.trouble()


@pytest.mark.parametrize(
    ("text", "mode", "words"),
    [
        (b"#!/bin/sh\r\necho A = 1\r\n", 0o755, "CRLF"),
        (b"#!/usr/bin/env sh\r\necho A = 1\r\n", 0o755, "CRLF"),
        (b"#! /no/such -u\n", 0o755, "names `/no/such`"),
        (b"echo A = 1\n", 0o755, "does not begin with #!"),
        (b"#!/bin/sh\n", 0o644, "chmod +x"),
        (b"\0\0\0\0", 0o755, "started: Exec format error."),
    ],
)
def test_a_script_that_cannot_start_is_told_why(bench, text, mode, words):
    (path := bench.folder / "probe").write_bytes(text)
    path.chmod(mode)
    bench.configure()
    assert words in bench.trouble()


@needs_root
def test_root_runs_no_script_that_others_can_change(bench):
    (path := bench.folder / "probe").write_text("#!/bin/sh\necho A = 1\n")
    path.chmod(0o777)
    bench.configure()
    assert "writable by root alone" in bench.trouble()


def test_a_reload_restarts_only_what_it_must(bench):
    bench.script("echo $$ > pids; echo Pid = $$; echo -; sleep 600")
    first = bench.attributes()["Pid"]
    bench.configure()
    with pytest.raises(FallowError):
        bench.configure(PERIOD="soon")
    assert (bench.attributes(), is_alive(first)) == ({"Pid": first}, True)
    for _ in range(2):
        before = bench.attributes()
        bench.configure(RECONFIG_RERUN="true")
        bench.until(lambda before=before: bench.seen[-1] != before)
        until(lambda before=before: not is_alive(before["Pid"]))
    assert {} not in bench.seen
    bench.configure(listed="")
    bench.until(lambda: bench.seen[-1] == {} and not is_alive(bench.pids()[0]))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"MODE": "Periodic"}, "line 1: the script probe needs STARTD_CRON_probe_PERIOD"),
        ({"MODE": "Hourly"}, "line 4.*Periodic, WaitForExit or OneShot"),
        ({"PERIOD": "5 weeks"}, "line 5.*30s, 5m, 1h or 2d"),
        ({"EXECUTABLE": "probe"}, "line 2.*not a full path"),
        ({"PREFIX": "a-b"}, "line 5.*cannot begin a name"),
        ({"ARGS": '"open'}, "line 5.*double quote"),
        ({"ENV": "COLOUR"}, "line 5.*NAME=value"),
    ],
)
def test_a_bad_setting_is_refused_by_its_line(bench, settings, words):
    with pytest.raises(FallowError, match=words):
        bench.configure(**settings)
