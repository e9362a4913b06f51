"""One attempt on this machine, from the arrival of its files until the manager has its result."""

import asyncio
import errno
import logging
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from agent.description import Description
from agent.health import Finding
from agent.link import Link
from agent.runner import containment, transfers, verdict
from agent.runner.cache import InputCache
from agent.runner.keeper.accounts import Accounts
from agent.runner.keeper.protocol import Abilities, Status, Verb
from agent.runner.keeping import KeeperLine
from agent.runner.launch import launch_of
from agent.runner.sandbox import AttemptFolder, Record
from fallow.classad import ClassAd
from fallow.config import Config
from fallow.errors import FallowError
from fallow.host import Account
from fallow.moment import Moment
from fallow.policy.slot import Cause, Slot, review
from fallow.wire.ads import unpack
from fallow.wire.files import Contents
from fallow.wire.jobs import Activity, HoldCode
from fallow.wire.machine import Broke, Ended, Interrupted, Progress

log = logging.getLogger(__name__)

_ORDERS = {
    Activity.BUSY: Verb.THAW,
    Activity.RETIRING: Verb.THAW,
    Activity.SUSPENDED: Verb.FREEZE,
    Activity.VACATING: Verb.VACATE,
    Activity.KILLING: Verb.KILL,
}
_BAD_NAMES = frozenset({errno.ENAMETOOLONG, errno.EEXIST, errno.EISDIR, errno.ENOTDIR, 0})
REFUSED = Interrupted("The machine was no longer free (START was not true).", back_off=True)


@dataclass
class House:
    """What the guests of one machine share."""

    description: Description
    link: Link
    keeper: KeeperLine
    cache: InputCache
    accounts: Accounts | None
    """None if jobs run as the agent's own user."""
    memory_per_core: int = 0
    """MiB, as far as both the admin and the owner allow."""
    rules: containment.Rules = field(init=False)
    able: Abilities = field(init=False)

    def __post_init__(self) -> None:
        self.able = containment.survey(self.keeper.folder) if self.accounts else Abilities()

    def configure(self, config: Config) -> None:
        """Before anything else, and at each reload. Jobs that are running keep the rules that they started with."""
        self.rules = containment.Rules.read(config)

    def checkup(self) -> list[Finding]:
        return containment.checkup(self.rules, self.able, own_users=self.accounts is not None)

    def abilities(self) -> dict[str, bool]:
        """Attributes for the machine ad."""
        return containment.attributes(self.rules, self.able, own_users=self.accounts is not None)


class Guest:
    def __init__(self, house: House, record: Record, folder: AttemptFolder, report: Ended | None = None) -> None:
        self._house, self.record, self.folder, self.report = house, record, folder, report
        self.claim = record.start.claim
        self.name = str(self.claim.attempt)
        self.job = unpack(record.start.ad)
        self.status: Status | None = None
        """None until the keeper has been given the job."""
        self._slot: Slot | None = None
        self._stopped, self._saves = False, record.start.spec.save_on_evict
        self._staging: asyncio.Timeout | None = None
        self._ended = asyncio.Event()
        self._told: tuple[Activity, float] | None = None

    async def attend(self, contents: Contents | None, is_welcome: Callable[["Guest"], bool]) -> None:
        """Ends only by being cancelled. Without `contents`, the attempt was started by an earlier agent."""
        if self.report is None:
            try:
                outcome = None if contents is None else await self._begin(contents, is_welcome)
                self.report = Ended(self.claim.attempt, outcome) if outcome else await self._finish()
            except Exception:  # one job must not take down the agent, and again at each restart
                log.exception("%s: the agent failed at this job", self.name)
                failure = Interrupted(f"The agent on {self._house.description.name} failed at it.", back_off=True)
                self.report = Ended(self.claim.attempt, failure, started=self.status is not None)
        ended = time.monotonic() if self.status is None else self.status.ended or time.monotonic()
        try:
            inside = await transfers.send_files(self.folder, self.report, self._house.link)
        except (OSError, FallowError) as error:
            lost = Interrupted(f"The job's files could not be sent: {error}"[:1000], back_off=True)
            self.report, inside = replace(self.report, outcome=lost, files=()), {}
        while lost_contact := await self._house.link.contact():
            self._house.link.send(replace(self.report, contents=inside, ago=max(time.monotonic() - ended, 0.0)))
            await lost_contact.wait()

    async def _begin(self, contents: Contents, is_welcome: Callable[["Guest"], bool]) -> Broke | Interrupted | None:
        house, record = self._house, self.record
        if self._stopped:
            return Interrupted(Cause.STOPPED.value)
        if not house.rules.network and not house.able.private_network:
            reason = f"{house.description.name} cannot keep jobs off the network, as its JOB_NETWORK demands."
            return Interrupted(reason, back_off=True)
        try:
            account = await self._account()
            self.folder.make(record, account)
            async with asyncio.timeout(None) as self._staging:
                if not record.in_place:
                    await transfers.stage(self.folder, record, contents, account, house.cache, house.link)
                await house.keeper.ensure()
        except (OSError, ValueError, FallowError) as error:
            return Interrupted(Cause.STOPPED.value) if self._stopped else self._cannot_begin(error)
        finally:
            self._staging = None
        if self._stopped or not is_welcome(self):
            return REFUSED
        home = account.home if account else os.path.expanduser("~")
        launch = launch_of(record, self.folder, home, house.description.nice, house.memory_per_core, house.rules)
        house.keeper.send(Verb.START, self.name, launch)
        self.status = Status(self.name)
        log.info("%s: starting for %s", self.name, record.start.owner)
        return None

    async def _account(self) -> Account | None:
        accounts, record = self._house.accounts, self.record
        if accounts and record.in_place:  # a directory service can be slow
            return await asyncio.to_thread(accounts.of, record.guest, record.start.owner)
        return accounts.guest(record.guest) if accounts else None

    def _cannot_begin(self, error: OSError | ValueError | FallowError) -> Broke | Interrupted:
        reason = f"The job's files could not be set up on {self._house.description.name}: {error}"
        log.warning("%s: %s", self.name, reason)
        number = error.errno if isinstance(error, OSError) else None
        why = verdict.hold(reason, HoldCode.INPUT, number or 0)
        return Broke(why) if number in _BAD_NAMES else Interrupted(why.reason, back_off=True)

    async def _finish(self) -> Ended:
        await self._ended.wait()
        assert self.status is not None
        slot, machine = self._slot, self._house.description.name
        cause = slot.cause if slot and slot.cause else Cause.POLICY
        killed = slot is not None and slot.activity is Activity.KILLING
        self._slot = None
        report = await asyncio.to_thread(
            verdict.judge, self.status, self.record, self.folder, machine, cause.value, killed
        )
        try:
            self.folder.write(report)
        except OSError as error:
            log.warning("%s: the result cannot be kept on disk: %s", self.name, error)
        self._house.keeper.send(Verb.RELEASE, self.name)
        log.info("%s: %s", self.name, type(report.outcome).__name__.lower())
        return report

    def hear(self, status: Status) -> None:
        if self._ended.is_set():
            return
        self.status = status
        if status.ended is not None:
            self._ended.set()
        elif self._slot is None and status.started is not None:
            self._slot = self._slot_for(status, status.started)

    def _slot_for(self, status: Status, started: float) -> Slot:
        start, resources = self.record.start, self.claim.resources
        facts: dict[str, bool | int | float | str] = {
            "Name": f"slot1_{self.claim.slot}@{self._house.description.name}",
            "SlotType": "Dynamic",
            "DynamicSlot": True,
            "PartitionableSlot": False,
            "Cpus": resources.cpus,
            "Memory": resources.memory,
            "Disk": resources.disk,
            "RemoteOwner": start.owner,
            "RemoteUser": start.owner,
        }
        slot = Slot(self.job, facts, started, self._saves, Activity.BUSY, started, started)
        if status.vacated is not None:
            slot.enter(Activity.VACATING, status.vacated)
        elif status.frozen is not None:
            slot.enter(Activity.SUSPENDED, status.frozen)
        return slot

    def review(self, machine: ClassAd, now: Moment, *, keeper_is_new: bool = False) -> None:
        """Apply the policy. A keeper that had lost its agent keeps every job frozen until it is told otherwise."""
        slot, status = self._slot, self.status
        if slot is None or status is None or status.ended is not None:
            return
        slot.cause, slot.saves = Cause.STOPPED if self._stopped else slot.cause, self._saves
        if status.memory:
            self.job.update({"ImageSize": status.memory, "ResidentSetSize": status.memory})
            self.job["MemoryUsage"] = -(-status.memory // 1024)
        if review(slot, machine, now) or keeper_is_new:
            signalled = slot.activity is Activity.VACATING and status.vacated is not None
            self._house.keeper.send(Verb.THAW if signalled else _ORDERS[slot.activity], self.name)
            log.info("%s: %s/%s", self.name, slot.activity.state, slot.activity.value)

    def tell_progress(self, now: Moment, *, afresh: bool = False) -> None:
        slot, status = self._slot, self.status
        if slot is None or status is None or (slot.activity is Activity.SUSPENDED and status.frozen is None):
            return
        activity, when = self._told or (None, 0.0)
        if afresh or activity is not slot.activity or now.steady - when > self._house.description.update_interval:
            self._told = slot.activity, now.steady
            usage = verdict.usage_of(status, self.record, now.steady)
            self._house.link.send(Progress(self.claim.attempt, slot.activity, usage, status.processes))

    def stop(self, *, may_save: bool) -> None:
        self._stopped, self._saves = True, self._saves and may_save
        if self._staging and not self._staging.expired():
            self._staging.reschedule(0)

    @property
    def slot(self) -> Slot | None:
        """While its processes exist."""
        return self._slot

    @property
    def holds_resources(self) -> bool:
        return self.report is None and not self._ended.is_set()
