"""The words and flags by which the condor_* commands pick a pool, jobs and slots."""

import time
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from fallow.classad import ClassAd, ClassAdSyntaxError, Expression, parse
from fallow.client.naming import selection_of
from fallow.client.pool import Pool, find_pool
from fallow.command import tell
from fallow.condor.flags import CommandLine, Flag
from fallow.errors import FallowError
from fallow.wire import api
from fallow.wire.ads import unpack
from fallow.wire.api import JobView, Reply, Request, Route, Selection

CONSTRAINT = Flag("constraint", 1, "only those for which this is true", ("EXPRESSION",))
POOL = Flag("pool", 1, "fail unless this is the manager of the pool that you are logged in to", ("HOST[:PORT]",))
NAME = Flag("name", 1, "accepted: all the machines that people submit from share one queue", ("SCHEDD",))
DEBUG = Flag("debug", 2, "show the requests to the manager on standard error")
QUEUE_FLAGS = (NAME, POOL, DEBUG)


class _Traced(Pool):
    def ask(self, route: Route[Request, Reply], request: Request) -> Reply:
        tell(f"{time.strftime('%X')} {self.login.user} asks {self.login.address}{route.path}: {request}")
        return super().ask(route, request)


def pool_of(line: CommandLine, *, submitting: bool = False) -> Pool:
    host = line.last("pool")
    pool = find_pool(submitting=submitting, start=not host)
    if line.has("debug"):
        pool = _Traced(pool.login, pool.courier, pool.kind, pool.local)
    if (address := pool.login.address.moved_to(host)) != pool.login.address:
        # It may be another name of the same manager. No other has its certificate, so no other is sent the token.
        try:
            Pool(replace(pool.login, address=address), pool.courier, pool.kind).ask(api.WHO_AM_I, api.Nothing())
        except FallowError as error:
            raise FallowError(
                f"{address} does not answer as the manager of your pool, which is at {pool.login.address}. "
                "Leave out -pool, or change pools with `fallow login`."
            ) from error
    return pool


def expression(text: str) -> Expression:
    try:
        return parse(text)
    except ClassAdSyntaxError as error:
        raise FallowError(f'Parse error in expression "{text}": {error}') from error


def constraint_of(line: CommandLine, *more: str) -> str | None:
    return " && ".join(f"({expression(text).source})" for text in (*line.values("constraint"), *more)) or None


def jobs_of(line: CommandLine, *more: str) -> Selection:
    """The jobs and users that the words name, narrowed by the constraints. With no words, an admin gets everyone's."""
    return replace(selection_of(line.words), constraint=constraint_of(line, *more), controlled=True)


def ad_of(job: JobView) -> ClassAd:
    return unpack(job.ad) if job.ad else ClassAd()


def named_ads(ads: Sequence[ClassAd], words: Iterable[str]) -> list[ClassAd]:
    """The ads of the slots and machines named, or all if none is. A host's name may lack its domain."""
    names = {word.lower() for word in words}
    if unknown := sorted(names.difference(*map(_names_of, ads))):
        raise FallowError(f"unknown host {', '.join(unknown)}")
    return [ad for ad in ads if not names or names & _names_of(ad)]


def _names_of(ad: ClassAd) -> set[str]:
    name, machine = str(ad.get("Name")).lower(), str(ad.get("Machine")).lower()
    slot, at, _ = name.rpartition("@")
    hosts = {machine, machine.partition(".")[0]}
    return {name, *hosts, *(slot + at + host for host in hosts)}
