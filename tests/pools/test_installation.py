"""The project as people get it: a fresh clone, a wheel and a git URL. These use what is committed."""

import os
import subprocess
import sys

import pytest

from tests.lab import EXAMPLES, needs

pytestmark = [pytest.mark.installation, pytest.mark.timeout(600), needs("git", "make", "man")]
ROOT = EXAMPLES.parent


def sh(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


def check_results(folder):
    assert [path.read_text().split()[0] for path in folder.glob("uname.?.out")] == [os.uname().nodename] * 5
    assert (folder / "uname.log").read_text().count("Normal termination (return value 0)") == 5


def test_the_readmes_first_command_runs_a_job_in_a_fresh_clone(lab):
    sh("git", "clone", "--quiet", ROOT, clone := lab.folder / "a clone")
    sh("make", "job", f"PYTHON={sys.executable}", cwd=clone)
    check_results(clone / "first-job")
    assert not subprocess.check_output(["git", "status", "--porcelain"], cwd=clone)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_it_runs_a_job(lab, source):
    sh(sys.executable, "-m", "venv", venv := lab.folder / "venv")
    pip, package = [venv / "bin/python", "-m", "pip", "--quiet"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        sh(*pip, "wheel", "--no-deps", "--wheel-dir", lab.folder, ROOT)
        [package] = lab.folder.glob("*.whl")
    sh(*pip, "install", package)
    ada = lab.computer("ada")
    ada.environ["PATH"] = f"{venv}/bin:/usr/bin:/bin"
    ada.write("uname-5.cmd", (EXAMPLES / "uname-5.cmd").read_text())
    ada.run("fallow", "submit", "--wait", "uname-5.cmd")
    check_results(ada.work)
    assert "-constraint" in ada.run("man", "condor_q").stdout
    ada.run("fallow", "examples", "tour")
    assert (ada.work / "tour/Makefile").exists()
