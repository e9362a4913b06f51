"""Work as a count of function calls. Unlike time, it is the same on a busy machine and beside other tests' garbage."""

import sys


class Effort:
    calls = 0

    def __enter__(self):
        sys.setprofile(self._count)
        return self

    def __exit__(self, *_):
        sys.setprofile(None)

    def _count(self, frame, event, argument):
        self.calls += event in ("call", "c_call")
