"""Runs the same workloads under Fallow and under tuned HTCondor, in turn, and prints the ratios.

python -m benchmarks.compare PEER_FOLDER [--rounds N]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import psutil

SLOTS = "8"
FALLOW = [str(Path(sysconfig.get_path("scripts"), "fallow")), "pool", "run", "--slots", SLOTS, "--"]
COMPARED = (("sweep", 500), ("single", 9), ("chain", 30))
BULK = 1_000_000
NODES = 100_000


def run(pool: list[str], folder: Path, *command: str) -> dict[str, float]:
    """Both pools keep their data on disk, so that each pays for its syncs."""
    environ = {**os.environ, "TMPDIR": str(folder), "FALLOW_CONFIG": "ONLY_ENV"}
    environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed Fallow does not compile itself at each command
    output = subprocess.run([*pool, *command], cwd=folder, env=environ, check=True, stdout=subprocess.PIPE).stdout
    return {name: value for line in output.splitlines() for name, value in json.loads(line).items()}


def print_managers_peak() -> None:
    """Runs inside a throwaway pool."""
    starter = next(each for each in psutil.Process().parents() if {"pool", "run"} <= set(each.cmdline()))
    manager = next(each for each in starter.children(recursive=True) if "fallow-local-manager" in each.cmdline())
    peak = next(line for line in Path(f"/proc/{manager.pid}/status").read_text().splitlines() if "VmHWM" in line)
    print(json.dumps({"manager_mb": int(peak.split()[1]) * 1024 / 1e6}))


def print_load_time() -> None:
    """Runs inside a throwaway pool. A DAG is read twice: by its submit, which checks it, and by its job."""
    os.chdir(tempfile.mkdtemp(dir="."))
    Path("node.sub").write_text("executable = /bin/true\narguments = $(number)\nhold = true\nqueue\n")
    lines = [f'JOB N{i} node.sub\nVARS N{i} number="{i}"\n' for i in range(NODES)]
    lines += [f"PARENT N{(i - 1) // 2} CHILD N{i}\n" for i in range(1, NODES)]
    Path("big.dag").write_text("".join(lines))
    log, start = Path("big.dag.nodes.log"), time.monotonic()
    subprocess.run(["condor_submit_dag", "big.dag"], check=True, capture_output=True)
    submitted = time.monotonic()
    while not (log.exists() and log.stat().st_size):
        if time.monotonic() - start > 300:
            sys.exit("The DAG has not started after 300 s.")
        time.sleep(0.02)
    print(json.dumps({"submit": submitted - start, "first_node": time.monotonic() - start}))


def spread(values: list[float], digits: int) -> str:
    return f"{statistics.median(values):.{digits}f} ({min(values):.{digits}f} to {max(values):.{digits}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=Path, help="the folder that holds the `htcondor` and `workload` scripts")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    htcondor = [str(options.peer.absolute() / "htcondor"), "run", "--tuned", "--slots", SLOTS, "--"]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        shutil.copy(options.peer / "workload", folder := Path(name))
        print(f"{os.cpu_count()} CPUs, {SLOTS} slots. Median (range) of {options.rounds} rounds.")
        for workload, size in COMPARED:
            rounds = [
                [run(pool, folder, "./workload", workload, str(size))["seconds"] for pool in (FALLOW, htcondor)]
                for _ in range(options.rounds)
            ]
            ours, theirs = map(list, zip(*rounds, strict=True))
            ratios = [slow / fast for fast, slow in rounds]
            print(
                f"{workload} {size}: Fallow {spread(ours, 3)} s, HTCondor {spread(theirs, 3)} s, {spread(ratios, 1)}x"
            )
        script = f'./workload bulk {BULK} && "$0" "$1" --peak'
        bulk = [run(FALLOW, folder, "sh", "-c", script, sys.executable, __file__) for _ in range(options.rounds)]
        submit, totals, peak = ([each[name] for each in bulk] for name in ("seconds", "totals_seconds", "manager_mb"))
        print(f"bulk {BULK}: submit {spread(submit, 2)} s, totals {spread(totals, 2)} s, manager {spread(peak, 0)} MB")
        loads = [run(FALLOW, folder, sys.executable, __file__, "--load") for _ in range(options.rounds)]
        submit, first = ([each[name] for each in loads] for name in ("submit", "first_node"))
        print(f"DAG of {NODES} nodes: submit {spread(submit, 1)} s, first node in the queue after {spread(first, 1)} s")


if __name__ == "__main__":
    {"--peak": print_managers_peak, "--load": print_load_time}.get(sys.argv[-1], main)()
