"""Which files are read, in which order, and what wins."""

import os
import subprocess
import sys

import pytest

from fallow.config import load, root_files, salvage, settings
from fallow.macros import FileError


def trail(*names):
    """Files that each add their name to TRAIL."""
    return {name: f"TRAIL = $(TRAIL) {name}\n" for name in names}


def read_in_order(config):
    return config.expand("TRAIL").split()


def test_fallow_config_wins_over_condor_config(tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    assert root_files({"FALLOW_CONFIG": str(ours), "CONDOR_CONFIG": str(theirs)}) == [ours]
    assert root_files({"CONDOR_CONFIG": str(theirs)}) == [theirs]


@pytest.mark.skipif(sys.platform != "linux", reason="the folder is the platform's")
def test_the_users_own_file_is_found_without_a_variable(tmp_path, monkeypatch):
    path = tmp_path / "fallow" / "fallow.conf"
    path.parent.mkdir()
    path.touch()
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    assert root_files({}) == [path]


@pytest.mark.parametrize("variable", ["FALLOW_CONFIG", "CONDOR_CONFIG"])
def test_a_missing_root_file_names_the_variable(variable, tmp_path):
    with pytest.raises(FileError, match=f"absent.*correct {variable}"):
        load("", {variable: str(tmp_path / "absent")})


def test_only_env_reads_no_file():
    config = load("", {"CONDOR_CONFIG": "ONLY_ENV", "_CONDOR_NUM_CPUS": "3"})
    assert (config.files, config.get(settings.NUM_CPUS)) == ([], 3)


def test_folders_come_before_files_and_are_sorted(read):
    files = trail("local", "d/9", "d/10", "d/a~", "d/.hidden", "d/b.dpkg-old", "d/sub/deep")
    config = read("LOCAL_CONFIG_FILE = local\nLOCAL_CONFIG_DIR = absent, d\nTRAIL = root", files)
    assert read_in_order(config) == ["root", "d/10", "d/9", "local"]
    assert [path.name for path in config.files] == ["fallow.conf", "10", "9", "local"]


def test_a_local_file_can_add_folders_and_files(read):
    files = trail("d/a", "e/b", "two") | {"one": "LOCAL_CONFIG_DIR = d e\nLOCAL_CONFIG_FILE = one two"}
    assert read_in_order(read("LOCAL_CONFIG_DIR = d\nLOCAL_CONFIG_FILE = one", files)) == ["d/a", "two", "e/b"]


def test_a_changed_list_of_files_replaces_the_rest_of_the_old_one(read):
    files = trail("old", "new") | {"first": "NEXT = new"}
    assert read_in_order(read("NEXT = old\nLOCAL_CONFIG_FILE = first $(NEXT)", files)) == ["new"]


def test_files_that_list_each_other_are_read_once(read):
    files = {"a": "TRAIL = $(TRAIL) a\nLOCAL_CONFIG_FILE = b", "b": "TRAIL = $(TRAIL) b\nLOCAL_CONFIG_FILE = a"}
    assert read_in_order(read("LOCAL_CONFIG_FILE = a", files)) == ["a", "b"]


def test_every_relative_path_starts_from_the_root_files_folder(read):
    files = trail("shared", "sub/shared", "last") | {"sub/one": "include : shared\nLOCAL_CONFIG_FILE = last"}
    assert read_in_order(read("include : sub/one", files)) == ["shared", "last"]


def test_a_later_root_file_wins_and_does_not_repeat_the_earlier_ones_local_files(read, tmp_path):
    files = trail("local", "other/extra") | {"other/root": "TRAIL = $(TRAIL) second\n"}
    roots = {"FALLOW_CONFIG": os.pathsep.join([str(tmp_path / "fallow.conf"), str(tmp_path / "other/root")])}
    assert read_in_order(read("LOCAL_CONFIG_FILE = local", files, environ=roots)) == ["local", "second"]
    files["other/root"] += "LOCAL_CONFIG_FILE = $(LOCAL_CONFIG_FILE) extra"
    assert read_in_order(read("LOCAL_CONFIG_FILE = local", files, environ=roots)) == ["local", "second", "other/extra"]


def test_a_missing_local_file_is_an_error_unless_excused(read):
    with pytest.raises(FileError, match=r"line 2: .*absent does not exist.*REQUIRE_LOCAL_CONFIG_FILE"):
        read("A = 1\nLOCAL_CONFIG_FILE = absent")
    assert read("A = 1\nLOCAL_CONFIG_FILE = absent\nREQUIRE_LOCAL_CONFIG_FILE = no").expand("A") == "1"


def test_a_local_file_can_be_a_commands_output(read):
    config = read(f'LOCAL_CONFIG_FILE = "{sys.executable}" make.py |', {"make.py": "print('A =', 6 * 7)"})
    assert config.expand("A") == "42"


def test_too_many_local_files_are_refused(read):
    names = " ".join(f"n{number}" for number in range(1001))
    with pytest.raises(FileError, match="line 1: there are more than 1,000 local configuration files"):
        read(f"LOCAL_CONFIG_DIR = {names}")


def test_the_environment_wins_and_can_extend_a_value(read):
    config = read("A = file\nB = file", environ={"_CONDOR_A": "env", "_condor_b": "$(B) env"})
    assert (config.expand("A"), config.expand("B"), str(config.origin("A"))) == ("env", "file env", "<Environment>")


def test_a_prefix_applies_to_its_subsystem_only(read):
    text = "STARTD.A = $(A) agent\nA = plain\nB = <$(A)>"
    assert read("A = early\n" + text, subsystem="STARTD").expand("B") == "<early agent>"
    assert read(text).expand("B") == "<plain>"


def test_config_root_is_the_root_files_folder(read, tmp_path):
    assert read("SPOOL = $(CONFIG_ROOT)/spool").get(settings.SPOOL) == tmp_path / "spool"


def test_a_host_name_can_be_built_from_the_detected_one(read):
    config = read("NETWORK_HOSTNAME = $(HOSTNAME).lab.example")
    assert config.get(settings.FULL_HOSTNAME) == config.expand("HOSTNAME") + ".lab.example"


def test_the_distribution_is_predefined(read, monkeypatch):
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: {"ID": "ubuntu", "VERSION_ID": "24.04"})
    assert read("A = $(OPSYSANDVER) $(OPSYSVER)").expand("A") == "Ubuntu24 2404"


def test_a_random_value_stays_the_same_until_the_next_load(read):
    config = read("A = $RANDOM_INTEGER(1, 1000000000)")
    assert config.expand("A") == config.expand("A")


def test_loading_imports_nothing_slow(read, tmp_path):
    read("use POLICY : Desktop\nif defined START\nCONDOR_HOST = manager\nendif")
    program = "import sys; from fallow.config import *; load().get(settings.COLLECTOR_PORT); print(*sys.modules)"
    environ = os.environ | {"FALLOW_CONFIG": str(tmp_path / "fallow.conf")}
    imported = subprocess.check_output([sys.executable, "-c", program], env=environ, text=True).split()
    assert not {"fallow.classad", "psutil", "socket", "subprocess", "dataclasses", "difflib"} & set(imported)


@pytest.mark.parametrize(
    "mistake",
    [
        b"StartIdleTime 600",
        b"# caf\xe9",
        b"include : missing",
        b"include : .",
        b"include : fallow.conf",
        b"use POLICY : Desktpo",
        b"error : stop",
        b"LOCAL_CONFIG_FILE = missing $(LOCAL_CONFIG_FILE)",
    ],
)
def test_what_follows_a_mistake_can_be_salvaged(tmp_path, mistake):
    (tmp_path / "local").write_text("RUN = $(LOCAL_DIR)/sockets\nif nonsense\n")
    (path := tmp_path / "fallow.conf").write_bytes(b"LOCAL_CONFIG_FILE = local\n" + mistake + b"\nLOCAL_DIR = /srv/own")
    assert salvage("STARTD", {"FALLOW_CONFIG": str(path)}).expand("RUN") == "/srv/own/sockets"
