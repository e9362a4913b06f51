"""The checks of `fallow-agent doctor` that belong to no other area: configuration, disk, the manager and the clock."""

import shutil
import time
from collections.abc import Iterator

from agent.health import Finding, Level
from agent.machine import Machine
from fallow.errors import FallowError

_LITTLE_DISK = 1 << 20
_SKEW = 60.0


async def diagnose(machine: Machine, failed_reload: str | None) -> list[Finding]:
    return [
        *_configuration(machine, failed_reload),
        *machine.senses.checkup(),
        *machine.house.checkup(),
        _disk(machine),
        *await _manager(machine),
    ]


def _configuration(machine: Machine, failed_reload: str | None) -> Iterator[Finding]:
    remedy = "Correct that line, and send the agent SIGHUP."
    if failed_reload:
        yield Finding(
            "configuration", Level.FAULT, f"An earlier policy is in force, because of {failed_reload}", remedy
        )
    for warning in machine.house.description.warnings:
        yield Finding("configuration", Level.WARNING, warning, remedy)
    if not failed_reload and not machine.house.description.warnings:
        yield Finding("configuration", Level.OK, "The files were read without complaint.")


def _disk(machine: Machine) -> Finding:
    free, offered = shutil.disk_usage(machine.execute).free, machine.state.ad["TotalDisk"]
    text = f"{machine.execute} has {free / 2**30:,.1f} GiB free, of which jobs are offered {offered / 2**20:,.1f}."
    if offered >= _LITTLE_DISK:
        return Finding("disk", Level.OK, text)
    remedy = "Free some space, move EXECUTE, or lower RESERVED_DISK or the owner's space to leave free."
    return Finding("disk", Level.WARNING if offered else Level.FAULT, text, remedy)


async def _manager(machine: Machine) -> list[Finding]:
    link = machine.house.link
    if link.is_up:
        findings = [Finding("manager", Level.OK, f"In contact with {link.address}.")]
    else:
        remedy = "Check that the manager runs, that CONDOR_HOST names it, and that no firewall blocks its port."
        findings = [Finding("manager", Level.FAULT, f"Out of contact with {link.address}: {link.problem}.", remedy)]
    remedy = "Turn on network time: `timedatectl set-ntp true`. Schedules and certificates depend on it."
    try:
        ahead = time.time() - await link.managers_time()
    except FallowError as error:
        return [
            *findings,
            Finding("clock", Level.WARNING, f"It cannot be compared with the manager's: {error}", remedy),
        ]
    if abs(ahead) < _SKEW:
        return [*findings, Finding("clock", Level.OK, "It agrees with the manager's.")]
    text = f"It is {abs(ahead) / 60:,.0f} minutes {'ahead of' if ahead > 0 else 'behind'} the manager's."
    return [*findings, Finding("clock", Level.FAULT, text, remedy)]
