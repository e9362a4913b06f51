"""Prints what guests take from the owner's CPU-bound program. Run as root: python -m tests.vm.slowdown

The program and the guest are pinned to one core, and the figure is the guest's CPU time over the program's. Unlike a
time on the clock, that holds on a machine which has other work to do.
"""

import os
import subprocess
import time

import psutil

from tests.keeper import SPIN, Keeper
from tests.lab import Lab

SECONDS = 10
GUESTS = {
    "one process": SPIN,
    "four processes": f"for i in 1 2 3; do ({SPIN}) & done; {SPIN}",
    "a session of its own": f"setsid -w sh -c '{SPIN}'",
    "four sessions": f"for i in 1 2 3 4; do setsid sh -c '{SPIN}' & done; wait",
}


def measure(script):
    lab, core = Lab(), max(os.sched_getaffinity(0))
    try:
        keeper = Keeper(lab, as_root=True)
        job = keeper.start(f"taskset -pc {core} $$; {script}", nice=19, cpus=1)
        owner = subprocess.Popen(["taskset", "-c", str(core), "sh", "-c", SPIN], start_new_session=True)
        samples = []
        for pause in (2, SECONDS):
            time.sleep(pause)
            guest = keeper.status(job)
            samples.append((guest.user_cpu + guest.system_cpu, sum(psutil.Process(owner.pid).cpu_times()[:2])))
        taken, left = (after - before for before, after in zip(*samples, strict=True))
        return taken / left
    finally:
        lab.close()


if __name__ == "__main__":
    for name, script in GUESTS.items():
        print(f"{name}: {measure(script):.1%}")
