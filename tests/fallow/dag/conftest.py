import pytest

from fallow.dag.reading import read_dag


@pytest.fixture
def read(tmp_path):
    """Reads `text` as main.dag. Other files are given by name, with `_` for the dot."""

    def read(text, warnings=None, **others):
        for name, content in {"main_dag": text, **others}.items():
            path = tmp_path / ".".join(name.rsplit("_", 1))
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        dag, said = read_dag(["main.dag"], tmp_path)
        if warnings is None:
            assert not said
        else:
            warnings += said
        return dag

    return read
