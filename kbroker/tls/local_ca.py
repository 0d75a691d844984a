"""A certificate authority for one broker. It is kept in the data folder, so clients trust a restarted broker."""

import os
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from kbroker.config import ConfigError
from kbroker.config.settings.tls import LOCAL_CA_FILE
from kbroker.tls.stores import Identity

_KEY_FILE = "tls-ca-key.pem"
_CA_LIFETIME = timedelta(days=20 * 365)
_LIFETIME = timedelta(days=800)  # macOS refuses more than 825
_CLOCK_SKEW = timedelta(days=1)
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


class LocalCa:
    def __init__(self, folder: Path, now_ms: int) -> None:
        """Makes the authority, unless the folder has one. Raises ConfigError."""
        self._now = datetime.fromtimestamp(now_ms / 1000, UTC)
        certificate_path, key_path = folder / LOCAL_CA_FILE, folder / _KEY_FILE
        try:
            if not certificate_path.exists():
                self._create(certificate_path, key_path)
            self.certificate = x509.load_pem_x509_certificate(certificate_path.read_bytes())
            key = serialization.load_pem_private_key(key_path.read_bytes(), None)
            if not isinstance(key, ec.EllipticCurvePrivateKey) or key.public_key() != self.certificate.public_key():
                raise ValueError(key_path)
        except OSError as error:
            raise ConfigError(f"cannot use the local CA's {error.filename}: {error.strerror}") from None
        except (ValueError, TypeError):
            raise ConfigError(f"the local CA is damaged; delete {certificate_path} to have a new one made") from None
        self._key = key

    def issue(self, common_name: str, hosts: Iterable[str] = ()) -> Identity:
        key = ec.generate_private_key(ec.SECP256R1())
        usages = [ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]
        draft = (
            self._draft(_name(common_name), key, _LIFETIME)
            .issuer_name(self.certificate.subject)
            .add_extension(x509.ExtendedKeyUsage(usages), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
        )
        if names := [_alternative_name(host) for host in dict.fromkeys(hosts)]:
            draft = draft.add_extension(x509.SubjectAlternativeName(names), critical=False)
        return Identity(key, [draft.sign(self._key, hashes.SHA256())])

    def _create(self, certificate_path: Path, key_path: Path) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        # A client that trusts two such authorities tells them apart by name.
        name = _name(f"kbroker local CA {os.urandom(4).hex()}")
        certificate = (
            self._draft(name, key, _CA_LIFETIME)
            .issuer_name(name)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        key_path.touch(0o600)
        key_path.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
        certificate_path.write_bytes(certificate.public_bytes(pem))

    def _draft(self, name: x509.Name, key: ec.EllipticCurvePrivateKey, lifetime: timedelta) -> x509.CertificateBuilder:
        return (
            x509.CertificateBuilder()
            .subject_name(name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(self._now - _CLOCK_SKEW)
            .not_valid_after(self._now + lifetime)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        )


def _name(common_name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common_name)])


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host.encode("idna").decode())
