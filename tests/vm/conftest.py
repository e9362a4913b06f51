"""These tests need a kernel of their own. They are collected only inside the guest that `make test-vm` boots."""

from tests.lab import IN_VM
from tests.pools.conftest import lab, shared_lab

__all__ = ["lab", "shared_lab"]

collect_ignore_glob = [] if IN_VM else ["test_*.py"]


def pytest_configure(config):
    config.addinivalue_line("markers", "vm: runs as root in a QEMU guest, with cgroup controllers and input devices")
