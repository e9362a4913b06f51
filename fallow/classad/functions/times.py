"""Functions of absolute and relative times. The local zone is that of the machine that evaluates."""

import re
import time
from collections.abc import Callable
from typing import Final

from fallow.classad.ad import ClassAd
from fallow.classad.expression import NO_AD
from fallow.classad.limits import Run
from fallow.classad.scopes import select
from fallow.classad.values import ERROR, UNDEFINED, Duration, Instant, Operand, Record, duration

_LONGEST_TEXT: Final = 100
_INSTANT: Final = (
    r"(\d{4})\D?(\d\d)\D?(\d\d)(?:[ T:]?(\d\d)(?::?(\d\d)(?::?(\d\d)(?:\.\d+)?)?)?)? ?(?:(Z)|([-+])(\d\d):?(\d\d))?"
)
_DURATION: Final = r"(-)?(?:(\d+)[+d])?(?:(\d+)(?:h|:(?=\d+[:m])))?(?:(\d+)[:m])?(?:(\d+(?:\.\d*)?)s?)?"

# These are spelled out so that the result is the same on Windows, whose strftime lacks or alters them.
_SHORTHANDS: Final = {
    "c": "%a %b %e %H:%M:%S %Y",
    "D": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "h": "%b",
    "r": "%I:%M:%S %p",
    "R": "%H:%M",
    "T": "%H:%M:%S",
    "x": "%m/%d/%y",
    "X": "%H:%M:%S",
    "n": "\n",
    "t": "\t",
}
_PORTABLE: Final = "aAbBCdgGHIjmMpSuUVwWyY%"
_SPACE_PADDED: Final = {"e": "%d", "k": "%H", "l": "%I"}
_PADDINGS: Final = {"-": "", "_": " ", "0": "0"}

# For getYear and its kin: the field of an absolute time and, if a relative time has it, its unit and range.
FIELDS: Final[dict[str, tuple[Callable[[time.struct_time], int] | None, tuple[int, int] | None]]] = {
    "Year": (lambda clock: clock.tm_year, None),
    "Month": (lambda clock: clock.tm_mon, None),
    "DayOfYear": (lambda clock: clock.tm_yday - 1, None),
    "DayOfMonth": (lambda clock: clock.tm_mday, None),
    "DayOfWeek": (lambda clock: (clock.tm_wday + 1) % 7, None),
    "Days": (None, (86400, 2**63)),
    "Hours": (lambda clock: clock.tm_hour, (3600, 24)),
    "Minutes": (lambda clock: clock.tm_min, (60, 60)),
    "Seconds": (lambda clock: clock.tm_sec, (1, 60)),
}


def _local(seconds: float) -> Instant:
    return Instant(int(seconds), time.localtime(int(seconds)).tm_gmtoff)


def _from_fields(fields: list[int], offset: int | None) -> Instant:
    from datetime import UTC, datetime

    year, month, day, hour, minute, second = fields
    moment = datetime(year, month, day, hour, minute, second)
    if offset is None:
        return _local(moment.timestamp())
    return Instant(int(moment.replace(tzinfo=UTC).timestamp()) - offset, offset)


def _read(pattern: str, text: str) -> tuple[str | None, ...]:
    found = len(text) <= _LONGEST_TEXT and re.fullmatch(pattern, text.strip(), re.ASCII | re.IGNORECASE)
    if not found or not any(found.groups()):
        raise ValueError("not a time")
    return found.groups()


def absolute(run: Run, value: Operand = None, offset: Operand = None) -> Operand:
    if type(offset) is Duration:
        offset = offset.seconds
    if offset is not None and type(offset) not in (int, float):
        return ERROR
    if type(value) is str:
        *fields, greenwich, sign, hours, minutes = _read(_INSTANT, value)
        zone = (int(hours or 0) * 3600 + int(minutes or 0) * 60) * (-1 if sign == "-" else 1)
        value = _from_fields([int(field or 0) for field in fields], zone if sign or greenwich else None)
    elif value is None or type(value) in (int, float, Duration):
        value = _local(run.time() if value is None else value.seconds if type(value) is Duration else value)
    elif type(value) is not Instant:
        return UNDEFINED if value is UNDEFINED else ERROR
    return value if offset is None else Instant(value.seconds, int(offset))


def relative(value: Operand) -> Operand:
    if type(value) is str:
        sign, *parts = _read(_DURATION, value.replace(" ", ""))
        seconds = sum(float(part or 0) * unit for part, unit in zip(parts, (86400, 3600, 60, 1), strict=True))
        value = -seconds if sign else seconds
    elif type(value) in (Instant, Duration):
        value = value.seconds
    return duration(value) if type(value) in (int, float) else ERROR


def time_of_day(run: Run) -> Duration:
    now = _local(run.time())
    return Duration((now.seconds + now.offset) % 86400)


def zone_offset(run: Run) -> Duration:
    return Duration(_local(run.time()).offset)


def field(name: str, value: Operand) -> Operand:
    of_instant, of_duration = FIELDS[name]
    if type(value) is Instant and of_instant:
        return of_instant(time.localtime(value.seconds))
    if type(value) is Duration and of_duration:
        unit, bound = of_duration
        return int(abs(value.seconds)) // unit % bound * (-1 if value.seconds < 0 else 1)
    return ERROR


def split(value: Operand) -> Operand:
    parts: dict[str, Operand]
    if type(value) is Duration:
        size = Duration(abs(value.seconds))
        parts = {name: field(name, size) for name in ("Days", "Hours", "Minutes")} | {"Seconds": size.seconds % 60}
        if value.seconds < 0:
            parts[next(name for name, part in parts.items() if part)] *= -1
        parts["Type"] = "RelativeTime"
    elif type(value) in (int, float, Instant):
        instant = value if type(value) is Instant else _local(value)
        clock = time.gmtime(instant.seconds + instant.offset)
        parts = dict(zip(("Year", "Month", "Day", "Hours", "Minutes", "Seconds"), clock, strict=False))
        parts |= {"Offset": instant.offset, "Type": "AbsoluteTime"}
    else:
        return ERROR
    return Record(ClassAd(parts), None, NO_AD)


def format_time(run: Run, value: Operand = None, layout: str = "%c") -> Operand:
    if type(value) is Record:
        names = ("year", "month", "day", "hours", "minutes", "seconds")
        fields = [select(value, name, run) for name in names]
        value = _from_fields([part if type(part) is int else 0 for part in fields], None)
    if value is not None and type(value) not in (int, float, Instant):
        return ERROR
    run.spend(32 * layout.count("%"))
    return _format(absolute(run, value), layout)


def _format(instant: Instant, layout: str) -> str:
    clock = time.gmtime(instant.seconds + instant.offset)

    def expand(directive: re.Match[str]) -> str:
        flag, letter = directive.groups()
        return convert(letter, "").upper() if flag == "^" else convert(letter, flag)

    def convert(letter: str, flag: str) -> str:
        if letter in _SHORTHANDS:
            return _format(instant, _SHORTHANDS[letter])
        if letter in _PORTABLE or letter in _SPACE_PADDED:
            text = time.strftime(_SPACE_PADDED.get(letter, "%" + letter), clock)
            padding = _PADDINGS.get(flag, " " if letter in _SPACE_PADDED else "0")
            bare = text.lstrip("0") or "0"
            return padding * (len(text) - len(bare)) + bare
        if letter == "P":
            return time.strftime("%p", clock).lower()
        if letter == "s":
            return str(instant.seconds)
        if letter == "Z" and (here := time.localtime(instant.seconds)).tm_gmtoff == instant.offset:
            return here.tm_zone
        if letter in "zZ":
            hours, minutes = divmod(abs(instant.offset) // 60, 60)
            return f"{'-' if instant.offset < 0 else '+'}{hours:02}{minutes:02}"
        return f"%{flag}{letter}"

    return re.sub(r"%([-_0^]?)[EO]?(.)", expand, layout)


def interval(seconds: float) -> str:
    whole = abs(int(seconds))
    days, hours, minutes = whole // 86400, whole // 3600 % 24, whole // 60 % 60
    text = f"{days}+{hours:02}:{minutes:02}:{whole % 60:02}".lstrip("0+:") or "0"
    return "-" + text if seconds <= -1 else text
