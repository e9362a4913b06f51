"""Hands one mail to the admin's server. It blocks, so it runs in a thread."""

import contextlib
import smtplib
import ssl
from collections.abc import Sequence
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, parseaddr
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from fallow.command import one_line
from fallow.config import Config, settings
from fallow.errors import FallowError
from manager.decide.addresses import is_address
from manager.mail.writing import Text

_TIMEOUT = 60
_PORTS = {"starttls": 587, "tls": 465, "none": 25}
_DONE, _FORWARDED = 250, 251
_NOT_THE_MAILS_FAULT = (421, 530)
"""The server is closing down, or wants a login."""


class Refused(NamedTuple):
    code: int
    reply: str

    @property
    def is_final(self) -> bool:
        return self.code >= 500


def post(config: Config, identity: str, recipients: Sequence[str], text: Text) -> dict[str, Refused]:
    """The recipients whom the server did not accept. Raises FallowError if it would take no other mail either."""
    sender = parseaddr(config.get(settings.MAIL_FROM))[1]
    if not is_address(sender):
        raise FallowError(f"MAIL_FROM is {config.get(settings.MAIL_FROM)!r}, which is not an address.")
    message = EmailMessage(SMTP)
    message["From"], message["To"] = config.get(settings.MAIL_FROM), ", ".join(recipients)
    message["Subject"], message["Date"] = text.subject, formatdate(localtime=True)
    message["Message-ID"], message["Auto-Submitted"] = f"<{identity}.{sender}>", "auto-generated"
    message.set_content(text.body, cte="quoted-printable")
    try:
        with contextlib.closing(_connect(config)) as server:
            _introduce(server, config)
            refusals = _send(server, message, sender, recipients)
            with contextlib.suppress(OSError):  # the mail has gone, whatever happens now
                server.quit()
    except (OSError, UnicodeError) as error:
        raise FallowError(one_line(f"{config.get(settings.SMTP_SERVER)}: {error}")) from error
    return refusals


def _security(config: Config) -> str:
    return config.get(settings.SMTP_SECURITY).lower()


def _connect(config: Config) -> smtplib.SMTP:
    written, name = config.get(settings.SMTP_SERVER) or "", config.get(settings.FULL_HOSTNAME)
    try:
        where = urlsplit(f"//{written}")
        host, port = where.hostname, where.port or _PORTS[_security(config)]
    except ValueError:
        host = None
    if not host or "/" in written:
        raise FallowError(f"SMTP_SERVER is {written!r}. Write `host` or `host:port`.")
    if _security(config) == "tls":
        return smtplib.SMTP_SSL(host, port, name, timeout=_TIMEOUT, context=ssl.create_default_context())
    return smtplib.SMTP(host, port, name, timeout=_TIMEOUT)


def _introduce(server: smtplib.SMTP, config: Config) -> None:
    if _security(config) == "starttls":
        server.starttls(context=ssl.create_default_context())
    if user := config.get(settings.SMTP_USER):
        server.login(user, _password(config))


def _password(config: Config) -> str:
    if not (path := config.get(settings.SMTP_PASSWORD_FILE)):
        raise FallowError("SMTP_USER is set, so SMTP_PASSWORD_FILE must name a file that holds the password.")
    try:
        password = Path(path).read_text(encoding="utf-8-sig", errors="replace").strip("\n")
    except OSError as error:
        raise FallowError(f"Cannot read SMTP_PASSWORD_FILE, {path}: {error.strerror}.") from error
    if not (password and password.isascii() and password.isprintable()):
        raise FallowError(f"SMTP_PASSWORD_FILE, {path}, must hold the password alone, as one line of ASCII.")
    return password


def _send(server: smtplib.SMTP, message: EmailMessage, sender: str, recipients: Sequence[str]) -> dict[str, Refused]:
    """Step by step, since `send_message` forgets what recipients were told when the text is refused."""
    server.ehlo_or_helo_if_needed()
    if (answer := server.mail(sender))[0] != _DONE:
        raise smtplib.SMTPSenderRefused(*answer, sender)
    refusals = {each: refusal for each in recipients if (refusal := _refusal(*server.rcpt(each)))}
    if len(refusals) == len(recipients):
        return refusals
    try:
        of_text = _refusal(*server.data(message.as_bytes()))
    except smtplib.SMTPDataError as error:
        of_text = _refusal(error.smtp_code, error.smtp_error)
    return dict.fromkeys(recipients, of_text) | refusals if of_text else refusals


def _refusal(code: int, reply: bytes | str) -> Refused | None:
    if code in _NOT_THE_MAILS_FAULT:
        raise smtplib.SMTPResponseException(code, reply)
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    return None if code in (_DONE, _FORWARDED) else Refused(code, one_line(text))
