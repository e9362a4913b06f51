"""The jobs of a dry run, as plain data."""

from collections.abc import Iterator

from fallow.submit.cluster import Cluster
from fallow.submit.values import Scalar


def preview(cluster: Cluster) -> Iterator[dict[str, object]]:
    """For each job, the attributes that are literals, with `argv` and `env`. Ready for JSON."""
    for proc in range(cluster.size):
        spec = cluster.spec(proc)
        job: dict[str, object] = {
            name: value for name, value in cluster.ad(proc).items() if isinstance(value, Scalar) and _fits_json(value)
        }
        yield job | {"argv": list(spec.arguments), "env": spec.environment}


def _fits_json(value: Scalar) -> bool:
    return not isinstance(value, float) or abs(value) < float("inf")
