"""Cases with the real HTCondor's answers. They are kept outside the project, so their tests skip without them."""

import json
import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("FALLOW_CONFORMANCE", Path(__file__).parents[2] / "shared" / "conformance"))


def cases(language):
    """Parameters for `pytest.mark.parametrize`, one per case."""
    path = FOLDER / f"{language}.jsonl"
    if not path.exists():
        return [pytest.param(None, marks=pytest.mark.skip(reason=f"no conformance data in {FOLDER}"))]
    found = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    return [pytest.param(case, id=case["name"]) for case in found]


def write_files(case, folder):
    for name, text in case.get("files", {}).items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        if text.startswith("#!"):
            path.chmod(0o755)
