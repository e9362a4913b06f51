"""Packing and unpacking a checkpoint, which needs no DMTCP."""

import os
import shutil

import pytest

from agent.checkpoint.archive import Belongings, Shelf
from fallow.errors import FallowError

FACTS = {"platform": "ash"}


class Machine:
    """Always at the same paths, as a job's folders are."""

    def __init__(self, top):
        self.sandbox, self.tmp, self.images, self.folder = (top / name for name in ("box", "tmp", "images", "shelf"))
        self.folder.mkdir()
        self.shelf = Shelf(self.folder, durable=True)
        self.stage()

    def stage(self):
        for folder in (self.sandbox, self.tmp, self.images):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        (self.tmp / "python").mkdir()
        (self.sandbox / "data").mkdir()
        for name in ("big", "changed", "data/deleted"):
            (self.sandbox / name).write_bytes(bytes(1 << 20) if name == "big" else b"input")
        self.belongings = Belongings(self.sandbox, [self.tmp])

    def pack(self, image=b"memory"):
        (self.images / "image").write_bytes(image)
        with self.shelf.packing() as packer:
            packer.add_belongings(self.belongings, FACTS)
            packer.add_images(self.images)
        return self.shelf.newest()

    def files(self):
        paths = (path for folder in (self.sandbox, self.tmp, self.images) for path in folder.rglob("*"))
        return {
            path: path.readlink() if path.is_symlink() else path.is_file() and (path.read_bytes(), *_facts(path))
            for path in paths
        }


def _facts(path):
    return path.stat().st_mode, int(path.stat().st_mtime)


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def test_the_jobs_files_come_back_as_they_were_and_untouched_inputs_do_not_travel(machine):
    (machine.sandbox / "changed").unlink()
    (machine.sandbox / "changed").mkdir()
    shutil.rmtree(machine.sandbox / "data")
    (machine.sandbox / "link").symlink_to(machine.tmp / "scratch")
    (machine.tmp / "scratch").write_text("temporary")
    (odd := machine.sandbox / os.fsdecode(b"caf\xe9")).touch(0o400)
    os.utime(odd, (1, 1))
    for _ in range(2):
        name, before = machine.pack(), machine.files()
        assert machine.shelf.size(name) < 1 << 16
        machine.stage()
        machine.shelf.unpack(name, machine.belongings, FACTS)
        assert machine.files() == before
    assert os.listdir(machine.folder) == [str(name)]


def test_the_last_checkpoint_stays_until_the_next_is_whole(machine):
    first = machine.pack()
    with pytest.raises(FileNotFoundError), machine.shelf.packing() as packer:
        packer.add_belongings(machine.belongings, FACTS)
        packer.add_images(machine.images / "lost")
    assert os.listdir(machine.folder) == [str(first)]


@pytest.mark.parametrize(
    ("facts", "cut", "words"), [(FACTS, 1, "damaged"), ({"platform": "oak"}, 0, "platform is ash")]
)
def test_a_damaged_or_foreign_checkpoint_touches_nothing(machine, facts, cut, words):
    (machine.sandbox / "big").unlink()
    name = machine.pack()
    os.truncate(machine.folder / str(name), machine.shelf.size(name) - cut)
    machine.stage()
    before = machine.files()
    with pytest.raises(FallowError, match=words):
        machine.shelf.unpack(name, machine.belongings, facts)
    assert machine.files() == before
