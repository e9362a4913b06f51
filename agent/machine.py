"""Joins the sensors, the policy, the guests and the manager. Whatever happens, it is followed by one review."""

import asyncio
import logging
import shutil
import time
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from agent.description import Description
from agent.idle.senses import Senses
from agent.policy.machine import MachineState
from agent.runner.guest import REFUSED, Guest, House
from agent.runner.keeper.protocol import Report, Status, Verb
from agent.runner.launch import would_run_in_place
from agent.runner.sandbox import AttemptFolder, Record
from fallow import clock
from fallow.moment import Moment
from fallow.storage import remove_tree
from fallow.wire import PROTOCOL
from fallow.wire.ads import pack
from fallow.wire.files import Contents
from fallow.wire.jobs import Resources
from fallow.wire.machine import Advert, Ended, Forget, Hello, Start, Stop, ToAgent

log = logging.getLogger(__name__)

_PREFIX = "attempt-"


class Machine:
    def __init__(self, house: House, senses: Senses, execute: Path, tasks: asyncio.TaskGroup) -> None:
        self._house, self._senses, self._execute, self._tasks = house, senses, execute, tasks
        self._state = MachineState(house.description.ad, senses.load, clock.now())
        self._guests: dict[str, Guest] = {}
        self._attending: dict[str, asyncio.Task[None]] = {}
        self._numbers: set[int] = set()
        """A guest's uid is not given again until its files are gone."""
        self._in_place: list[str] = []
        self._total = Resources()
        senses.on_input = self.review
        house.keeper.on_report, house.keeper.on_meeting = self._hear_keeper, self._meet_keeper

    def configure(self, description: Description, in_place: list[str]) -> None:
        self._house.description, self._in_place = description, in_place
        self._state.ad = description.ad
        self._state.ad["InPlaceUsers"] = ",".join(in_place)
        self._measure()
        self.review()
        self._house.link.send(self._advert(clock.now()))

    async def recover(self) -> None:
        """Carry on with what an earlier agent left."""
        for path in self._execute.glob(f"{_PREFIX}*"):
            folder = AttemptFolder(path)
            if record := folder.read(Record):
                guest = Guest(self._house, record, folder, folder.read(Ended))
                guest.status = Status(guest.name)
                self._admit(guest, None)
            else:
                await _remove(folder)
        if not await self._house.keeper.find():
            self._meet_keeper(Report())

    async def tick(self) -> None:
        while True:
            await asyncio.sleep(self._house.description.polling_interval)
            self._measure()
            if not self._house.keeper.measure():
                self._senses.sample_load(None)
            self.review()

    def _measure(self) -> None:
        description, today = self._house.description, time.localtime()
        self._senses.scan_terminals(description.terminals)
        disk = max(shutil.disk_usage(self._execute).free // 1024 - description.reserved_disk, 0)
        self._total = Resources(description.cpus, description.memory, disk)
        self._state.ad.update(
            {"TotalDisk": disk, "ClockMin": today.tm_hour * 60 + today.tm_min, "ClockDay": (today.tm_wday + 1) % 7}
        )

    def _refresh(self) -> Moment:
        now, before = clock.now(), self._state.state
        self._state.refresh(self._senses.presence(now.steady), now)
        if self._state.state != before:
            log.info("The machine's state is %s", self._state.state)
        return now

    def review(self, *, keeper_is_new: bool = False) -> None:
        now = self._refresh()
        for guest in self._guests.values():
            guest.review(self._state.ad, now, keeper_is_new=keeper_is_new)
        for guest in self._guests.values():
            guest.tell_progress(now)
        self._state.offer(self._free())
        if self._state.is_news(self._total, self._house.description.update_interval, now):
            self._house.link.send(self._advert(now))

    def _free(self, but: Guest | None = None) -> Resources:
        holding = (guest for guest in self._guests.values() if guest.holds_resources and guest is not but)
        return self._total - sum((guest.claim.resources for guest in holding), Resources())

    def _advert(self, now: Moment) -> Advert:
        self._state.was_told(self._total, now)
        return Advert(pack(self._state.ad), self._total, self._state.state != "Owner")

    def greet(self) -> None:
        now = self._refresh()
        self._house.link.send(Hello(PROTOCOL, self._advert(now), tuple(guest.claim for guest in self._guests.values())))
        for guest in self._guests.values():
            guest.tell_progress(now, afresh=True)

    def hear(self, message: ToAgent) -> None:
        match message:
            case Start() if str(message.claim.attempt) not in self._guests:
                self._start(message)
            case Stop(attempt) if guest := self._guests.get(str(attempt)):
                guest.stop(may_save=message.may_save)
                self.review()
            case Forget(attempt) if (guest := self._guests.get(str(attempt))) and guest.report:
                del self._guests[guest.name]
                self._attending.pop(guest.name).cancel()
                self._tasks.create_task(self._clear(guest))

    def _start(self, start: Start) -> None:
        in_place = start.owner in self._in_place and would_run_in_place(start, self._house.description.domain)
        number = next(number for number in count(1) if number not in self._numbers)
        record = Record(replace(start, contents={}), number, in_place, int(time.time()) - 1)
        guest = Guest(self._house, record, AttemptFolder(self._execute / f"{_PREFIX}{start.claim.attempt}"))
        if not self._is_welcome(guest):
            guest.report = Ended(start.claim.attempt, REFUSED)
        self._admit(guest, start.contents)

    def _is_welcome(self, guest: Guest) -> bool:
        now, free = self._refresh(), self._free(but=guest)
        if not (welcome := self._state.accepts(guest.job, guest.claim.resources, free, now)):
            self._state.offer(self._free())
            self._house.link.send(self._advert(now))
        return welcome

    def _admit(self, guest: Guest, contents: Contents | None) -> None:
        self._guests[guest.name] = guest
        self._numbers.add(guest.record.guest)
        self._attending[guest.name] = self._tasks.create_task(guest.attend(contents, self._is_welcome))

    async def _clear(self, guest: Guest) -> None:
        if await _remove(guest.folder):
            self._numbers.discard(guest.record.guest)

    def _hear_keeper(self, report: Report) -> None:
        if report.cpu is not None:
            self._senses.sample_load(report.cpu)
        now = self._refresh()
        for status in report.jobs:
            if (guest := self._guests.get(status.job)) and guest.report is None:
                guest.hear(status)
                guest.review(self._state.ad, now)
                guest.tell_progress(now)
            else:
                self._house.keeper.send(Verb.KILL if status.ended is None else Verb.RELEASE, status.job)

    def _meet_keeper(self, report: Report) -> None:
        self._senses.count_guests_from(report.cpu or 0.0)
        kept = {status.job: status for status in report.jobs}
        for guest in self._guests.values():
            if guest.status is not None and guest.report is None:
                guest.hear(kept.get(guest.name) or Status(guest.name, guest.status.started, ended=time.monotonic()))
        self.review(keeper_is_new=True)


async def _remove(folder: AttemptFolder) -> bool:
    try:
        await asyncio.to_thread(remove_tree, folder.path)
    except OSError as error:
        log.error("Cannot remove %s: %s", folder.path, error)
        return False
    return True
