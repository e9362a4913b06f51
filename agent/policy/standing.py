"""The admin's standing orders for this machine: whether it is drained, and whether it is switched off."""

from msgspec import Struct
from msgspec.structs import replace

from fallow.errors import FallowError
from fallow.policy.slot import Dismissal
from fallow.wire.control import Afterwards, CancelDrain, Drain, Haste, SwitchOff, SwitchOn


class Closure(Struct, frozen=True):
    haste: Haste
    reason: str
    since: float
    afterwards: Afterwards = Afterwards.WAIT

    @property
    def request(self) -> str:
        return str(int(self.since))


class Standing(Struct, frozen=True):
    """Stored. The two are apart, so that switching a machine on does not end a drain."""

    drain: Closure | None = None
    off: Closure | None = None

    @property
    def awaits_emptiness(self) -> bool:
        return self.drain is not None and self.drain.afterwards is not Afterwards.WAIT

    def after(self, order: Drain | CancelDrain | SwitchOff | SwitchOn, by: str, now: float) -> "Standing":
        match order:
            case Drain(haste, reason, afterwards):
                return replace(self, drain=Closure(haste, reason or f"by {by}", now, afterwards))
            case CancelDrain(request):
                if request and (self.drain is None or request != self.drain.request):
                    raise FallowError(f"It has no drain with the request id {request}.")
                return replace(self, drain=None)
            case SwitchOff(haste, reason):
                return replace(self, off=Closure(haste, reason or f"by {by}", now))
            case SwitchOn():
                return replace(self, off=None)

    def emptied(self) -> "Standing":
        """Once the last job has gone."""
        if self.drain is None or not self.awaits_emptiness:
            return self
        return Standing(None, self.off or (self.drain if self.drain.afterwards is Afterwards.SWITCH_OFF else None))

    def attributes(self) -> dict[str, bool | int | str]:
        if (closure := self.off or self.drain) is None:
            return {}
        return {
            "Draining": True,
            "DrainReason": closure.reason,
            "DrainingRequestId": (self.drain or closure).request,
            "LastDrainStartTime": int(closure.since),
            "SwitchedOff": self.off is not None,
        }

    def dismissal(self, *, all_retired: bool) -> Dismissal | None:
        """In a graceful drain no job goes while another may stay, as its cores would only stand idle."""
        found = []
        if drain := self.drain:
            haste = Haste.PEACEFUL if drain.haste is Haste.GRACEFUL and not all_retired else drain.haste
            found.append(Dismissal(haste, f"The pool's admin drained the machine ({drain.reason})."))
        if off := self.off:
            found.append(Dismissal(off.haste, f"The pool's admin switched the machine off ({off.reason})."))
        return max(found, default=None)

    @property
    def words(self) -> str:
        """For the owner."""
        if self.off:
            return f"the pool's admin has switched jobs off here ({self.off.reason})"
        return f"the pool's admin has drained this computer ({self.drain.reason})" if self.drain else ""
