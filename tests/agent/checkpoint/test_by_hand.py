"""The `shim_dmtcp` command."""

import signal

import psutil
import pytest

from tests.lab import Lab, needs_dmtcp, until


@pytest.fixture
def ada():
    yield (lab := Lab()).computer("ada")
    lab.close()


def shim(ada, script, *flags):
    ada.start("shim_dmtcp", "--log", "log", "--stdout", "out", *flags, "bash", "-c", script)


def checkpoints(ada):
    return ada.read("log").count("Made") if (ada.work / "log").exists() else 0


WAIT = "touch waiting; until [ -e go ]; do sleep 0.3; done"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [([], "no program"), (["--ckptint", "1h", "true"], "whole number"), (["--with-dmtcp", "/", "true"], "no DMTCP")],
)
def test_a_mistake_is_explained_and_leaves_nothing(ada, arguments, words):
    assert words in ada.run("shim_dmtcp", *arguments, status=1).stderr
    assert not any(ada.work.iterdir())


@needs_dmtcp
def test_a_signal_checkpoints_and_only_the_same_command_resumes(ada):
    shim(ada, script := f"echo began >> once; echo a; {WAIT}; echo b; exit 3")
    until((ada.work / "waiting").exists)
    ada.process.send_signal(signal.SIGINT)
    assert ada.process.wait() == 85
    assert "its command is bash -c" in ada.run("shim_dmtcp", "true", status=1).stderr
    (ada.work / "go").touch()
    shim(ada, script)
    assert (ada.process.wait(), ada.read("out"), ada.read("once")) == (3, "a\nb\n", "began\n")
    assert not (ada.work / "shim_dmtcp.checkpoint").exists()


@needs_dmtcp
def test_a_periodic_checkpoint_keeps_what_is_left_in_a_shared_pipe(ada):
    shim(ada, f"seq 1000 | ({WAIT}; wc -l)", "--ckptint", "1")
    until(lambda: checkpoints(ada) >= 2)
    (ada.work / "go").touch()
    assert (ada.process.wait(), ada.read("out")) == (0, "1000\n")


@needs_dmtcp
def test_a_program_whose_coordinator_dies_has_not_succeeded(ada):
    shim(ada, f"{WAIT}; exit 0")
    until((ada.work / "waiting").exists)
    [coordinator] = (each for each in psutil.Process(ada.process.pid).children() if "coord" in each.exe())
    coordinator.kill()
    assert (ada.process.wait(), "DMTCP" in ada.said) == (1, True)


@needs_dmtcp
def test_a_program_that_fails_the_moment_it_is_restored_keeps_its_status(ada):
    shim(ada, script := ": > waiting; until [ -e go ]; do :; done; exit 1")
    until((ada.work / "waiting").exists)
    ada.process.send_signal(signal.SIGINT)
    assert ada.process.wait() == 85
    (ada.work / "go").touch()
    shim(ada, script)
    ada.process.wait()
    assert "ended with status 1" in ada.read("log")
