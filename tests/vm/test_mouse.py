"""Input devices that the kernel makes, through uinput, after the agent has started."""

import contextlib
import fcntl
import os
import re
import struct

import pytest

from tests.lab import ALWAYS, is_frozen, until

pytestmark = pytest.mark.vm

# From linux/uinput.h and linux/input-event-codes.h
UI_DEV_CREATE, UI_DEV_SETUP, UI_SET_EVBIT, UI_SET_PROPBIT = 0x5501, 0x405C5503, 0x40045564, 0x4004556E
KEY, MOVEMENT, SWITCH = 1, 2, 5
UI_SET_BIT = {KEY: 0x40045565, MOVEMENT: 0x40045566, SWITCH: 0x4004556D}
BTN_LEFT, REL_X, SW_LID, ACCELEROMETER = 0x110, 0, 0, 6
MOUSE = {KEY: BTN_LEFT, MOVEMENT: REL_X}

POLICY = ALWAYS + "WANT_SUSPEND = True\nSUSPEND = KeyboardIdle < 2\nCONTINUE = False\n"


@contextlib.contextmanager
def plugged_in(codes, *properties):
    """Gives a function that sends one event of a type."""

    def send(kind):
        os.write(uinput.fileno(), struct.pack("@llHHi", 0, 0, kind, codes[kind], 1) + bytes(struct.calcsize("@llHHi")))

    with open("/dev/uinput", "wb", buffering=0) as uinput:
        for kind, code in codes.items():
            fcntl.ioctl(uinput, UI_SET_EVBIT, kind)
            fcntl.ioctl(uinput, UI_SET_BIT[kind], code)
        for each in properties:
            fcntl.ioctl(uinput, UI_SET_PROPBIT, each)
        fcntl.ioctl(uinput, UI_DEV_SETUP, struct.pack("4H80sI", 3, 1, 1, 1, b"test", 0))
        fcntl.ioctl(uinput, UI_DEV_CREATE)
        yield send


def test_a_mouse_plugged_in_later_freezes_the_job_and_a_lid_or_an_accelerometer_does_not(lab):
    def watched():
        return int(re.search(r"screens watched: (\d+)", machine.run("fallow-agent", "doctor", status=None).stdout)[1])

    lab.start_manager()
    machine = lab.agent("ash01", f"{POLICY}INPUT_DEVICES = /dev/input/event*\n")
    lab.student("ada").submit(f"{lab.post('pid', '$$')}; exec sleep 900")
    job, built_in = int(until(lambda: lab.posted("pid"))[0]), watched()
    with plugged_in({SWITCH: SW_LID}) as shut, plugged_in(MOUSE, ACCELEROMETER) as tilt, plugged_in(MOUSE) as move:
        until(lambda: watched() == built_in + 1)
        shut(SWITCH)
        tilt(MOVEMENT)
        assert watched() == built_in + 1
        assert not is_frozen(job)
        move(MOVEMENT)
        until(lambda: is_frozen(job))
    until(lambda: watched() == built_in)
