"""Advice on mail that would not come."""

from collections.abc import Iterator, Sequence

from fallow.classad import ClassAd
from fallow.submit import Cluster, advice
from fallow.submit.advice import Advice
from fallow.wire.inquiry import MOST_JOBS


class Mail:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._asking: dict[str, int] = {}
        """By `notify_user`: the first job that asks for mail to it."""
        self._forgetful: int | None = None

    def consider(self, proc: int, job: ClassAd) -> None:
        address = named if isinstance(named := job.get("NotifyUser"), str) else ""
        if job.get("JobNotification") and len(self._asking) < MOST_JOBS:
            self._asking.setdefault(address, proc)
        elif address and self._forgetful is None and not self._cluster.sets(proc, "JobNotification"):
            self._forgetful = proc

    @property
    def addresses(self) -> tuple[str, ...]:
        return tuple(self._asking)

    def advice(self, refusals: Sequence[str | None]) -> Iterator[Advice]:
        """`refusals` is the pool's answer for each address, and empty if it gave none."""
        for refusal, proc in zip(refusals, self._asking.values(), strict=False):
            if refusal:
                yield advice.NO_MAIL.at(self._cluster.written_at(proc, "notify_user", "notification"), refusal)
                break
        if self._forgetful is not None:
            problem = "`notify_user` says where mail goes, but without `notification` there is none."
            origin = self._cluster.written_at(self._forgetful, "notify_user")
            yield advice.NO_MAIL.at(origin, problem, "Add `notification = complete`, or `error`.")
