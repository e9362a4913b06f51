"""The certificate that browsers are shown."""

import hashlib
import ssl
from collections.abc import Callable
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from fallow.config import Config, settings
from fallow.errors import FallowError
from manager.authority import Authority


class Certificate:
    def __init__(self, config: Config, authority: Authority) -> None:
        self._authority = authority
        self.context, self.fingerprint = self._read(config)
        """The admin's own certificate needs no fingerprint."""

    def prepare(self, config: Config) -> Callable[[], None]:
        """The files are read again with the settings, which is how a renewed certificate is taken up."""
        fresh = self._read(config)

        def take_up() -> None:
            self.context, self.fingerprint = fresh

        return take_up

    def _read(self, config: Config) -> tuple[ssl.SSLContext, str | None]:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        if (chain := config.get(settings.DASHBOARD_CERTIFICATE)) is None:
            context.load_cert_chain(own := self._authority.dashboard_certificate())
            certificate = x509.load_pem_x509_certificate(own.read_bytes()).public_bytes(Encoding.DER)
            return context, hashlib.sha256(certificate).hexdigest()
        try:
            _load(context, chain, config.get(settings.DASHBOARD_KEY))
        except (OSError, ValueError) as error:
            name = settings.DASHBOARD_CERTIFICATE.name
            raise FallowError(f"{config.origin(name)}: {name}: {error}.") from error
        return context, None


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
