"""Reading the streams of a job that can replace them, as one that runs as the agent's own user can."""

import os

import pytest

from agent.runner.excerpts import excerpt
from agent.runner.sandbox import AttemptFolder, Record
from fallow.submit.job import JobSpec
from fallow.wire.ads import PackedAd
from fallow.wire.control import Excerpt, Wanted
from fallow.wire.files import Place
from fallow.wire.jobs import Attempt, Resources
from fallow.wire.machine import Claim, Start
from tests.lab import needs_root


def read(folder, *, in_place=False):
    start = Start(Claim(Attempt(1, 0, 4), 1, Resources()), "ada", JobSpec(folder="/", executable="x"), PackedAd({}, {}))
    (folder / "tmp").mkdir(exist_ok=True)
    return excerpt(AttemptFolder(folder), Record(start, 1, in_place, 0), Wanted(1, 0, Place.STDOUT), 4)


def test_a_stream_is_read_up_to_the_limit_unless_the_job_runs_in_place(tmp_path):
    (tmp_path / "stdout").write_text("output")
    assert (read(tmp_path), read(tmp_path, in_place=True)) == (Excerpt(4, 0, b"outp", 6), Excerpt(4, in_place=True))


def strangers_file(secret, stream):
    os.chown(secret, 12345, 12345)
    os.link(secret, stream)


@pytest.mark.parametrize(
    "replace",
    [os.symlink, lambda _, stream: os.mkfifo(stream), pytest.param(strangers_file, marks=needs_root)],
    ids=["link", "fifo", "hard link"],
)
def test_nothing_is_read_through_what_is_put_in_a_streams_place(tmp_path, replace):
    (tmp_path / "secret").write_text("secret")
    replace(tmp_path / "secret", tmp_path / "stdout")
    found = read(tmp_path)
    assert (found.data, "not a plain file" in found.problem) == (b"", True)
