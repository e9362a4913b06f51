"""The `fallow` command without a pool: its help, what it loads, its examples, and Tab in real shells."""

import json
import os
import pty
import select
import subprocess
import sys

import click
import pytest

from fallow.cli.main import fallow as group
from fallow.cli.main import main as fallow
from fallow.client.courier.records import Record, Records
from fallow.submit import read_submit
from tests.lab import EXAMPLES, Computer, needs, until

LOADED = """
import sys
from fallow.cli.main import main
main()
print(*sys.modules, file=sys.stderr)
"""


def test_the_help_has_every_command_under_a_heading(tmp_path):
    help = Computer(tmp_path).run("fallow", "--help").stdout
    assert all(f"\n  {name} " in help for name in group.list_commands(click.Context(group)))
    assert help.index("Run jobs:") < help.index("\n  run ") < help.index("The pool:") < help.index("\n  login ")


def test_a_command_loads_no_other_topic_and_the_package_loads_nothing(tmp_path):
    ada = Computer(tmp_path)
    loaded = set(ada.run(sys.executable, "-c", LOADED, "wait", "--help").stderr.split())
    assert loaded.isdisjoint({"fallow.cli.run", "fallow.cli.dag", "fallow.cli.listings", "requests", "rich"})
    ada.run(sys.executable, "-c", "import sys, fallow; assert not [m for m in sys.modules if 'fallow.' in m]")


@needs("make", "cc")
def test_the_examples_get_no_advice(tmp_path, monkeypatch, capsys):
    ada = Computer(tmp_path)
    ada.run("fallow", "examples", ".")
    ada.run("make", "compiled/pi")
    monkeypatch.setattr(os, "environ", ada.environ)
    for example in (*ada.work.rglob("*.cmd"), *ada.work.rglob("*.sub"), EXAMPLES / "shim_dmtcp/dmtcp.sub"):
        monkeypatch.chdir(example.parent)
        monkeypatch.setattr(sys, "argv", ["fallow", "lint", "--json", example.name])
        status = fallow()
        assert (json.loads(capsys.readouterr().out)["advice"], status) == ([], 0), example


SHELLS = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(fallow completion bash)"'),
    "zsh": (["zsh", "-f", "-i"], 'autoload -U compinit; compinit -u -D; eval "$(fallow completion zsh)"'),
    "fish": (["fish", "--no-config", "-i"], "fallow completion fish | source"),
}


@pytest.mark.parametrize("shell", [pytest.param(name, marks=needs(name)) for name in SHELLS])
def test_tab_completes_commands_options_files_and_jobs_and_starts_no_pool(tmp_path, shell):
    ada = Computer(tmp_path)
    ada.write("analysis.sub", "executable = /bin/true\nqueue 11")
    (courier := tmp_path / "pool/courier").mkdir(parents=True)
    template = read_submit(str(ada.work / "analysis.sub"), folder=ada.work, environ={}).template
    Records(courier / "clusters").add(417, Record(template))
    environ = {**ada.environ, "TERM": "xterm", "FALLOW_POOL": str(courier.parent)}
    ours, terminal = pty.openpty()
    command, setup = SHELLS[shell]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = subprocess.Popen(["setsid", "--ctty", *command], **streams, env=environ, cwd=ada.work)

    def after(keys, name):
        os.write(ours, keys.encode())

        def written():
            while select.select([ours], [], [], 0)[0]:
                os.read(ours, 1 << 16)
            return (ada.work / name).exists() and ada.read(name)

        return until(written).split()

    try:
        after(f"{setup}; echo ready > ready\n", "ready")
        # Ctrl-A and Ctrl-E make the completed line the arguments of an echo.
        for keys, words in {"rer\t--fa\t4\t": "rerun --failed 417", "lint an\t": "lint analysis.sub"}.items():
            assert after(f"fallow {keys}\x01echo \x05 > {keys[:3]}\n", keys[:3]) == ["fallow", *words.split()]
    finally:
        process.kill()
        process.wait()
        os.close(ours), os.close(terminal)
    assert [path.name for path in courier.parent.iterdir()] == ["courier"] and not (tmp_path / ".local/state").exists()
