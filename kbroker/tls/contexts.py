"""From keys and certificates to the contexts that make TLS connections."""

import secrets
import ssl
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat

from kbroker.config import ConfigError
from kbroker.config.listener_security import TLS_VERSIONS, ListenerSecurity
from kbroker.tls import cipher_suites
from kbroker.tls.stores import Identity

_DEPTH_ZERO_SELF_SIGNED = 18


def server_context(
    settings: ListenerSecurity, identity: Identity, trusted: Sequence[x509.Certificate]
) -> ssl.SSLContext:
    """Raises ConfigError."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    enabled = [name for name in TLS_VERSIONS if name in settings.ssl_enabled_protocols] or TLS_VERSIONS
    versions = {ssl.TLSVersion[name.replace(".", "_")] for name in enabled}
    if settings.ssl_cipher_suites:
        versions &= cipher_suites.restrict(context, settings.ssl_cipher_suites)
    if not versions:
        raise settings.entries["ssl.cipher.suites"].invalid(
            "none of them can be served; add TLS_AES_256_GCM_SHA384 for TLS 1.3, or an ECDHE suite for TLS 1.2"
        )
    context.minimum_version, context.maximum_version = min(versions), max(versions)
    # Kafka's clients keep their connections, so there is little to gain from resuming a session.
    context.options |= ssl.OP_NO_RENEGOTIATION | ssl.OP_NO_TICKET
    context.num_tickets = 0
    _present(context, identity)
    if settings.asks_for_certificate:
        is_required = settings.ssl_client_auth.lower() == "required"
        context.verify_mode = ssl.CERT_REQUIRED if is_required else ssl.CERT_OPTIONAL
        _trust(context, trusted)
    return context


def client_context(
    identity: Identity | None, trusted: Sequence[x509.Certificate], *, checks_host: bool
) -> ssl.SSLContext:
    """With nothing trusted, it trusts what the system does. Raises ConfigError."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = checks_host
    if identity:
        _present(context, identity)
    if trusted:
        _trust(context, trusted)
    else:
        context.load_default_certs()
    return context


def _trust(context: ssl.SSLContext, certificates: Sequence[x509.Certificate]) -> None:
    context.load_verify_locations(cadata=b"".join(each.public_bytes(Encoding.DER) for each in certificates))
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Java trusts what is in the store, root or not


def _present(context: ssl.SSLContext, identity: Identity) -> None:
    """Python takes a key only from a file, so it passes through one, under a password that is used once."""
    password = secrets.token_hex().encode()
    pem = identity.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(password))
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "identity.pem")
            path.write_bytes(pem + b"".join(each.public_bytes(Encoding.PEM) for each in identity.chain))
            context.load_cert_chain(path, password=password)
    except ssl.SSLError as error:
        raise ConfigError(f"OpenSSL refuses the key store's certificate: {in_words(error)}") from None
    except OSError as error:
        raise ConfigError(f"TLS needs a temporary file ({error.strerror}); set TMPDIR to a writable folder") from None


def same_subject_advice(error: ssl.SSLCertVerificationError) -> str | None:
    """OpenSSL goes by the names alone, if a certificate has no key identifiers. Java looks at the signature."""
    if error.verify_code != _DEPTH_ZERO_SELF_SIGNED:
        return None
    return (
        "its subject is the same as its issuer's; if a CA signed it, the subject must differ from the CA's, "
        "and if it is self-signed, the trust store needs the certificate itself"
    )


def in_words(error: ssl.SSLError) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return error.verify_message.rstrip(".")
    return (error.reason or "the connection ended").lower().replace("_", " ")
