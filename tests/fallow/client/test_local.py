"""The courier's local jobs, with the test in the place of the manager."""

import queue

import pytest

from fallow.client.courier import outputs
from fallow.client.courier.local import LocalJobs
from fallow.client.courier.records import Record, Records
from fallow.submit import read_submit
from fallow.wire.files import FileRef, digest_of
from fallow.wire.jobs import Attempt
from fallow.wire.local_jobs import Orders
from tests.lab import until


class Manager:
    def __init__(self):
        self.reports, self.orders = queue.SimpleQueue(), queue.SimpleQueue()

    def ask(self, route, report):
        self.reports.put(report)
        return self.orders.get()

    def close(self):
        pass


@pytest.fixture
def records(tmp_path):
    """Cluster 1 was submitted here, and 2 was fetched. Each job runs until there is a file `go`."""
    script = "trap '' TERM; touch ran$(Cluster).$(Process); until test -e go; do sleep 0.05; done"
    text = f"universe = local\nshell = {script}\njob_max_vacate_time = 60\nqueue"
    template = read_submit("job.sub", folder=tmp_path, environ={}, text=text).template
    records = Records(tmp_path / "clusters")
    records.add(1, Record(template))
    records.add(2, Record(template, str(tmp_path)))
    yield records
    (tmp_path / "go").touch()


def test_only_the_students_own_jobs_start_and_one_that_is_slow_to_leave_holds_nothing_up(tmp_path, records):
    manager, own = Manager(), Attempt(1, 0, 1)
    jobs = LocalJobs(tmp_path, "k" * 32, records, lambda: manager)

    def exchange(start=(), remove=()):
        jobs.resume([1, 2])
        report = manager.reports.get(timeout=60)
        manager.orders.put(Orders(list(start), [], list(remove)))
        return report

    assert exchange(start=[Attempt(2, 0, 1), Attempt(3, 0, 1), Attempt(1, 7, 1), own]).clusters == (1,)
    until((tmp_path / "ran1.0").exists)
    for _ in range(1000):
        assert exchange(remove=[own]).running == {own}
    (tmp_path / "go").touch()
    until(lambda: not exchange().running)
    assert [path.name for path in tmp_path.glob("ran*")] == ["ran1.0"]


def test_no_file_is_taken_from_the_manager_for_a_local_job(tmp_path, records):
    digest = digest_of(b"x")
    outputs.place(records.get(1), 0, [FileRef("pre.sh", digest, 1)], {digest: b"x"}, None)
    assert not (tmp_path / "pre.sh").exists()
