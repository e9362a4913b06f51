"""Links and sessions."""

import pytest

from manager.dashboard.signing_in import destination


@pytest.fixture
def identity(stage):
    stage.store.identity.issue_token("ada", 0)
    return stage.store.identity


def test_a_link_a_session_and_a_token_cannot_stand_in_for_each_other(identity):
    link, session = identity.open_session("ada", 100, is_link=True), identity.open_session("ada", 100)
    assert (identity.user_of_session(link, 99, is_link=True), identity.user_of_session(session, 99)) == ("ada", "ada")
    assert identity.user_of_session(link, 99) is None
    assert identity.user_of_session(session, 99, is_link=True) is None
    assert (identity.user_of(link), identity.user_of(session)) == (None, None)


def test_a_session_expires(identity):
    assert identity.user_of_session(identity.open_session("ada", 100), 100) is None


def test_a_revoked_user_keeps_no_session_and_gets_none(identity):
    before = identity.open_session("ada", 100)
    identity.revoke_tokens("ada")
    after = identity.open_session("ada", 100)
    identity.issue_token("ada", 0)
    assert (identity.user_of_session(before, 0), identity.user_of_session(after, 0)) == (None, None)


def test_a_users_oldest_sessions_make_way(identity):
    sessions = [identity.open_session("ada", 100 + number) for number in range(60)]
    assert [identity.user_of_session(each, 0) for each in sessions] == [None] * 10 + ["ada"] * 50


@pytest.mark.parametrize("to", ["", "//example.org", "/\\example.org", "https://example.org", "/a\r\nX: y", "/\t/x"])
def test_a_sign_in_never_leads_to_another_site(to):
    assert destination(to) == "/"


@pytest.mark.parametrize("to", ["/jobs/12.3", "/machines?room=Library,+level+2%2Fa", "/queue?user=ada@lab", "/?live=1"])
def test_a_sign_in_leads_back_to_the_page_that_was_asked_for(to):
    assert destination(to) == to
