"""Certificates and stores for tests."""

import ssl
import time

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.serialization import Encoding, pkcs12

from kbroker.config.settings.tls import LOCAL_CA_FILE
from kbroker.tls.local_ca import LocalCa

STORE_PASSWORD = "store-secret"


class Authority:
    """A CA in a folder, which writes there the stores that it issues."""

    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._ca = LocalCa(folder, int(time.time() * 1000))
        self.folder = folder
        self.path = folder / LOCAL_CA_FILE

    def pem_store(self, name, hosts=("localhost", "127.0.0.1"), password=None):
        key, [certificate] = self._ca.issue(name, hosts)
        encryption = serialization.BestAvailableEncryption(password.encode()) if password else None
        pem = key.private_bytes(
            Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption or serialization.NoEncryption()
        )
        path = self.folder / f"{name}.pem"
        path.write_bytes(pem + certificate.public_bytes(Encoding.PEM))
        return path

    def namesake_store(self):
        """Signed by the CA, with the CA's own subject and no key identifiers, as many a script makes them."""
        key, own = self._ca.issue("namesake").key, self._ca.certificate
        draft = x509.CertificateBuilder(
            own.subject, own.subject, key.public_key(), 2, own.not_valid_before_utc, own.not_valid_after_utc
        )
        ca_key = serialization.load_pem_private_key((self.folder / "tls-ca-key.pem").read_bytes(), None)
        pem = key.private_bytes(Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        path = self.folder / "namesake.pem"
        path.write_bytes(pem + draft.sign(ca_key, hashes.SHA256()).public_bytes(Encoding.PEM))
        return path

    def pkcs12_store(self, name):
        key, [certificate] = self._ca.issue(name, ("localhost", "127.0.0.1"))
        encryption = serialization.BestAvailableEncryption(STORE_PASSWORD.encode())
        path = self.folder / f"{name}.p12"
        path.write_bytes(
            pkcs12.serialize_key_and_certificates(b"own", key, certificate, [self._ca.certificate], encryption)
        )
        return path


def trusting(ca_path, identity_path=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(ca_path)
    if identity_path:
        context.load_cert_chain(identity_path)
    return context
