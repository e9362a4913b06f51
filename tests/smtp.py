"""A real mail server on loopback."""

import datetime
import email
import email.policy
import ipaddress
import socket
import ssl

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PASSWORD = "open sesame"


def _certify(path):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test mail"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    secret = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(secret + certificate.public_bytes(serialization.Encoding.PEM))


class MailServer:
    """It wants a login unless `security` is None. `replies` has its answers to recipients that it does not accept."""

    def __init__(self, folder, security="STARTTLS"):
        self.security, self.received, self.replies, self._controller = security, [], {}, None
        self.certificate, self.password_file = folder / "mail.pem", folder / "mail password"
        _certify(self.certificate)
        self.password_file.write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.settings = f"SMTP_SERVER = 127.0.0.1:{self.port}\nSMTP_SECURITY = {security}\nEMAIL_DOMAIN = uni.test\n"
        if security:
            self.settings += f"SMTP_USER = pool\nSMTP_PASSWORD_FILE = {self.password_file}\n"

    def start(self):
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(self.certificate)
        options = {
            None: {},
            "TLS": {"ssl_context": context, "auth_require_tls": False},
            "STARTTLS": {"tls_context": context, "require_starttls": True, "auth_required": True},
        }[self.security]
        self._controller = Controller(
            self, "127.0.0.1", self.port, server_hostname="mail.test", authenticator=self._check, **options
        )
        self._controller.start()
        return self

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    def _check(self, server, session, envelope, mechanism, login):
        return AuthResult(success=tuple(login) == (b"pool", PASSWORD.encode()), handled=False, auth_data=login)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address not in self.replies:
            envelope.rcpt_tos.append(address)
        return self.replies.get(address, "250 OK")

    async def handle_DATA(self, server, session, envelope):
        if "DATA" not in self.replies:
            self.received.append(
                (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.SMTP))
            )
        return self.replies.get("DATA", "250 OK")
