"""The kind of key that the authority, the manager and the machines all use."""

import contextlib

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
)

from fallow.errors import FallowError


def new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def private_pem(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def read_private_pem(stored: bytes) -> ec.EllipticCurvePrivateKey:
    with contextlib.suppress(ValueError):
        if isinstance(key := load_pem_private_key(stored, password=None), ec.EllipticCurvePrivateKey):
            return key
    raise FallowError("The stored key is damaged. Restore it from a backup or, on a PC, delete it and join again.")


def public_der(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.public_key().public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)
