"""`condor_config_val` prints what HTCondor's prints. The layouts here were compared with those of 23.9.6."""

import os
import sys

import pytest

from fallow.condor.config_val import main

ROOT = """\
Lab_Room = b12
Lab_Sign = room \\
  $(Lab_Room)
Lab_Empty =
Notice @=end
  one
  $(Lab_Room)
@end
STARTD.Lab_Room = c03
NETWORK_HOSTNAME = ash01
LOCAL_CONFIG_FILE = local
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Gives the exit status, standard output and standard error, less the folder's name."""

    def run(*arguments, local="MINUTE = 61\n"):
        (tmp_path / "root").write_text(ROOT)
        (tmp_path / "local").write_text(local)
        environ = {"CONDOR_CONFIG": str(tmp_path / "root"), "_CONDOR_Seats": "40", "HOME": str(tmp_path)}
        monkeypatch.setattr(os, "environ", environ)
        monkeypatch.setattr(sys, "argv", ["condor_config_val", *arguments])
        status = main()
        return status, *(text.replace(f"{tmp_path}{os.sep}", "") for text in capsys.readouterr())

    return run


@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        ("lab_sign MINUTE", "room b12\n61\n"),
        ("-raw Lab_Sign", "room $(Lab_Room)\n"),
        ("-subsystem STARTD Lab_Sign", "room c03\n"),
        ("-startd Lab_Sign", "room c03\n"),
        ("-macro <$(Lab_Room)>", "<b12>\n"),
        ("-v lab_sign", "Lab_Sign = room b12\n # at: root, line 3\n # raw: Lab_Sign = room $(Lab_Room)\n\n"),
        ("-v HOUR", "HOUR = 3600\n # at: <Default>\n # raw: HOUR = 3600\n\n"),
        ("-verbose Seats", "Seats = 40\n # at: <Environment>\n # raw: Seats = 40\n\n"),
        (
            "-v Notice",
            "Notice @=end\n   one\n   b12\n@end\n # at: root, line 8\n"
            " # raw: \n #   Notice = one\n #   $(Lab_Room)\n\n",
        ),
        (
            "-dump ^lab_",
            "# Configuration from machine: ash01\n\n# Parameters with names that match ^lab_:\n"
            "Lab_Empty = \nLab_Room = b12\nLab_Sign = room $(Lab_Room)\n"
            "# Contributing configuration file(s):\n#\troot\n#\tlocal\n",
        ),
        (
            "-dump -v sign ^minute",
            "# Configuration from machine: ash01\n\n# Parameters with names that match sign:\n"
            "Lab_Sign = room $(Lab_Room)\n # at: root, line 3\n # expanded: room b12\n"
            "\n# Parameters with names that match ^minute:\n"
            "MINUTE = 61\n # at: local, line 1\n # expanded: 61\n # default: 60\n",
        ),
        ("use policy:nope", "Not defined: use POLICY:NOPE\n"),
    ],
)
def test_prints_as_htcondor_does(run, arguments, output):
    assert run(*arguments.split()) == (0, output, "")


def test_an_undefined_name_fails_but_the_others_are_shown(run):
    errors = "Not defined: NOPE\nNot defined: Lab_Empty\n"
    assert run("nope", "lab_empty", "Lab_Room") == (1, "b12\n", errors)


def test_config_lists_the_files_with_its_headings_on_standard_error(run):
    assert run("-config") == (0, "\troot\n\tlocal\n", "Configuration source:\nLocal configuration source:\n")


def test_a_value_from_a_template_points_at_the_use(run):
    assert " # at: local, line 1, use POLICY:Desktop+0\n" in run("-v", "START", local="use POLICY : Desktop")[1]


def test_dump_includes_defaults_and_can_expand(run):
    assert {"COLLECTOR_PORT = 9618", "Lab_Sign = room b12"} <= set(run("-dump", "-expand")[1].splitlines())


def test_summary_groups_the_changes_by_source(run):
    output = run("-summary", local="MINUTE = 61\nHOUR = 3600")[1]
    assert output.endswith("\n#\n# from local\n#\nMINUTE = 61\n\n#\n# from <Environment>\n#\nSeats = 40\n")


def test_root_config_replaces_the_usual_file(run, tmp_path):
    assert run("-root-config", str(tmp_path / "local"), "MINUTE", "Lab_Room")[:2] == (1, "61\n")


def test_templates_can_be_listed_and_shown(run):
    assert "\n  DESKTOP\n" in run("use", "policy")[1]
    assert run("use", "policy:always_run_jobs")[1].startswith("use POLICY:ALWAYS_RUN_JOBS is\n\tSTART = True\n")


def test_advice_goes_to_standard_error_only(run):
    status, output, errors = run("-config", local="NUM_CPUS = many\nDAEMON_LIST = MASTER")
    assert (status, output) == (0, "\troot\n\tlocal\n")
    assert "local, line 1: NUM_CPUS: `many` is not a number" in errors
    assert "local, line 2: DAEMON_LIST has no effect" in errors


def test_a_files_warning_is_shown_with_any_query(run):
    assert run("Lab_Room", local="warning : ask IT") == (0, "b12\n", "local, line 1: ask IT\n")


@pytest.mark.parametrize(
    ("arguments", "local", "message"),
    [
        (["Lab_Room"], "if true", "ERROR: local, line 1: "),
        (["A"], "A = $(B)\nB = $(A)", "in a circle"),
        (["-dump", "("], "", "takes regular expressions"),
        ([], "", "Usage: condor_config_val"),
    ],
)
def test_a_failure_is_a_message_and_status_1(run, arguments, local, message):
    status, output, errors = run(*arguments, local=local)
    assert (status, output) == (1, "")
    assert message in errors
