"""Finds the machines that an admin's order is for."""

import time
from collections import defaultdict
from http import HTTPStatus
from typing import NamedTuple

from fallow.classad import ClassAd, ClassAdSyntaxError, Expression, is_true, parse
from fallow.moment import Moment
from fallow.wire.control import Directive, Receipt
from manager.decide.fleet import Machine
from manager.pool import Pool
from manager.refusal import Refusal
from manager.steering import can_be_told
from manager.views import Steps

NO_SUCH_MACHINE = "The pool has no machine of that name. `fallow status` lists them."


class _Host(NamedTuple):
    ad: ClassAd
    seen: float
    machine: Machine | None = None
    """If it is in contact."""


def answers_to(host: str) -> set[str]:
    """The names of a host, in lower case."""
    return {f"{slot}{name}" for name in (host.lower(), host.lower().partition(".")[0]) for slot in ("", "slot1@")}


def addressees(pool: Pool, directive: Directive, now: Moment) -> Steps[list[Machine | Receipt]]:
    """A receipt stands for a machine that is meant, and cannot be given the order."""
    constraint, check = _parsed(directive.constraint), _parsed(directive.check)
    hosts: defaultdict[str, list[_Host]] = defaultdict(list)
    for machine in pool.dispatch.fleet.machines.values():
        if machine.lost_at is None:
            hosts[machine.name].append(_Host(machine.ad, now.wall, machine))
    for seen, ad in sorted(pool.register.sightings(now), key=lambda sighting: -sighting[0]):
        hosts.setdefault(str(ad.get("Machine")), [_Host(ad, seen)])  # one that joined twice has left an old ad
    names, unknown = _named(directive.names, list(hosts))
    found: list[Machine | Receipt] = list(unknown)
    for name in names:
        for ad, seen, present in hosts[name]:
            yield
            if present:
                present.age(now)
            slots = present.ads() if present else [ad]
            if constraint and not any(is_true(constraint.evaluate(slot, now=now.wall)) for slot in slots):
                continue
            if present is None:
                when = time.strftime("%Y-%m-%d %H:%M", time.localtime(seen))
                found.append(Receipt(name, f"It is out of contact, and was last noted at {when}.", is_absent=True))
            elif not can_be_told(present):
                found.append(Receipt(name, "Its agent is too old to take orders. Upgrade Fallow there."))
            elif check and not all(is_true(check.evaluate(slot, now=now.wall)) for slot in slots):
                found.append(Receipt(name, f"The check {check.source} is not true for all of its slots."))
            else:
                found.append(present)
    return found


def _named(words: tuple[str, ...], hosts: list[str]) -> tuple[list[str], list[Receipt]]:
    if not words:
        return sorted(hosts), []
    meanings: defaultdict[str, list[str]] = defaultdict(list)
    for host in hosts:
        for name in answers_to(host):
            meanings[name].append(host)
    named: dict[str, None] = {}
    unknown = []
    for word in dict.fromkeys(words):
        meant = meanings.get(word.lower(), [])
        if len(meant := [host for host in meant if host.lower() == word.lower()] or meant) == 1:
            named[meant[0]] = None
        elif meant:
            unknown.append(Receipt(word, f"That could be {' or '.join(sorted(meant)[:3])}. Give the whole name."))
        elif "@" in word and word.lower().partition("@")[2] in meanings:
            unknown.append(Receipt(word, "An order is for a whole machine. For one slot's job, use condor_vacate_job."))
        else:
            unknown.append(Receipt(word, NO_SUCH_MACHINE))
    return list(named), unknown


def _parsed(text: str | None) -> Expression | None:
    try:
        return None if text is None else parse(text)
    except ClassAdSyntaxError as error:
        raise Refusal(HTTPStatus.BAD_REQUEST, f"The constraint is not an expression: {error}") from error
