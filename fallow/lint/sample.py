"""The jobs that advice looks at."""

from collections.abc import Iterator

from fallow.submit import Cluster, JobSpec

_SPREAD = 64
_FIRST = 16
_STATEMENTS = 16


class Sample:
    """Raises FileError for a mistake in one of its jobs."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        count = min(cluster.size, _SPREAD)
        self.spread = [place * (cluster.size - 1) // max(count - 1, 1) for place in range(count)]
        """Evenly over the cluster, so each stands for as many jobs. In a small cluster it is all of them."""
        self.starts = [span.start for span in cluster.spans[:_STATEMENTS]]
        neighbours = (proc for span in cluster.spans[:_STATEMENTS] for proc in span[: 2 if span.start else _FIRST])
        self.specs = {proc: cluster.spec(proc) for proc in sorted({*self.spread, *neighbours})}

    def __iter__(self) -> Iterator[tuple[int, JobSpec]]:
        return iter(self.specs.items())
