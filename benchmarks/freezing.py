"""Times from input to a frozen job. It runs inside the peer's pool too, so it has only the standard library."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

SPIN = "while :; do :; done"


def wait_until(condition: Callable[[], object], every: float = 0.05) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("benchmark: nothing happened for 60 s")
        time.sleep(every)


def family(note: Callable[[str], str]) -> str:
    """A job that keeps two cores busy, with a child and a detached grandchild. `note` gives shell to record a pid."""
    return f"sh -c '{SPIN}' & {note('$!')}\n(setsid sh -c '{SPIN}' & {note('$!')})\n{note('$$')}; wait"


def times_to_freeze(
    pids: list[int], is_frozen: Callable[[int], bool], press: Callable[[], object], presses: int
) -> list[float]:
    times = []
    for _ in range(presses):
        wait_until(lambda: not any(map(is_frozen, pids)))
        time.sleep(random.uniform(0.1, 1.1))  # so that no tick is met at one phase
        start = time.perf_counter()
        press()
        wait_until(lambda: all(map(is_frozen, pids)), 0.0005)
        times.append((time.perf_counter() - start) * 1000)
    return times


def pss_mb(pids: list[int]) -> float:
    lines = (line for pid in pids for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines())
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:")) * 1024 / 1e6


def _inside_the_peer(presses: int) -> None:
    """HTCondor reads input from the access time of a device, which is set here as a key press would set it."""
    on_a_pc = ("condor_master", "condor_startd", "condor_procd", "condor_shared_p")
    names = {int(path.parent.name): path.read_text().strip() for path in Path("/proc").glob("[0-9]*/comm")}
    memory = pss_mb([pid for pid, name in names.items() if name in on_a_pc])
    (keyboard := Path("/dev/shm/keyboard")).touch()
    (pids := Path("pids").absolute()).write_text("")
    Path("job.sh").write_text(f"#!/bin/sh\n{family(lambda pid: f'echo {pid} >> {pids}')}\n")
    Path("job.sh").chmod(0o755)
    subprocess.run(["condor_submit"], input=b"executable = job.sh\nqueue\n", check=True, capture_output=True)
    wait_until(lambda: len(pids.read_text().split()) == 3)

    def is_frozen(pid: int) -> bool:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "T"

    times = times_to_freeze(list(map(int, pids.read_text().split())), is_frozen, keyboard.touch, presses)
    print(json.dumps({"memory": memory, "times": times}))


if __name__ == "__main__":
    _inside_the_peer(int(sys.argv[1]))
