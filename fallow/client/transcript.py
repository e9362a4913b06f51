"""What has been shown of one of a job's files, so that nothing is shown twice when the job starts again."""

import os
import tempfile
from itertools import compress, count
from operator import ne

from fallow.wire.control import Excerpt

_IN_MEMORY = 4 << 20
_LONGEST_LINE = 4096


class Transcript:
    """A later attempt writes the file afresh, or from its checkpoint. It is shown from the first line that differs."""

    def __init__(self) -> None:
        self.attempt = self.offset = 0
        """Where to read on."""
        self._shown = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115
        self._start: int | None = None
        """The offset of the first byte shown, which is not 0 if only the end was asked for."""

    @property
    def has_begun(self) -> bool:
        return self._start is not None

    def close(self) -> None:
        self._shown.close()

    def news_in(self, excerpt: Excerpt) -> bytes:
        self.attempt, self.offset = excerpt.attempt, excerpt.offset + len(excerpt.data)
        if self._start is None or excerpt.size < self._start:
            self._start = excerpt.offset
            self._shown.truncate(0)
        if excerpt.offset < self._start:
            self.offset = self._start
            return b""
        shown, data = self._shown, excerpt.data
        position = shown.seek(excerpt.offset - self._start)
        if data.startswith(earlier := shown.read(len(data))):
            shown.write(news := data[len(earlier) :])
            return news
        same = next(compress(count(), map(ne, earlier, data)))
        shown.seek(-1, os.SEEK_END)
        line_end = b"" if shown.read() == b"\n" else b"\n"
        back = shown.seek(max(position + same - _LONGEST_LINE, 0))
        begun = shown.read(position + same - back).rpartition(b"\n")[2]
        shown.truncate()
        shown.write(data[same:])
        return line_end + begun + data[same:]
