"""The admin's rules for containing jobs, and how far this machine can keep them."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from agent.health import Finding, Level
from agent.runner.keeper.protocol import Abilities
from fallow.config import Config, settings

_AREA = "containment"
_DELEGATE = "Run the agent as `fallow-agent.service`, with `fallow-jobs.service`, on cgroups version 2 alone."
_NAMESPACES = "Give the agent CAP_SYS_ADMIN and CAP_NET_ADMIN, and leave `RestrictNamespaces` out of its service."
_WITHOUT_CONTROLLER = {
    "memory": "Memory is checked four times a second, so a job can pass its limit for a moment.",
    "cpu": "The owner's CPU share is kept by pausing jobs in bursts.",
}


@dataclass(frozen=True)
class Rules:
    network: bool
    max_processes: int
    default_disk: int
    """KiB."""
    hidden: tuple[str, ...]
    writable: tuple[str, ...] = ()

    @classmethod
    def read(cls, config: Config) -> "Rules":
        own = (config.get(setting).resolve() for setting in (settings.AGENT_DIR, settings.RUN, settings.EXECUTE))
        return cls(
            config.get(settings.JOB_NETWORK),
            config.get(settings.JOB_MAX_PROCESSES),
            config.get(settings.JOB_DEFAULT_DISK) * 1024,
            (*config.get(settings.JOB_HIDDEN_FOLDERS), *map(str, own)),
            tuple(config.get(settings.JOB_WRITABLE_FOLDERS)),
        )


def survey(folder: Path) -> Abilities:
    """For an agent with root, whose keeper has this folder."""
    if sys.platform == "linux":
        from agent.runner.keeper import survey

        return survey.survey(folder)
    return Abilities()


def has_leftovers(folder: Path) -> bool:
    if sys.platform == "linux":
        from agent.runner.keeper import survey

        return survey.has_leftovers(folder)
    return False


def attributes(rules: Rules, able: Abilities, *, own_users: bool) -> dict[str, bool]:
    return {
        "HasSlotUsers": own_users,
        "HasJobCgroups": able.cgroup,
        "HasMemoryLimit": "memory" in able.controllers,
        "HasCpuLimit": "cpu" in able.controllers,
        "HasPrivateTmp": able.private_files,
        "HasDisplayIsolation": _hides_display(rules, able),
        "HasJobNetwork": rules.network,
    }


def _hides_display(rules: Rules, able: Abilities) -> bool:
    return able.private_files and (able.scoped_sockets or (able.private_network and not rules.network))


def checkup(rules: Rules, able: Abilities, *, own_users: bool) -> list[Finding]:
    findings = [*_processes(able), *_privacy(rules, able)] if own_users else [_without_root()]
    if not rules.network and not able.private_network:
        text = "No job will start: JOB_NETWORK is false, and jobs cannot be kept off the network here."
        remedy = _NAMESPACES if own_users else "Run the agent as root, or set JOB_NETWORK = True."
        findings.append(Finding(_AREA, Level.FAULT, text, remedy))
    return findings


def _without_root() -> Finding:
    text = (
        "Jobs run as the agent's own user, and can reach that user's files, display and keys. They are paused by "
        "signals, and their memory, processes, disk and CPU share are checked several times a second."
    )
    return Finding(_AREA, Level.WARNING, text, "Run the agent as root, as a service.")


def _processes(able: Abilities) -> Iterator[Finding]:
    if able.cgroup:
        yield Finding(_AREA, Level.OK, "Each job has a user and a cgroup of its own.")
    else:
        text = "No cgroup can be made, so jobs are paused by signals, and outlive a keeper killed with its shepherds."
        yield Finding(_AREA, Level.WARNING, text, f"Use Linux 5.14 or later. {_DELEGATE}")
    for name, loss in _WITHOUT_CONTROLLER.items():
        if name in able.controllers:
            yield Finding(_AREA, Level.OK, f"The kernel's {name} controller limits each job.")
        else:
            yield Finding(_AREA, Level.WARNING, f"Jobs have no {name} controller. {loss}", _DELEGATE)
    if not able.one_weight:
        text = "Each busy session that a job starts can take 1.5% of a core from the owner."
        yield Finding(_AREA, Level.WARNING, text, _DELEGATE)
    if able.rival:
        text = f"Jobs take CPU time from the owner, because they run in {able.rival}, which has an ordinary weight."
        yield Finding(_AREA, Level.FAULT, text, _DELEGATE)


def _privacy(rules: Rules, able: Abilities) -> Iterator[Finding]:
    if not able.private_files:
        text = "Jobs share /tmp with the owner, and only file permissions keep them from home folders and the display."
        yield Finding(_AREA, Level.WARNING, text, _NAMESPACES)
        return
    yield Finding(_AREA, Level.OK, "Each job has its own /tmp, and sees neither home folders nor the agent's.")
    if _hides_display(rules, able):
        yield Finding(_AREA, Level.OK, "Jobs cannot reach the display's sockets.")
    else:
        text = "Jobs can reach an X server's abstract socket, so only its own access control keeps them out."
        yield Finding(_AREA, Level.WARNING, text, "Use Linux 6.12 or later with Landlock, or set JOB_NETWORK = False.")
