"""`condor_compile`, with a real compiler."""

import pytest

from tests.lab import Computer, needs

pytestmark = needs("cc", "make")


@pytest.fixture
def ada(tmp_path):
    (ada := Computer(tmp_path)).write("main.c", "int main(void) { return 0; }\n")
    return ada


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ([], 0, "a.out can be checkpointed"),
        (["-no-pie", "-oprog"], 0, "prog can be checkpointed"),
        (["-static", "-o", "prog"], 1, "prog is statically linked"),
        (["-static-pie"], 1, "a.out is statically linked"),
    ],
)
def test_it_says_whether_the_program_can_be_checkpointed(ada, flags, status, words):
    assert words in ada.run("condor_compile", "cc", "main.c", *flags, status=status).stderr


def test_objects_and_libraries_are_not_programs(ada):
    for flags in (["-c"], ["-shared", "-o", "lib.so"]):
        assert ada.run("condor_compile", "cc", "main.c", *flags).stderr == ""


def test_make_has_each_new_program_checked_and_a_submit_refuses_the_static_one(ada):
    ada.write(
        "Makefile", "all: good bin/bad\ngood:\n\tcc main.c -o $@\nbin/bad:\n\tmkdir bin; cc -static main.c -o $@\n"
    )
    bad, good = ada.run("condor_compile", "make", status=1).stderr.splitlines()
    assert ("bin/bad is statically linked" in bad, "good can be" in good) == (True, True)
    assert "no new program" in ada.run("condor_compile", "make").stderr
    ada.write("job.sub", "universe = standard\nexecutable = bin/bad\nqueue\n")
    assert "statically linked" in ada.run("condor_submit", "-dry-run", "-", "job.sub", status=1).stderr


def test_a_build_that_fails_keeps_its_status(ada):
    ada.run("condor_compile", "sh", "-c", "exit 4", status=4)
    assert "cannot run no-such-cc" in ada.run("condor_compile", "no-such-cc", status=1).stderr
