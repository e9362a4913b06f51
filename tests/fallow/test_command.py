"""How commands print."""

import os
import subprocess

from tests.lab import SCRIPTS


def test_text_that_the_terminal_cannot_show_is_spelt_out(tmp_path):
    (config := tmp_path / "fallow.conf").write_text("Keeper = Zoë\n", encoding="utf-8")
    environ = {**os.environ, "FALLOW_CONFIG": str(config), "PYTHONIOENCODING": "ascii"}
    assert subprocess.check_output([SCRIPTS / "condor_config_val", "Keeper"], env=environ) == b"Zo\\xeb\n"
