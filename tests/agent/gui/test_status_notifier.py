"""KDE and GNOME have their tray on D-Bus. The test plays the panel, on a bus of its own."""

import subprocess

import pytest
from jeepney import DBusAddress, HeaderFields, MessageType, Properties, message_bus, new_method_call, new_method_return
from jeepney.io.blocking import open_dbus_connection

from tests.agent.gui.desktop import needs_desk
from tests.lab import needs, until

pytestmark = [needs_desk, needs("dbus-daemon")]
BUS = """<busconfig><listen>unix:dir={}</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""
WATCHER = """<node><interface name="org.kde.StatusNotifierWatcher">
<property name="IsStatusNotifierHostRegistered" type="b" access="read"/></interface></node>"""


@pytest.fixture(scope="module")
def machine(lab):
    return lab.computer("ash01")


def be_the_panel(bus):
    """Returns the item that registers."""
    bus.send(message_bus.RequestName("org.kde.StatusNotifierWatcher"))
    answers = {"Introspect": ("s", (WATCHER,)), "Get": ("v", (("b", True),))}
    while True:
        call = bus.receive(timeout=40)
        if call.header.message_type is MessageType.method_call:
            member = call.header.fields[HeaderFields.member]
            bus.send(new_method_return(call, *answers.get(member, ())))
            if member == "RegisterStatusNotifierItem":
                return DBusAddress("/StatusNotifierItem", call.body[0], "org.kde.StatusNotifierItem")


def test_a_panel_that_comes_late_on_the_bus_gets_the_icon_and_the_reason(desk, machine):
    config = machine.write("bus.conf", BUS.format(machine.folder))
    daemon = desk.start("dbus-daemon", f"--config-file={config}", "--print-address", stdout=subprocess.PIPE, text=True)
    desk.environ["DBUS_SESSION_BUS_ADDRESS"] = address = daemon.stdout.readline().strip()
    desk.start_tray("--background")
    with open_dbus_connection(address) as bus:
        item = be_the_panel(bus)

        def read(name):
            return bus.send_and_get_reply(Properties(item).get(name), timeout=40).body[0][1]

        until(lambda: read("ToolTip")[2] == "Off: Fallow's agent is not running")
        assert max(width for width, _, _ in read("IconPixmap")) >= 64
        bus.send(new_method_call(item, "Activate", "ii", (0, 0)))
        desk.wait_for_window()
