"""Which letter goes next, and what follows from the server's answer. It is given the time and has no sockets."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

from fallow.command import one_line
from fallow.errors import FallowError
from fallow.moment import Moment
from fallow.wire.jobs import State
from manager.decide.notices import Digest
from manager.mail.smtp import Refused
from manager.mail.writing import Present, Text, write
from manager.pool import Pool
from manager.store import Store
from manager.store.mail import ANY_CLUSTER, ANY_PROC, Letter

log = logging.getLogger(__name__)

_HOUR = 3600
_FIRST_PAUSE, _LONGEST_PAUSE = 60, 4 * _HOUR
_MOST_TRIES = 36
"""About five days, for a mail that a working server keeps putting off."""


class Mail(NamedTuple):
    letter: Letter
    identity: str
    """The same at every attempt, so that a reader's program can drop a second copy."""
    recipients: tuple[str, ...]
    text: Text


class Outbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._sent: defaultdict[str, deque[float]] = defaultdict(deque)
        """When each user's mails of the last hour went, on the steady clock."""

    def due(self, pool: Pool, per_hour: int, now: Moment) -> list[Letter]:
        """At most one for each user, so that they take turns."""
        found: dict[str, Letter] = {}
        for letter in self._store.mail.all():
            owner = letter.topic.owner
            if owner not in found and _is_ready(letter, pool, now):
                sent = self._sent[owner]
                while sent and now.steady - sent[0] >= _HOUR:
                    sent.popleft()
                if len(sent) < per_hour:
                    found[owner] = letter
        return list(found.values())

    def seal(self, letter: Letter, pool: Pool, now: Moment) -> Mail | None:
        """None if it cannot be addressed, and then it is dropped."""
        topic, digest, addressing = letter.topic, self._store.mail.digest(letter.id), pool.rules.mail
        try:
            recipients = addressing.recipients(topic.owner, topic.notify_user)
        except FallowError as error:
            level = logging.WARNING if addressing.has_server else logging.DEBUG
            log.log(level, "Dropped a mail for %s: %s", topic.owner, one_line(str(error)))
            recipients = ()
        if not (recipients := tuple(each for each in recipients if each not in letter.served)):
            self._store.mail.remove(letter.id)
            return None
        self._store.mail.update(letter := letter._replace(tries=max(letter.tries, 1), due=now.wall))
        text = write(topic, digest, self._present(letter, digest, pool, now))
        return Mail(letter, f"{letter.id}.{int(digest.first.time * 1000)}", recipients, text)

    def _present(self, letter: Letter, digest: Digest, pool: Pool, now: Moment) -> Present:
        topic, first = letter.topic, digest.first
        whole = pool.queue.cluster(topic.cluster) if topic.proc == ANY_PROC else None
        tally, cluster = Counter(whole.tally if whole else ()), pool.queue.open.get(first.cluster)
        if cluster is None or not pool.deliveries.is_away(cluster.courier, now):
            return Present(tally, undelivered=False)
        job = self._store.jobs.get(first.cluster, first.first) if digest.jobs == first.jobs else None
        return Present(tally, job.state is State.FINISHED if job else cluster.tally[State.FINISHED] > 0)

    def settle(self, mail: Mail, refusals: Mapping[str, Refused], now: Moment) -> None:
        letter, later = mail.letter, set()
        if len(refusals) < len(mail.recipients) or letter.tries == 1:
            self._sent[letter.topic.owner].append(now.steady)
        for recipient, refusal in refusals.items():
            if refusal.is_final or letter.tries >= _MOST_TRIES:
                log.warning("Dropped a mail to %s, which the server refused: %s %s", recipient, *refusal)
            else:
                log.info("The mail server put off a mail to %s: %s %s", recipient, *refusal)
                later.add(recipient)
        if later:
            due = now.wall + min(_FIRST_PAUSE * 2 ** (letter.tries - 1), _LONGEST_PAUSE)
            served = [*letter.served, *(each for each in mail.recipients if each not in later)]
            self._store.mail.update(letter._replace(due=due, tries=letter.tries + 1, served=served))
        else:
            self._store.mail.remove(letter.id)


def _is_ready(letter: Letter, pool: Pool, now: Moment) -> bool:
    """A digest goes as soon as none of its jobs can run any more."""
    if letter.due <= now.wall:
        return True
    if letter.tries or letter.topic.cluster == ANY_CLUSTER:
        return not letter.tries
    cluster = pool.queue.open.get(letter.topic.cluster)
    return letter.topic.proc != ANY_PROC or not (cluster and cluster.tally[State.IDLE] + cluster.tally[State.RUNNING])
