"""Answers that a real agent does not give to the user who started it. The test plays the agent."""

import pytest

from agent.local.messages import SOCKET, Mood, Refused, Status
from agent.policy.choices import Choices, Limits
from fallow.host import host
from tests.agent.gui.desktop import needs_desk, say

pytestmark = needs_desk
MARKUP = "<b>bold</b> &amp; <img src=x>"


@pytest.fixture(scope="module")
def machine(lab):
    machine = lab.computer("ash01")
    (machine.folder / "run").mkdir()
    return machine


@pytest.fixture
def listener(desk, machine):
    with host().listen(machine.folder / "run" / SOCKET, 0o600) as listener:
        desk.start_panel()
        desk.start_tray()
        desk.wait_for_window()
        yield listener


@pytest.fixture
def watch(listener):
    with listener.accept()[0] as watch:
        watch.recv(100)
        yield watch


def status(reason="Yours", may_change=True):
    limits = Limits(cores=2, memory=2048, free_disk=0)
    return Status(Mood.YOURS, reason, "ash01", (), False, None, Choices(), limits, may_change, ())


def test_someone_who_is_not_at_the_machine_can_only_look(desk, watch):
    say(watch, status(may_change=False))
    desk.press("alt+e")
    desk.find("Read-only: only someone at this computer")
    controls = [thing for thing in desk.things() if thing.role in ("SpinBox", "CheckBox", "EditableText", "Button")]
    assert controls
    assert not any(thing.enabled for thing in controls)
    desk.open_menu()
    assert [item.name for item in desk.things("MenuItem") if item.enabled] == ["Open Fallow"]


def test_other_peoples_words_are_never_markup(desk, watch):
    say(watch, status(MARKUP))
    desk.find(MARKUP, "StaticText")
    desk.wait_for_icon("yours")
    assert desk.tooltip().replace("\N{WORD JOINER}", "") == MARKUP
    desk.open_menu()
    desk.find(MARKUP, "MenuItem")


def test_a_refusal_is_shown_in_the_window_and_the_changes_are_kept(desk, listener, watch):
    say(watch, status())
    desk.press("alt+e")
    desk.click("Keep the computer awake", "CheckBox")
    desk.click("Save", "Button")
    with listener.accept()[0] as request:
        request.recv(10_000)
        say(request, Refused(f"No: {MARKUP}"))
    desk.find(f"No: {MARKUP}", "StaticText")
    desk.find("Keep the computer awake", "CheckBox", checked=True)
    desk.find("Your changes are not saved")


def test_an_agent_of_another_version_is_named_and_tried_again(desk, listener, watch):
    watch.sendall(b'{"type": "Novelty"}\n')
    desk.find("Unknown: the agent is of another version")
    with listener.accept()[0] as again:
        say(again, status())
        desk.wait_for_icon("yours")
