"""Notes what is to be mailed."""

from manager.decide.clusters import QueuedCluster
from manager.decide.lifecycle import Change
from manager.store import Store
from manager.store.jobs import Run


def note_change(store: Store, cluster: QueuedCluster, before: Run, change: Change) -> None:
    """In the change's own transaction, with the cluster's tally up to date."""
