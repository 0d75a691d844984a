"""Reads Java's key stores and trust stores. A file's bytes tell its type: many a `.jks` is PKCS12, as Java allows."""

import re
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import load_der_private_key, load_pem_private_key, pkcs12

from kbroker.config import ConfigError
from kbroker.config.settings.tls import StoreSettings
from kbroker.tls import jks

_PEM_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END \1-----", re.DOTALL)


class Identity(NamedTuple):
    key: PrivateKeyTypes
    chain: list[x509.Certificate]
    """The key's own certificate comes first."""


def read_identity(settings: StoreSettings) -> Identity | None:
    """None if no key store is given. Raises ConfigError."""
    path, pem_key = settings.ssl_keystore_location, settings.ssl_keystore_key
    if path and pem_key:
        raise ConfigError("ssl.keystore.location and ssl.keystore.key both give a key; set only one of them")
    if pem_key:
        chain = _pem_certificates(settings.ssl_keystore_certificate_chain or "", "ssl.keystore.certificate.chain")
        return _pair(_pem_key(pem_key, settings.ssl_key_password, "ssl.keystore.key"), chain, "ssl.keystore.key")
    if path is None:
        return None
    source = f"the key store {path}"
    content = _read(path, source)
    if isinstance(content, str):
        key = _pem_key(content, settings.ssl_key_password or settings.ssl_keystore_password, source)
        return _pair(key, _pem_certificates(content, source), source)
    if content.startswith(jks.MAGICS):
        stored_key, chain = _jks_key(content, settings, source)
    else:
        stored_key, chain = _pkcs12(content, settings.ssl_keystore_password, source, "ssl.keystore.password")
    if stored_key is None:
        raise ConfigError(f"{source} holds no private key; is it the trust store?")
    return _pair(stored_key, chain, source)


def read_trusted(settings: StoreSettings) -> list[x509.Certificate]:
    """Empty if no trust store is given. Raises ConfigError."""
    path, pem = settings.ssl_truststore_location, settings.ssl_truststore_certificates
    if path and pem:
        raise ConfigError("ssl.truststore.location and ssl.truststore.certificates are both set; set only one of them")
    if path is None:
        return _pem_certificates(pem, "ssl.truststore.certificates") if pem else []
    source = f"the trust store {path}"
    content = _read(path, source)
    if isinstance(content, str):
        return _pem_certificates(content, source)
    if content.startswith(jks.MAGICS):
        entries = _jks(content, settings.ssl_truststore_password, source, "ssl.truststore.password")
        certificates = [own for _, chain in entries for own in chain[:1]]  # Java trusts a key's own certificate too
    else:
        _, certificates = _pkcs12(content, settings.ssl_truststore_password, source, "ssl.truststore.password")
    if not certificates:
        raise ConfigError(f"{source} holds no certificate")
    return certificates


def _read(path: Path, source: str) -> str | bytes:
    """Text if it is PEM."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {source}: {error.strerror}") from None
    if content.startswith(jks.MAGICS):
        return content
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "ascii", "ignore")
    return text if "-----BEGIN " in text else content


def _jks(
    content: bytes, password: str | None, source: str, password_setting: str
) -> list[tuple[bytes | None, list[x509.Certificate]]]:
    try:
        entries = jks.read_entries(content, password)
        return [(key, [x509.load_der_x509_certificate(der) for der in chain]) for key, chain in entries]
    except jks.WrongPassword:
        raise ConfigError(f"cannot open {source}: {password_setting} is wrong, or the file was altered") from None
    except jks.HoldsSecretKey:
        advice = (
            "remove it with keytool -delete, or convert the store with keytool -importkeystore -deststoretype PKCS12"
        )
        raise ConfigError(f"{source} holds a secret key, which only Java can read; {advice}") from None
    except (ValueError, x509.InvalidVersion):
        raise ConfigError(f"{source} is a damaged JKS or JCEKS file; was it cut off, or copied as text?") from None


def _jks_key(
    content: bytes, settings: StoreSettings, source: str
) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    """The first key of the store, with its chain."""
    for locked_key, chain in _jks(content, settings.ssl_keystore_password, source, "ssl.keystore.password"):
        if locked_key is not None:
            try:
                der = jks.unlock(locked_key, settings.ssl_key_password or settings.ssl_keystore_password or "")
                return load_der_private_key(der, None, unsafe_skip_rsa_key_validation=True), chain
            except jks.WrongPassword:
                raise ConfigError(f"cannot read the key in {source}: ssl.key.password is wrong or missing") from None
            except (ValueError, UnsupportedAlgorithm):
                raise ConfigError(f"cannot read the key in {source}: it is damaged") from None
    return None, []


def _pkcs12(
    content: bytes, password: str | None, source: str, password_setting: str
) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    try:
        key, own, others = pkcs12.load_key_and_certificates(content, password.encode() if password else None)
    except (ValueError, UnsupportedAlgorithm):
        raise ConfigError(
            f"cannot open {source}: {password_setting} is wrong, or it is not JKS, JCEKS, PKCS12 or PEM"
        ) from None
    return key, [own, *others] if own else others


def _pem_blocks(text: str, kind: str) -> list[bytes]:
    """In a properties file or a variable, a block has often lost its line breaks."""
    blocks = []
    for label, body in _PEM_BLOCK.findall(text):
        if label.endswith(kind):
            lines = body.strip() if "Proc-Type:" in body else "\n".join(body.replace("\\n", " ").split())
            blocks.append(f"-----BEGIN {label}-----\n{lines}\n-----END {label}-----\n".encode())
    return blocks


def _pem_certificates(text: str, source: str) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(b"".join(_pem_blocks(text, "CERTIFICATE")))
    except ValueError:
        raise ConfigError(f"{source} holds no PEM certificate, or a damaged one") from None


def _pem_key(text: str, password: str | None, source: str) -> PrivateKeyTypes:
    blocks = _pem_blocks(text, "PRIVATE KEY")
    if len(blocks) != 1:
        raise ConfigError(f"{source} must hold one PEM private key, and holds {len(blocks)}")
    is_encrypted = b"ENCRYPTED" in blocks[0]
    try:
        # Checking an RSA key's primes takes longer than all of start-up, and the key is the user's own.
        secret = (password or "").encode() if is_encrypted else None
        return load_pem_private_key(blocks[0], secret, unsafe_skip_rsa_key_validation=True)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        problem = "ssl.key.password is wrong or missing" if is_encrypted else "it is damaged"
        raise ConfigError(f"cannot read the key in {source}: {problem}") from None


def _pair(key: PrivateKeyTypes, certificates: list[x509.Certificate], source: str) -> Identity:
    """The chain leads from the key's certificate to each issuer in turn. A store may hold others besides."""
    chain = [each for each in certificates if each.public_key() == key.public_key()][:1]
    if not chain:
        raise ConfigError(f"the key in {source} belongs to none of the certificates given with it")
    while issuers := [each for each in certificates if each.subject == chain[-1].issuer and each not in chain]:
        chain.append(issuers[0])
    return Identity(key, chain)
