"""Copies the output of running jobs that stream it. The whole files still come at the end, and replace these."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from fallow.backoff import Backoff
from fallow.client.courier import outputs
from fallow.client.courier.records import Charge, Records
from fallow.client.remote import Remote
from fallow.errors import FallowError
from fallow.wire import api, control, events
from fallow.wire.control import Excerpt, Reading, Wanted
from fallow.wire.events import Entry
from fallow.wire.files import Place
from fallow.wire.jobs import State

log = logging.getLogger(__name__)

_ENDINGS = (events.Evicted, events.Terminated, events.Held, events.Removed, events.Closed)
_ASKING = ("streamout", "streamerr")
_ROUND = 0.25
_RETRY = 2.0


@dataclass(eq=False)
class _Stream:
    charge: Charge
    wanted: Wanted
    due: float = 0.0
    pauses: Backoff = field(default_factory=lambda: Backoff(_ROUND, 3))


class Streams:
    def __init__(self, records: Records, connect: Callable[[], Remote]) -> None:
        self._records, self._connect = records, connect
        self._streams: dict[tuple[int, int, Place], _Stream] = {}
        self._lock = threading.Lock()
        """Held while a file is written, so that none is once its job's end has been heard."""
        self._is_copying = False

    def resume(self, charges: Collection[int]) -> None:
        """Contact with the manager is made, for the first time or again."""
        if not charges:
            return
        selection, after = api.Selection(states=frozenset({State.RUNNING})), None
        with contextlib.closing(self._connect()) as remote:
            while True:
                page = remote.ask(api.JOBS, api.Query(selection, after=after))
                for job in page.jobs:
                    if job.cluster in charges:
                        self._begin(job.cluster, job.proc)
                if (after := page.after) is None:
                    return

    def hear(self, entries: list[Entry]) -> None:
        """Before these are delivered."""
        for entry in entries:
            if isinstance(entry.event, events.Executing):
                self._begin(entry.cluster, entry.first)
            elif self._streams and isinstance(entry.event, _ENDINGS):
                self._end(entry)

    def _begin(self, cluster: int, proc: int) -> None:
        with contextlib.suppress(FallowError):  # the delivery says what is wrong
            if (charge := self._records.get(cluster)) is None or charge.jobs.attributes.isdisjoint(_ASKING):
                return
            for place in outputs.streamed(charge.jobs.spec(proc)):
                with self._lock:
                    self._streams.setdefault((cluster, proc, place), _Stream(charge, Wanted(cluster, proc, place)))
                    if not self._is_copying:
                        self._is_copying = True
                        threading.Thread(target=self._copy, daemon=True).start()

    def _end(self, entry: Entry) -> None:
        is_closed = isinstance(entry.event, events.Closed)
        with self._lock:
            if entry.first == entry.last and not is_closed:
                ended = [(entry.cluster, entry.first, place) for place in (Place.STDOUT, Place.STDERR)]
            else:
                ended = [
                    key
                    for key in self._streams
                    if key[0] == entry.cluster and (is_closed or entry.first <= key[1] <= entry.last)
                ]
            for key in ended:
                self._streams.pop(key, None)

    def _copy(self) -> None:
        """For as long as there are streams."""
        while True:
            try:
                with contextlib.closing(self._connect()) as remote:
                    while (due := self._due()) is not None:
                        for start in range(0, len(due), control.MOST_WANTED):
                            self._fetch(remote, due[start : start + control.MOST_WANTED])
                        time.sleep(_ROUND * all(stream.due for stream in due))
                    return
            except (FallowError, OSError):  # the courier's poll complains of a manager that is away
                time.sleep(_RETRY)

    def _due(self) -> list[_Stream] | None:
        with self._lock:
            self._is_copying, now = bool(self._streams), time.monotonic()
            return [stream for stream in self._streams.values() if stream.due <= now] if self._streams else None

    def _fetch(self, remote: Remote, streams: list[_Stream]) -> None:
        excerpts = remote.ask(control.READ, Reading(tuple(stream.wanted for stream in streams)))
        for stream, excerpt in zip(streams, excerpts, strict=True):
            key = stream.wanted.cluster, stream.wanted.proc, stream.wanted.place
            with self._lock:
                if self._streams.get(key) is stream and not self._take(stream, excerpt):
                    del self._streams[key]

    def _take(self, stream: _Stream, excerpt: Excerpt) -> bool:
        """False if the stream is to be given up."""
        wanted, end = stream.wanted, excerpt.offset + len(excerpt.data)
        if excerpt.in_place:
            return False
        if excerpt.attempt and (excerpt.attempt, end) != (wanted.attempt, wanted.offset):
            try:
                outputs.extend(stream.charge, wanted.proc, wanted.place, excerpt.offset, excerpt.data)
            except (OSError, ValueError, FallowError) as error:
                log.warning("Job %s.%s no longer streams its output: %s", wanted.cluster, wanted.proc, error)
                return False
            stream.wanted = Wanted(wanted.cluster, wanted.proc, wanted.place, attempt=excerpt.attempt, offset=end)
            stream.pauses.reset()
        stream.due = 0.0 if excerpt.data and end < excerpt.size else time.monotonic() + stream.pauses.pause()
        return True
