"""Whether the machine runs on its battery, and when it last woke from sleep."""

import asyncio
import sys
import time
from collections.abc import Callable
from pathlib import Path

assert sys.platform == "linux"

from agent.health import Finding, Level
from agent.idle import AREA

SUPPLIES = Path("/sys/class/power_supply")
_WITH_BATTERY, _WITHOUT_BATTERY = 2.0, 60.0
"""Seconds between looks."""
_SHORTEST_SLEEP = 0.5


class Power:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._slept, self._woke = _time_asleep(), 0.0
        self._find_supplies()
        self.on_battery = self._is_on_battery()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_WITH_BATTERY if self._batteries else _WITHOUT_BATTERY)
            if set(SUPPLIES.glob("*")) != self._supplies:
                self._find_supplies()
            if self._is_on_battery() != self.on_battery:
                self.on_battery = not self.on_battery
                self._on_change()

    def _find_supplies(self) -> None:
        """A wireless mouse's battery is listed too, with the scope `Device`."""
        self._supplies = set(SUPPLIES.glob("*"))
        own = [supply for supply in self._supplies if _read(supply, "scope") != "Device"]
        self._batteries = [supply for supply in own if _read(supply, "type") in ("Battery", "UPS")]
        self._chargers = [supply for supply in own if supply not in self._batteries]

    def _is_on_battery(self) -> bool:
        """Chargers are asked first, because asking a battery can take a slow trip through the firmware."""
        if not self._batteries or any(_read(charger, "online") not in ("", "0") for charger in self._chargers):
            return False
        return any(_read(battery, "status") == "Discharging" for battery in self._batteries)

    def last_woke(self) -> float:
        """The steady clock stands still in sleep, so without this the machine would wake as idle as it fell asleep."""
        if (slept := _time_asleep()) - self._slept > _SHORTEST_SLEEP:
            self._slept, self._woke = slept, time.monotonic()
        return self._woke

    def checkup(self) -> Finding:
        if self.on_battery:
            return Finding(AREA, Level.OK, "The machine is running on its battery.")
        return Finding(AREA, Level.OK, f"The machine {'is plugged in' if self._batteries else 'has no battery'}.")


def _time_asleep() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME) - time.monotonic()


def _read(supply: Path, fact: str) -> str:
    try:
        return (supply / fact).read_text(errors="replace").strip()
    except OSError:
        return ""
