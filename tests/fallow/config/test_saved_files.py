"""Files as editors and people really save them give the same settings, or a message that names the cause."""

import pytest

from fallow.config import settings
from fallow.macros import FileError

LAB = """\
# Salle de l'école
MEMORY = 2048
Room = "Bâtiment É"
if defined Room
  START = KeyboardIdle > 60 && \\
          Cpus > 0
endif
RANK @=end
  1 +
  2
@end
"""

SAVED = {
    "plain": LAB,
    "crlf": LAB.replace("\n", "\r\n"),
    "cr": LAB.replace("\n", "\r"),
    "bom": "\ufeff" + LAB,
    "no-final-newline": LAB.rstrip(),
    "trailing-spaces": LAB.replace("\n", " \t\n"),
    "blank-rows": "\n \n" + LAB.replace("\nR", "\n\n\t\nR"),
    "tabs": LAB.replace(" = ", "\t=\t"),
    "no-break-spaces": LAB.replace(" = ", "\xa0=\xa0"),
    "letter-case": LAB.replace("MEMORY", "Memory").replace("if defined Room", "IF Defined ROOM"),
    "heading": "[Lab settings]\n" + LAB,
    "unit": LAB.replace("2048", "2GiB"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_the_way_a_file_was_saved_makes_no_difference(read, text):
    config = read(text)
    assert config.get(settings.MEMORY) == 2048
    assert config.expression("Room").evaluate() == "Bâtiment É"
    assert config.expand("START") == "KeyboardIdle > 60 && Cpus > 0"
    assert config.get(settings.RANK).evaluate() == 3


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252"])
def test_another_encoding_is_refused_with_the_fix(read, encoding):
    with pytest.raises(FileError, match=r"fallow\.conf.*Save the file as UTF-8"):
        read(LAB.encode(encoding))


def test_a_stray_byte_is_located(read):
    with pytest.raises(FileError, match="line 3: this is not UTF-8"):
        read(b"\xef\xbb\xbfA = 1\r\n\r\n\xe9 = 2\r\n")


@pytest.mark.parametrize(
    "line",
    [
        "include : Lab Files/é 1.conf",
        "LOCAL_CONFIG_FILE = Lab Files/é 1.conf",
        'LOCAL_CONFIG_FILE = "$(CONFIG_ROOT)/Lab Files/é 1.conf"',
        "LOCAL_CONFIG_DIR = absent, Lab Files",
        'LOCAL_CONFIG_DIR = absent "Lab Files"',
    ],
)
def test_paths_can_have_spaces_and_accents(read, line):
    assert read(line, {"Lab Files/é 1.conf": "A = found"}).expand("A") == "found"


def test_the_colon_of_old_files_still_assigns(read):
    config = read("START : Cpus > 1")
    assert config.expand("START") == "Cpus > 1"
    assert "line 1: this sets START in an obsolete way" in config.warnings[0]


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("  (Cpus > 2)", r"end the line above with \\"),
        ("; a comment", "start a comment with #"),
        ("NUM_CPUS = 4  # four", "A comment needs a line of its own"),
        ("START = Cpus > 1  # two", "comment needs a line of its own"),
        ("START = KeyboardIdle > $(Quite)", r"\$\(quite\) is not defined"),
        ("RANK = Owner == \u201cada\u201d", "curly quotes"),
        ('SUSPEND = "KeyboardIdle < 60"', "Remove the quotes"),
        ("MEMORY = 1,5GB", "such as 512MB or 1.5GiB"),
        ("POLLING_INTERVAL = 5 ticks", "Give seconds"),
        ("POLLING_INTERVAL = 0", "above 0"),
        ("COLLECTOR_PORT = 70000", "0 to 65535"),
        ("REQUIRE_LOCAL_CONFIG_FILE = maybe", "neither true nor false"),
        ("EXECUTE = scratch", "not a full path"),
        ("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP = *.bak", "not a regular expression"),
        ("StartIdleTime = 15 minits", "StartIdleTime makes START unusable"),
        ("use POLICY : Dekstop", "Choose from .*Desktop"),
    ],
)
def test_a_mistake_names_the_file_the_line_and_the_fix(read, line, advice):
    with pytest.raises(FileError, match=rf"local\.conf, line 2: .*{advice}"):
        read("include : local.conf", {"local.conf": f"A = 1\n{line}\n"}).check()
