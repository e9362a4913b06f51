"""`condor_vacate`, `condor_drain`, `condor_on`, `condor_off` and `condor_reconfig`."""

import sys
from collections.abc import Callable

from fallow.client.directing import direct
from fallow.command import one_line
from fallow.condor.flags import Command, CommandLine, Flag
from fallow.condor.selecting import CONSTRAINT, DEBUG, POOL, constraint_of, expression, pool_of
from fallow.errors import FallowError
from fallow.wire import control
from fallow.wire.control import Afterwards, Directive, Haste, Order, Receipt

_WHICH = (
    Flag("name", 1, "a machine, as if it were named without the flag", ("HOST",)),
    Flag("all", 1, "every machine that is in contact"),
    CONSTRAINT,
    POOL,
    DEBUG,
)
_AGENTS, _MANAGERS = ("startd",), ("schedd", "collector", "negotiator")
_STARTD = Flag("startd", 2, "the agents alone")
_DAEMON = Flag("daemon", 2, "the same as the flag of that name", ("NAME",), ("sub|system",))
_MASTER = Flag("master", 1, "the same as with no daemon named")
_GRACEFUL = Flag("graceful", 1, "jobs get the rest of their MAXJOBRETIREMENTTIME, and time to save (the default)")
_FAST = Flag("fast", 1, "jobs are killed at once")
_REASON = Flag("reason", 3, "for the machine's ad, its owner and the jobs' logs", ("TEXT",))
_AFTERWARDS = {
    "resume-on-completion": (Afterwards.RESUME, "take jobs again once the last has gone"),
    "reconfig-on-completion": (Afterwards.RECONFIGURE, "the same, after reading the configuration again"),
    "restart-on-completion": (Afterwards.RECONFIGURE, "the same as -reconfig-on-completion"),
    "exit-on-completion": (Afterwards.SWITCH_OFF, "once the last job has gone, stay off until condor_on"),
}
_DETAILS = (
    "Only the pool's admins may use it. With no machine named, it is for this one. Exits 1 if a machine that was named "
    "is unknown or out of contact, or if any machine fails at the order."
)


def _command(name: str, summary: str, *flags: Flag, details: str = "") -> Command:
    return Command(name, "[HOST]...", summary, (*_WHICH, *flags), f"{details}\n\n{_DETAILS}".strip())


VACATE = _command("condor_vacate", "Send the jobs on machines back to the queue. Others may come.", _GRACEFUL, _FAST)
DRAIN = _command(
    "condor_drain",
    "Have machines take no more jobs, and send away those that they have.",
    _GRACEFUL,
    Flag("quick", 1, "jobs leave now, with time to save"),
    _FAST,
    _REASON,
    *(Flag(name, 4, help) for name, (_, help) in _AFTERWARDS.items()),
    Flag("check", 2, "refuse unless this is true for all of the machine's slots", ("EXPRESSION",)),
    Flag("cancel", 2, "end the drain; jobs that have not begun to leave stay"),
    Flag("request-id", 3, "with -cancel: only if the machine's DrainingRequestId is this", ("ID",)),
    details="A drain outlasts a restart of the machine. A second drain replaces the first.",
)
ON = _command("condor_on", "Let machines run jobs again after condor_off.", _STARTD, _MASTER, _DAEMON)
OFF = _command(
    "condor_off",
    "Have machines run no jobs until condor_on.",
    _GRACEFUL,
    _FAST,
    Flag("peaceful", 2, "jobs may finish, however long that takes"),
    Flag("force-graceful", 2, "the same as -graceful"),
    _REASON,
    _STARTD,
    _MASTER,
    _DAEMON,
    details="The agent stays in contact, so that condor_on can reach it. It stays off across restarts.",
)
RECONFIG = _command(
    "condor_reconfig",
    "Have agents and the manager read their configuration again.",
    _STARTD,
    Flag("schedd", 2, "the manager alone"),
    Flag("collector", 3, "the same as -schedd"),
    Flag("negotiator", 2, "the same as -schedd"),
    _MASTER,
    _DAEMON,
    Flag("full", 2, "accepted: everything is always read again"),
    details="The manager is included by -all and by its own host's name. A part whose configuration has a mistake "
    "keeps its last good settings, and the file and line are shown.",
)


def vacate() -> int:
    def body(line: CommandLine) -> int:
        haste = _haste(line)
        return _send(line, control.Clear(haste), "Vacate-All-Claims" + "-Fast" * (haste is Haste.FAST), "startd")

    return VACATE.run(body, sys.argv[1:])


def drain() -> int:
    return DRAIN.run(_drain, sys.argv[1:])


def _drain(line: CommandLine) -> int:
    afterwards = line.one_of("cancel", *_AFTERWARDS)
    if afterwards == "cancel":
        cancel = control.CancelDrain((line.last("request-id") or "")[: control.LONGEST_NAME])
        return _direct(line, cancel, lambda receipt: f"Sent request to cancel draining on {receipt.name}")
    if line.has("request-id"):
        raise FallowError("-request-id goes with -cancel.")
    order = control.Drain(_haste(line), _reason(line), _AFTERWARDS[afterwards][0] if afterwards else Afterwards.WAIT)
    return _direct(line, order, lambda receipt: f"Sent request to drain the startd {receipt.name}.")


def on() -> int:
    def body(line: CommandLine) -> int:
        name = "Spawn-Daemon" if _daemon(line, "master", *_AGENTS) in _AGENTS else "Spawn-All-Daemons"
        return _send(line, control.SwitchOn(), name, "master")

    return ON.run(body, sys.argv[1:])


def off() -> int:
    def body(line: CommandLine) -> int:
        haste = _haste(line)
        name = "Kill-Daemon" if _daemon(line, "master", *_AGENTS) in _AGENTS else "Kill-All-Daemons"
        name += {Haste.FAST: "-Fast", Haste.PEACEFUL: "-Peacefully"}.get(haste, "")
        return _send(line, control.SwitchOff(haste, _reason(line)), name, "master")

    return OFF.run(body, sys.argv[1:])


def reconfig() -> int:
    def body(line: CommandLine) -> int:
        return _send(line, control.Reconfigure(), "Reconfig", _daemon(line, "master", *_AGENTS, *_MANAGERS) or "master")

    return RECONFIG.run(body, sys.argv[1:])


def _haste(line: CommandLine) -> Haste:
    given = line.one_of("force-graceful", *(haste.name.lower() for haste in Haste))
    return Haste[(given or "graceful").removeprefix("force-").upper()]


def _reason(line: CommandLine) -> str:
    return one_line(line.last("reason") or "")[: control.LONGEST_REASON]


def _daemon(line: CommandLine, *choices: str) -> str | None:
    daemon = (line.last("daemon") or "").lower() or line.one_of(*choices)
    if daemon and daemon not in choices:
        raise FallowError(f"-daemon can be {' or '.join(choices)} here, and not {daemon}.")
    return daemon


def _send(line: CommandLine, order: Order, name: str, daemon: str) -> int:
    is_local = not (line.words or any(map(line.has, ("name", "all", "constraint"))))
    about = ' for "startd"' if "-Daemon" in name and "-All-" not in name else ""

    def wording(receipt: Receipt) -> str:
        whom = "schedd" if receipt.is_manager and daemon == "master" else daemon
        return f'Sent "{name}" command{about} to ' + (f"local {whom}" if is_local else f"{whom} {receipt.name}")

    return _direct(line, order, wording, daemon)


def _direct(line: CommandLine, order: Order, wording: Callable[[Receipt], str], daemon: str = "startd") -> int:
    check = line.last("check")
    directive = Directive(
        order,
        names=(*line.words, *line.values("name")),
        constraint=constraint_of(line),
        check=check and expression(check).source,
        to_machines=daemon not in _MANAGERS,
        to_manager=daemon not in _AGENTS,
    )
    return direct(
        pool_of(line), directive, lambda receipt: print(one_line(wording(receipt))), everywhere=line.has("all")
    )
