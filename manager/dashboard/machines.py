"""The pages on machines."""

from collections import Counter
from http import HTTPStatus

from manager.dashboard.census import Condition, list_members
from manager.dashboard.rendering import Page
from manager.dashboard.rooms import rooms_of
from manager.dashboard.visit import Visit
from manager.refusal import Refusal
from manager.views import Steps

_MOST_TILES = 1000
"""With more machines, those of one room are shown at a time."""


def machines(visit: Visit) -> Steps[Page]:
    condition, name = visit.choice("state", Condition), visit.text("room")
    rooms = yield from rooms_of((yield from list_members(visit.pool, visit.now)))
    if name and not (rooms := [room for room in rooms if room.name.casefold() == name.casefold()]):
        raise Refusal(HTTPStatus.NOT_FOUND, "The pool has no machine in such a room.")
    conditions = sum((room.conditions for room in rooms), Counter[Condition]())
    facts = {
        "rooms": [room for room in rooms if not condition or room.conditions[condition]],
        "conditions": conditions,
        "condition": condition,
        "chosen": name,
        "with_tiles": bool(name) or (conditions[condition] if condition else conditions.total()) <= _MOST_TILES,
    }
    return Page("machines", facts)


def machine(visit: Visit) -> Steps[Page]:
    name = visit.asked.get("name")
    for room in (yield from rooms_of((yield from list_members(visit.pool, visit.now)))):
        for member in room.members:
            if member.name == name:
                facts = {
                    "member": member,
                    "room": room.name,
                    "slots": sorted(member.slots, key=lambda slot: slot.claim.attempt),
                    "spent": visit.store.spending.of("machine", member.name),
                }
                return Page("machine", facts)
    raise Refusal(HTTPStatus.NOT_FOUND, "The pool has no machine of that name.")
