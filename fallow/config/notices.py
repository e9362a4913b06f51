"""Finds lines that are valid but will not do what their writer expects."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import NamedTuple

from fallow.config import settings
from fallow.config.table import DEFAULTS, ConfigTable
from fallow.macros import Macro, MacroError

# Why Fallow has no use for them: patterns for HTCondor's better-known settings.
_UNUSED = {
    "machines join by invitation and people log in, always over TLS": (
        "SEC_* ALLOW_* DENY_* HOSTALLOW_* HOSTDENY_* AUTH_SSL_* GSI_* CERTIFICATE_MAPFILE TRUST_DOMAIN "
        "TRUST_UID_DOMAIN SOFT_UID_DOMAIN QUEUE_SUPER_USERS CREDD_*"
    ),
    "the service manager starts its parts": "DAEMON_LIST DC_DAEMON_LIST MASTER_* CONDOR_IDS USE_PROCD PROCD_*",
    "it finds its own programs and files": "RELEASE_DIR BIN SBIN LIB LIBEXEC INCLUDE SHARE LOCK HISTORY JAVA JAVA_*",
    "its parts keep their own logs": "LOG *_LOG *_DEBUG MAX_NUM_*_LOG",
    "the manager has one port and agents only connect outward": (
        "USE_SHARED_PORT SHARED_PORT_* CCB_* *LOWPORT *HIGHPORT PRIVATE_NETWORK_* BIND_ALL_INTERFACES "
        "ENABLE_IPV[46] NO_DNS DEFAULT_DOMAIN_NAME TCP_FORWARDING_HOST UPDATE_COLLECTOR_WITH_TCP"
    ),
    "CONDOR_HOST names the manager": "COLLECTOR_HOST NEGOTIATOR_HOST SCHEDD_HOST",
    "each machine is one partitionable slot": "NUM_SLOTS* SLOT_TYPE_* SLOTS_CONNECTED_TO_* SLOT[0-9]*_*",
    "the agent senses input by itself; see TERMINAL_DEVICES": "CONSOLE_DEVICES STARTD_HAS_BAD_UTMP KBDD_*",
    "the manager matches jobs as things change": (
        "NEGOTIATOR_* PREEMPTION_* CLAIM_WORKLIFE SCHEDD_* COLLECTOR_* SHADOW_* MAX_JOBS_RUNNING JOB_START_*"
    ),
    "it does not have that feature": (
        "FLOCK_* STARTD_CRON_* BENCHMARKS_* RUNBENCHMARKS STARTER_* USER_JOB_WRAPPER GROUP_* DOCKER* SINGULARITY* VM_* "
        "HIBERNATE* WANT_HOLD* PERIODIC_CHECKPOINT JOB_ROUTER_* JOB_TRANSFORM_* SUBMIT_REQUIREMENT_* SYSTEM_PERIODIC_* "
        "SUBMIT_ATTRS SUBMIT_EXPRS APPEND_* MOUNT_UNDER_SCRATCH *CGROUP* USER_CONFIG_FILE CONDOR_ADMIN "
        "MACHINE_RESOURCE_*"
    ),
}
_PREFIXES = ("", "startd", "manager", "tool")
_MAX_COMPARED = 2000


class Notice(NamedTuple):
    name: str
    text: str


def notices(table: ConfigTable, tested: Iterable[str]) -> list[Notice]:
    """`tested` has the names that conditions and includes looked at while the files were read."""
    referred_to = {*tested, *(word for macro in table for word in re.findall(r"\w+", macro.value.lower()))}
    found = []
    for setting in settings.declared():
        expander = table.expander()
        with suppress(MacroError):  # reported when the setting is read
            listed = expander.value(setting.name) or ""
            if macro := table.get(setting.name):
                found += [
                    _notice(macro, f"uses $({name}), which is not defined") for name in sorted(expander.undefined)
                ]
                if setting is settings.STARTD_ATTRS:
                    missing = [name for name in setting.kind.read(listed) if not table.lookup(name)]
                    found += [_notice(macro, f"lists {name}, which is not defined") for name in missing]
        referred_to |= {*expander.names, *(name.lower() for name in setting.also)}
    idle = [macro for macro in table if _bare(macro) not in DEFAULTS and _bare(macro) not in referred_to]
    found += [
        _notice(macro, "has no effect in Fallow: the prefixes are STARTD for the agent, MANAGER and TOOL")
        for macro in table
        if _bare(macro) in DEFAULTS and macro.name.lower().rpartition(".")[0] not in _PREFIXES
    ]
    return [*found, *_about_idle(idle[:_MAX_COMPARED])]


def _about_idle(macros: list[Macro]) -> Iterator[Notice]:
    known = {name: default.name for name, default in DEFAULTS.items()}
    for macro in macros:
        name = _bare(macro)
        reasons = [why for why, names in _UNUSED.items() if any(fnmatchcase(name.upper(), n) for n in names.split())]
        # A slip in NEGOTIATOR_INTERVAL also fits NEGOTIATOR_*, but only a very near miss outweighs the table.
        if close := difflib.get_close_matches(name, known, n=1, cutoff=0.93 if reasons else 0.8):
            yield _notice(
                macro, f"is not a setting, and nothing refers to it. Check whether you meant {known[close[0]]}"
            )
        elif reasons:
            yield _notice(macro, f"has no effect in Fallow: {reasons[0]}")


def _bare(macro: Macro) -> str:
    return macro.name.lower().rpartition(".")[2]


def _notice(macro: Macro, remark: str) -> Notice:
    return Notice(macro.name, f"{macro.origin}: {macro.name} {remark}.")
