"""Each machine's ad as it would be without jobs, kept so that a machine still counts while it is switched off."""

import sqlite3

import msgspec

from fallow.classad import ClassAd
from fallow.wire.ads import PackedAd, pack, unpack

_AD = msgspec.msgpack.Decoder(PackedAd)


class MachineAdTable:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def all(self) -> dict[str, tuple[float, ClassAd]]:
        """By machine: when it was seen, and its ad."""
        rows = self._database.execute("SELECT machine, seen, ad FROM machine_ads")
        return {machine: (seen, unpack(_AD.decode(ad))) for machine, seen, ad in rows}

    def put(self, machine: str, seen: float, ad: ClassAd) -> None:
        row = (machine, seen, msgspec.msgpack.encode(pack(ad)))
        self._database.execute("INSERT OR REPLACE INTO machine_ads VALUES (?, ?, ?)", row)

    def remove(self, machine: str) -> None:
        self._database.execute("DELETE FROM machine_ads WHERE machine = ?", (machine,))
