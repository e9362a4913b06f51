"""The real systemd-logind on a private bus, in namespaces where it has no devices and nothing of the machine's.

The service manager that it talks to is a stand-in, which says that every job is done and does none.
"""

import itertools

from jeepney import DBusAddress, new_signal

from tests.desktops import Bus
from tests.lab import needs, needs_root

_PROGRAM = "/lib/systemd/systemd-logind"
_APART = f"""set -e
for folder in /run /dev /sys /var/lib; do mount -t tmpfs none $folder; done
mkdir -p /run/systemd /sys/fs/cgroup /sys/power
mount -t cgroup2 -o ro none /sys/fs/cgroup
echo mem > /sys/power/state
exec {_PROGRAM}"""
_NAME = "org.freedesktop.login1"
_MANAGER = DBusAddress("/org/freedesktop/login1", _NAME, f"{_NAME}.Manager")
_SYSTEMD = DBusAddress("/org/freedesktop/systemd1", "org.freedesktop.systemd1", "org.freedesktop.systemd1.Manager")


def needs_logind(test):
    return needs_root(needs(_PROGRAM, "dbus-daemon", "unshare")(test))


class Logind:
    def __init__(self, stage, bus=None):
        self._stage, self.bus = stage, bus or Bus(stage)
        self.environ = {"DBUS_SYSTEM_BUS_ADDRESS": self.bus.address}
        self._jobs, self._held = itertools.count(1), {}
        self._signals = self.bus.serve(_SYSTEMD.bus_name, self._be_systemd)
        apart = ["unshare", "--mount", "--net", "--cgroup", "--ipc", "sh", "-c", _APART]
        self.process = stage.start(*apart, environ=self.environ | {"SYSTEMD_LOG_TARGET": "console"})
        self.bus.wait_for(_NAME)

    def _be_systemd(self, method, *arguments):
        if method in ("StartUnit", "StartTransientUnit", "StopUnit"):
            job = f"{_SYSTEMD.object_path}/job/{(number := next(self._jobs))}"
            self._signals.put(new_signal(_SYSTEMD, "JobRemoved", "uoss", (number, job, arguments[0], "done")))
            return "o", (job,)
        if method == "Get":  # so a session that has ended stays "closing", as when a program is left behind in it
            return "v", (("s", "loaded" if arguments[1] == "LoadState" else "active"),)
        return None, ()

    def log_on(self, uid, kind, *, role="user", seat="seat0", display="", terminal="", remote=False):
        """As pam_systemd does. Returns the session's name."""
        leader = self._stage.start("sleep", 300).pid
        facts = (uid, leader, "test", kind, role, "", seat, 0, terminal, display, remote, "", "", [])
        session, _, _, held, *_ = self.bus.call(_MANAGER, "CreateSession", "uusssssussbssa(sv)", *facts)
        self._held[session] = self._stage.enter_context(held)
        return session

    def log_off(self, session):
        self._held.pop(session).close()

    def inhibit(self, what, who):
        """Until what is returned is closed."""
        return self._stage.enter_context(self.bus.call(_MANAGER, "Inhibit", "ssss", what, who, "testing", "block")[0])

    def inhibitors(self):
        return [(what, who, mode) for what, who, _, mode, _, _ in self.bus.call(_MANAGER, "ListInhibitors")[0]]

    def sleep_and_wake(self):
        self.bus.call(_MANAGER, "Suspend", "b", False)
