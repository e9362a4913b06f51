"""What an owner could notice: the time to freeze, the slowing of their programs, and the agent at rest. Needs root.

python -m benchmarks.owner [--peer FOLDER] [--presses N]
"""

import argparse
import contextlib
import json
import mmap
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil

from agent.local import client
from agent.local.messages import Resume, Snooze, Status
from benchmarks import freezing
from tests.lab import ALWAYS, Lab, is_alive, is_frozen, parts

POLICY = """\
START = True
WANT_SUSPEND = True
SUSPEND = KeyboardIdle < 2
CONTINUE = KeyboardIdle >= 2
PREEMPT = False
"""
PEERS_KEYBOARD = "CONSOLE_DEVICES = shm/keyboard\nSLOTS_CONNECTED_TO_KEYBOARD = 9\nSLOTS_CONNECTED_TO_CONSOLE = 9\n"
OWNERS_PROGRAM = """\
import mmap, sys
rounds = memoryview(mmap.mmap(0, 0)).cast("q")
while True:
    rounds[int(sys.argv[1])] += sum(1 for _ in range(1000))
"""
REST = 60.0
PAIRS, SPELL, SETTLING = 300, 0.15, 0.04
SPACING = 64
"""Between the programs' counters, so that they share no cache line."""


@contextlib.contextmanager
def desktop() -> Iterator[str]:
    reading, writing = os.pipe()
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", str(writing), "-nolisten", "tcp", "-noreset"],
        pass_fds=[writing],
        stderr=subprocess.DEVNULL,
    )
    os.close(writing)
    try:
        with open(reading) as told:
            yield f":{told.readline().strip()}"
    finally:
        server.terminate()
        server.wait()


@contextlib.contextmanager
def new_lab() -> Iterator[Lab]:
    lab = Lab()
    try:
        lab.start_manager()
        yield lab
    finally:
        with open(os.devnull, "w") as quiet, contextlib.redirect_stdout(quiet):
            lab.close()


def start_family(lab: Lab, name: str, count: int = 1) -> list[int]:
    lab.student(name).submit(freezing.family(lambda pid: str(lab.post(name, pid))), queue=f"queue {count}")
    freezing.wait_until(lambda: len(lab.posted(name)) == 3 * count)
    return list(map(int, lab.posted(name)))


def reaction(presses: int) -> list[float]:
    """From starting `xdotool key`, through a session's helper."""
    with new_lab() as lab, desktop() as display:
        environ = {**lab.agent("ash01", POLICY).environ, "DISPLAY": display}
        subprocess.Popen(["fallow-agent", "helper"], env=environ)
        pids = start_family(lab, "ada")
        return freezing.times_to_freeze(
            pids, is_frozen, lambda: subprocess.Popen(["xdotool", "key", "a"], env=environ), presses
        )


def slowdown(programs: int) -> tuple[float, float]:
    """Per cent, and its 95% margin. Guests run and are frozen in turn, faster than the machine drifts."""

    def speed(*, frozen: bool) -> float:
        client.ask(Snooze(300) if frozen else Resume(), Status)
        freezing.wait_until(lambda: all(is_frozen(pid) == frozen for pid in pids), 0.005)
        time.sleep(SETTLING)
        start, before = time.perf_counter(), sum(rounds)
        time.sleep(SPELL)
        return (sum(rounds) - before) / (time.perf_counter() - start)

    with (
        new_lab() as lab,
        mock.patch.dict(os.environ, lab.agent("ash01", ALWAYS).environ),
        tempfile.TemporaryFile(dir="/dev/shm") as shared,
    ):
        pids = start_family(lab, "ada", 2)
        shared.truncate(SPACING * 8 * programs)
        rounds = memoryview(mmap.mmap(shared.fileno(), 0)).cast("q")[::SPACING]
        for number in range(programs):
            subprocess.Popen([sys.executable, "-c", OWNERS_PROGRAM, str(number * SPACING)], stdin=shared)
        pairs = [(speed(frozen=True), speed(frozen=False)) for _ in range(PAIRS)]
    beside = statistics.mean(running for _, running in pairs)
    losses = [(frozen - running) / beside * 100 for frozen, running in pairs]
    return statistics.mean(losses), 1.96 * statistics.stdev(losses) / PAIRS**0.5


def at_rest() -> tuple[float, float]:
    """MB and per cent of a CPU, for an agent and its keeper, a minute after the last job and the last input."""

    def cpu(pids: list[int]) -> float:
        return (
            sum(
                int(path.read_text().split()[0])
                for pid in pids
                for path in Path(f"/proc/{pid}").glob("task/*/schedstat")
            )
            / 1e9
        )

    with new_lab() as lab, desktop() as display:
        machine, ada = (
            lab.agent("ash01", f"{ALWAYS}TERMINAL_DEVICES = /dev/tty[0-9]* /dev/pts/[0-9]*\n"),
            lab.student("ada"),
        )
        subprocess.Popen(["fallow-agent", "helper"], env={**machine.environ, "DISPLAY": display})
        ada.run("fallow", "wait", ada.submit("true", queue="queue 20"))
        time.sleep(REST + 5)
        keepers = [
            each.pid
            for pid in parts("fallow-keeper")
            for each in (psutil.Process(pid), *psutil.Process(pid).children())
        ]
        before = cpu(pids := [machine.process.pid, *keepers])
        time.sleep(REST)
        used = cpu(pids) - before
        for pid in (lab.manager.process.pid, *parts("fallow-courier")):  # a PC has neither to share its pages with
            psutil.Process(pid).kill()
        time.sleep(0.5)
        return freezing.pss_mb(list(filter(is_alive, pids))), used / REST * 100


def peer(folder: Path, presses: int) -> tuple[float, list[float]]:
    with tempfile.TemporaryDirectory() as work:
        shutil.copy(freezing.__file__, work)
        Path(work, "policy").write_text(POLICY + PEERS_KEYBOARD)
        command = [str(folder.absolute() / "htcondor"), "run", "--tuned", "--config", "policy", "--"]
        found = json.loads(subprocess.check_output([*command, "python3", "freezing.py", str(presses)], cwd=work))
    return found["memory"], found["times"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="the folder that holds the `htcondor` script")
    parser.add_argument("--presses", type=int, default=100)
    options = parser.parse_args()
    memory, cpu = at_rest()
    print(f"at rest: {memory:.1f} MB PSS, {cpu:.3f}% of a CPU", flush=True)
    for programs in sorted({1, os.cpu_count() or 1}):
        slower, margin = slowdown(programs)
        print(f"owner's slowdown, computing on {programs} of the cores: {slower:.1f}% ± {margin:.1f}", flush=True)
    times = reaction(options.presses)
    print(f"{len(times)} presses: median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms", flush=True)
    if options.peer:
        theirs, slow = peer(options.peer, min(options.presses, 20))
        print(f"HTCondor at rest: {theirs:.1f} MB PSS; Fallow takes {memory / theirs:.1f}x")
        ratio = (median := statistics.median(slow)) / statistics.median(times)
        print(f"HTCondor, {len(slow)} inputs: median {median:.0f} ms, worst {max(slow):.0f} ms; {ratio:.0f}x")


if __name__ == "__main__":
    main()
