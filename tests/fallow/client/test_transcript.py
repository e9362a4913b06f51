"""What is shown of a file that each attempt writes afresh."""

import contextlib
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from fallow.client.transcript import Transcript
from fallow.wire.control import Wanted
from fallow.wire.files import Place


def shown(*versions, most=3, last=None):
    """Each version is an attempt's number and its file at one moment."""
    pieces = []
    with contextlib.closing(Transcript()) as seen:
        for attempt, content in versions:
            while True:
                wanted = Wanted(1, 0, Place.STDOUT, "", seen.attempt, seen.offset, None if seen.has_begun else last)
                pieces.append(seen.news_in(wanted.read(io.BytesIO(content), attempt, most)))
                if seen.offset >= len(content):
                    break
    return b"".join(pieces)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.binary(max_size=40), st.lists(st.integers(0, 40), max_size=5), st.integers(1, 9))
def test_a_job_that_repeats_itself_is_shown_once_however_often_it_is_evicted(whole, evictions, most):
    attempts = [whole[:reached] for reached in evictions] + [whole]
    assert shown(*enumerate(attempts, 1), most=most) == whole


def test_an_attempt_that_differs_is_shown_from_the_start_of_that_line():
    first, second = b"setup\nseed 12\nstep", b"setup\nseed 17\nstep 1\n"
    assert shown((1, first), (2, second), (3, second + b"end\n")) == b"setup\nseed 12\nstep\nseed 17\nstep 1\nend\n"


def test_a_file_that_the_job_cuts_short_is_read_again():
    assert shown((1, b"one\ntwo\n"), (1, b"six\n")) == b"one\ntwo\nsix\n"


def test_a_tail_goes_on_in_the_delivered_file_and_starts_again_with_a_shorter_one():
    assert shown((1, b"one\ntwo\n"), (2, b"one\ntwo\nend\n"), last=4) == b"two\nend\n"
    assert shown((1, b"one\ntwo\n"), (2, b"a\n"), last=4) == b"two\na\n"
