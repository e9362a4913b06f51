"""What the shim is told and what it tells, as JSON files in its folder. A field may be added with a default."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

ORDER, NEWS = "order.json", "news.json"
_ARCHIVE = re.compile(r"([0-9]{1,9})-([0-9a-f]{64})\.tar")


@dataclass
class Order:
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    dmtcp: str = ""
    """Where it is installed, if it is not on PATH."""
    stdin: str | None = None
    stdout: str | None = None
    stderr: str | None = None
    """Without a file, the program shares the shim's stream."""
    log: str | None = None
    interval: int = 0


class Ending(StrEnum):
    EXITED = "exited"
    """The program ended by itself."""
    LEFT = "left"
    """As it was told to. With a reason, it made no checkpoint first."""
    FAILED = "failed"
    """DMTCP or the machine did. The last checkpoint is as good as it was."""
    CANNOT_START = "cannot start"
    CANNOT_RESUME = "cannot resume"


@dataclass
class News:
    platform: str = ""
    archive: str = ""
    """The newest checkpoint that this shim has made."""
    size: int = 0
    saving: float = 0.0
    """CPU seconds spent on making and restoring checkpoints."""
    ending: Ending | None = None
    exit: int = 0
    """Minus the number for a signal."""
    reason: str = ""
    errno: int = 0


class ArchiveName(NamedTuple):
    """A checkpoint's file is named for its own SHA-256, so no rename can part the two."""

    number: int
    digest: str

    @classmethod
    def parse(cls, name: str) -> "ArchiveName | None":
        return cls(int(found[1]), found[2]) if (found := _ARCHIVE.fullmatch(name)) else None

    def __str__(self) -> str:
        return f"{self.number}-{self.digest}.tar"
