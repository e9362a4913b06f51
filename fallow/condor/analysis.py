"""`condor_q -analyze`."""

from fallow.client.pool import Pool
from fallow.wire.api import Selection


def analyze(pool: Pool, selection: Selection, *, better: bool) -> int:
    """Print the analysis of the selected jobs, and return the exit status."""
    raise NotImplementedError
