"""The real time."""

import time

from fallow.moment import Moment


def now() -> Moment:
    return Moment(time.time(), time.monotonic(), time.localtime().tm_gmtoff)
