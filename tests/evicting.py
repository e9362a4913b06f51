"""Moves jobs between a lab's agents."""

import signal

from tests.lab import ALWAYS, until

QUICK = "POLLING_INTERVAL = 0.1\n"
_TAKEN = 'START = False\nWANT_SUSPEND = True\nSUSPEND = True\nCONTINUE = False\nPREEMPT = Activity == "Suspended"\n'


def set_policy(machine, policy):
    """Beside the machine's other settings."""
    path = machine.folder / "fallow.conf"
    reloads = machine.said.count("Read the configuration again")
    path.write_text(path.read_text().partition("# policy\n")[0] + "# policy\n" + policy)
    machine.process.send_signal(signal.SIGHUP)
    until(lambda: machine.said.count("Read the configuration again") > reloads)


def take(machine):
    """Its jobs are frozen, and then vacated."""
    set_policy(machine, _TAKEN)


def free(machine):
    set_policy(machine, ALWAYS)


def move(student, job, source, target):
    before = student.events(job)
    take(source)
    until(lambda: student.events(job).count(4) > before.count(4), patience=90)
    free(target)
    until(lambda: student.events(job).count(1) > before.count(1))
