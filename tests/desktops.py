"""Real desktops without a screen, and D-Bus daemons, each private to one test."""

import contextlib
import os
import queue
import shutil
import struct
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest
from jeepney import DBusAddress, HeaderFields, MessageType, message_bus, new_error, new_method_call, new_method_return
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

from tests.lab import needs, until

needs_x = needs("Xvfb", "xdotool")
needs_sway = needs("sway", "wtype")
needs_mutter = needs("mutter", "dbus-daemon")
needs_bus = needs("dbus-daemon")

NOBODY = 65534
_BUS = """<busconfig><listen>unix:path={path}</listen><auth>EXTERNAL</auth><policy context="default">
<allow user="*"/><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""


def input_event(kind):
    """As the kernel gives it: 1 is a key, 2 a movement, 5 a switch and 17 a light."""
    return struct.pack("@llHHi", 0, 0, kind, 0, 1)


class Stage(contextlib.ExitStack):
    """Starts what a test needs around Fallow, and ends it."""

    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp(prefix="fallow-stage-"))
        self.root.chmod(0o755)
        self.callback(shutil.rmtree, self.root)

    def folder(self):
        return Path(tempfile.mkdtemp(dir=self.root))

    def start(self, *command, environ=None, **options):
        home = str(self.root)
        apart = {"PATH": os.environ["PATH"], "HOME": home, "DBUS_SYSTEM_BUS_ADDRESS": f"unix:path={home}/no-bus"}
        process = subprocess.Popen(list(map(str, command)), env=apart | (environ or {}), cwd="/", **options)
        self.callback(_end, process)
        return process


def _end(process):
    process.terminate()
    try:
        process.communicate(timeout=2)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


@pytest.fixture
def stage():
    with Stage() as stage:
        yield stage


class Bus:
    def __init__(self, stage, path=None):
        self._stage, folder = stage, stage.folder()
        path = path or folder / "bus"
        (folder / "bus.conf").write_text(_BUS.format(path=path))
        self.address = f"unix:path={path}"
        command = ["dbus-daemon", "--nofork", "--print-address", f"--config-file={folder}/bus.conf"]
        self.process = stage.start(*command, stdout=subprocess.PIPE)
        self.process.stdout.readline()
        self._connection = stage.enter_context(open_dbus_connection(self.address, enable_fds=True, auth_timeout=30))

    def call(self, address, method, signature=None, *arguments):
        call = new_method_call(address, method, signature, arguments)
        return unwrap_msg(self._connection.send_and_get_reply(call, timeout=30))

    def wait_for(self, name):
        until(lambda: self.call(message_bus, "NameHasOwner", "s", name)[0])

    def serve(self, name, answer):
        """A stand-in for a service. `answer` takes a method's name and arguments, and gives a signature and results.

        Returns a queue of signals to send. Those that `answer` puts there follow its reply.
        """
        connection, signals, done = (
            open_dbus_connection(self.address, auth_timeout=30),
            queue.Queue(),
            threading.Event(),
        )
        connection.send_and_get_reply(message_bus.RequestName(name))

        def work():
            with connection, contextlib.suppress(OSError):
                while not done.is_set():
                    while not signals.empty():
                        connection.send(signals.get())
                    with contextlib.suppress(TimeoutError):
                        if (call := connection.receive(timeout=0.02)).header.message_type is MessageType.method_call:
                            reply = answer(call.header.fields[HeaderFields.member], *call.body)
                            unknown = new_error(call, "org.freedesktop.DBus.Error.UnknownMethod")
                            connection.send(new_method_return(call, *reply) if reply else unknown)

        threading.Thread(target=work, daemon=True).start()
        self._stage.callback(done.set)
        return signals


class Xvfb:
    def __init__(self, stage):
        self._stage = stage
        self.process = stage.start("Xvfb", "-displayfd", 1, "-nolisten", "tcp", "-noreset", stdout=subprocess.PIPE)
        self.display = f":{int(self.process.stdout.readline())}"
        self.environ = {"DISPLAY": self.display}

    def press(self):
        assert self._stage.start("xdotool", "key", "a", environ=self.environ).wait() == 0


class Sway:
    def __init__(self, stage, config=""):
        self._stage, self.folder = stage, stage.folder()
        (self.folder / "config").write_text(f"xwayland disable\n{config}\n")
        user = {}
        if os.geteuid() == 0:  # sway will not run as root
            os.chown(self.folder, NOBODY, NOBODY)
            user = {"user": NOBODY, "group": NOBODY}
        environ = {"XDG_RUNTIME_DIR": str(self.folder), "WLR_BACKENDS": "headless", "WLR_RENDERER": "pixman"}
        self.process = stage.start("sway", "-c", self.folder / "config", environ=environ, **user)
        [socket] = until(lambda: list(self.folder.glob("wayland-?")))
        self.environ = {"XDG_RUNTIME_DIR": str(self.folder), "WAYLAND_DISPLAY": socket.name}

    def press(self):
        assert self._stage.start("wtype", "a", environ=self.environ).wait() == 0

    def open_xwayland(self):
        """In a window. Returns its process and its display."""
        command = ["Xwayland", "-displayfd", 1, "-nolisten", "tcp", "-noreset", "-shm"]
        process = self._stage.start(*command, environ=self.environ, stdout=subprocess.PIPE)
        return process, f":{int(process.stdout.readline())}"


class Mutter:
    """Keys are pressed through its remote desktop service."""

    def __init__(self, stage):
        self.bus, remote = Bus(stage), "org.gnome.Mutter.RemoteDesktop"
        self.environ = {"XDG_RUNTIME_DIR": str(stage.folder()), "DBUS_SESSION_BUS_ADDRESS": self.bus.address}
        command = ["mutter", "--headless", "--wayland", "--no-x11", "--sm-disable", "--virtual-monitor", "320x240"]
        self.process = stage.start(*command, environ=self.environ | {"GSETTINGS_BACKEND": "memory"})
        self.environ["WAYLAND_DISPLAY"] = "wayland-0"
        for name in (remote, "org.gnome.Mutter.IdleMonitor"):
            self.bus.wait_for(name)
        [path] = self.bus.call(DBusAddress("/org/gnome/Mutter/RemoteDesktop", remote, remote), "CreateSession")
        self._remote = DBusAddress(path, remote, f"{remote}.Session")
        self.bus.call(self._remote, "Start")

    def press(self):
        for down in (True, False):
            self.bus.call(self._remote, "NotifyKeyboardKeycode", "ub", 30, down)
