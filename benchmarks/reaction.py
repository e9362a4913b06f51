"""The time from starting `xdotool key` until a job, its child and its detached grandchild are all frozen.

python -m benchmarks.reaction [PRESSES]
"""

import os
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

POLICY = Path(__file__).parents[1] / "examples" / "desktop.conf"
JOB = """#!/bin/sh
spin='while :; do :; done'
sh -c "$spin" & echo $! >> pids
(setsid sh -c "$spin" & echo $! >> pids)
echo $$ >> pids
wait
"""


def wait_until(condition: Callable[[], bool], every: float) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            sys.exit("reaction: nothing happened for 30 s")
        time.sleep(every)


def measure(presses: int) -> None:
    """Runs inside the pool."""
    Path("job.sh").write_text(JOB)
    Path("job.sh").chmod(0o755)
    (pids := Path("pids")).touch()
    subprocess.run(["condor_submit", "-terse"], input=b"executable = job.sh\nqueue\n", check=True, capture_output=True)
    wait_until(lambda: len(pids.read_text().split()) == 3, 0.05)
    family = [psutil.Process(int(pid)) for pid in pids.read_text().split()]

    def frozen() -> int:
        return sum(process.status() == psutil.STATUS_STOPPED for process in family)

    times = []
    for _ in range(presses):
        wait_until(lambda: frozen() == 0, 0.05)
        time.sleep(0.3)
        start = time.perf_counter()
        with subprocess.Popen(["xdotool", "key", "a"]):
            wait_until(lambda: frozen() == len(family), 0.0005)
            times.append((time.perf_counter() - start) * 1000)
    print(f"{presses} presses: median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms")


def main(presses: str) -> None:
    reading, writing = os.pipe()
    server = subprocess.Popen(["Xvfb", "-displayfd", str(writing), "-nolisten", "tcp", "-noreset"], pass_fds=[writing])
    os.close(writing)
    try:
        with open(reading) as told, tempfile.TemporaryDirectory() as folder:
            environ = {**os.environ, "DISPLAY": f":{told.readline().strip()}", "FALLOW_CONFIG": "ONLY_ENV"}
            environ["_CONDOR_TERMINAL_DEVICES"] = ""
            pool = [str(Path(sysconfig.get_path("scripts"), "fallow")), "pool", "run", "--config", str(POLICY), "--"]
            subprocess.run([*pool, sys.executable, __file__, presses, "inside"], cwd=folder, env=environ, check=True)
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    measure(int(sys.argv[1])) if sys.argv[2:] == ["inside"] else main(sys.argv[1] if sys.argv[1:] else "30")
