"""The certificate that browsers are shown, from files as admins have them."""

import pytest
from cryptography.hazmat.primitives import serialization

from fallow.config import load
from fallow.errors import FallowError
from fallow.wire.keys import new_key, private_pem, read_private_pem
from manager.authority import Authority
from manager.dashboard.certificate import Certificate


@pytest.fixture
def read(tmp_path):
    Authority.create(tmp_path)
    both = Authority(tmp_path).dashboard_certificate().read_bytes()
    key, mark, rest = both.partition(b"-----BEGIN CERTIFICATE")
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"x")
    files = {
        "both": both,
        "chain": mark + rest,
        "key": key,
        "from windows é": b"\xef\xbb\xbf" + both.replace(b"\n", b"\r\n"),
        "other key": private_pem(new_key()),
        "locked key": read_private_pem(key).private_bytes(*form),
    }
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)

    def read(*names):
        lines = (
            f"DASHBOARD_{what} = {tmp_path / name}\n" for what, name in zip(("CERTIFICATE", "KEY"), names, strict=False)
        )
        (tmp_path / "fallow.conf").write_text("".join(lines))
        return Certificate(load("MANAGER", {"FALLOW_CONFIG": str(tmp_path / "fallow.conf")}), Authority(tmp_path))

    return read


def test_the_pools_own_certificate_outlasts_a_restart(read):
    assert len(fingerprint := read().fingerprint) == 64
    assert read().fingerprint == fingerprint


@pytest.mark.parametrize("names", [["both"], ["chain", "key"], ["from windows é"]])
def test_the_admins_certificate_is_taken_with_its_key(read, names):
    assert read(*names).fingerprint is None


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["missing"], "No such file"),
        (["key"], "holds no certificate"),
        (["chain"], "Name the key's file in DASHBOARD_KEY"),
        (["chain", "other key"], "the key is not that of"),
        (["chain", "locked key"], "has a password"),
    ],
)
def test_one_that_cannot_be_used_is_refused_with_its_line(read, names, cause):
    with pytest.raises(FallowError, match=f"fallow.conf, line 1: DASHBOARD_CERTIFICATE: .*{cause}"):
        read(*names)
