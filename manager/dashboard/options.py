"""The dashboard's settings."""

import hashlib
import ssl
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from fallow.config import Config, settings
from fallow.errors import FallowError
from manager.authority import Authority


class Options(NamedTuple):
    public_totals: bool
    term_starts: list[tuple[int, int]]
    context: ssl.SSLContext
    """For browsers."""
    fingerprint: str | None
    """Of their certificate, unless it is the admin's."""


def options_of(config: Config, authority: Authority) -> Options:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    fingerprint = None
    if chain := config.get(settings.DASHBOARD_CERTIFICATE):
        try:
            _load(context, chain, config.get(settings.DASHBOARD_KEY))
        except (OSError, ValueError) as error:
            raise FallowError(f"{config.origin('DASHBOARD_CERTIFICATE')}: DASHBOARD_CERTIFICATE: {error}.") from error
    else:
        context.load_cert_chain(own := authority.dashboard_certificate())
        certificate = x509.load_pem_x509_certificate(own.read_bytes()).public_bytes(Encoding.DER)
        fingerprint = hashlib.sha256(certificate).hexdigest()
    return Options(config.get(settings.DASHBOARD_PUBLIC_TOTALS), config.get(settings.TERM_STARTS), context, fingerprint)


def _load(context: ssl.SSLContext, chain: str, key: str | None) -> None:
    """OpenSSL's own errors name neither the file nor the cause."""

    def no_password() -> str:
        raise ValueError(f"the key in {key or chain} has a password, which nobody is there to type. Store it without")

    if b"BEGIN CERTIFICATE" not in Path(chain).read_bytes():
        raise ValueError(f"{chain} holds no certificate in PEM form")
    if b"PRIVATE KEY" not in Path(key or chain).read_bytes():
        raise ValueError(f"{key or chain} holds no key in PEM form. Name the key's file in DASHBOARD_KEY")
    try:
        context.load_cert_chain(chain, key, no_password)
    except ssl.SSLError as error:
        raise ValueError(f"{chain} is damaged, or the key is not that of its first certificate ({error})") from error
