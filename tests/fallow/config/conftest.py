import pytest

from fallow.config import load
from tests.conformance import write_files


@pytest.fixture
def read(tmp_path):
    """Load a root file, `fallow.conf`, with other files beside it. The root can be given as bytes."""

    def read(root, files=(), subsystem="", environ=()):
        write_files({"files": dict(files)}, tmp_path)
        path = tmp_path / "fallow.conf"
        path.write_bytes(root if isinstance(root, bytes) else root.encode())
        return load(subsystem, {"FALLOW_CONFIG": str(path), **dict(environ)})

    return read
