"""`ssl.cipher.suites`, which has Java's names, applied to OpenSSL. It only ever narrows OpenSSL's strong suites."""

import re
import ssl
from collections.abc import Collection


class UnlistedSuite(ssl.SSLError):
    pass


def restrict(context: ssl.SSLContext, suites: Collection[str]) -> set[ssl.TLSVersion]:
    """Returns the versions of TLS that can be served with these suites.

    Python cannot choose among the suites of TLS 1.3. So that version is served only if the one that OpenSSL prefers is
    listed, and the handshake fails for a client that gets another.
    """
    context.sslobject_class = _connection_class({*map(_openssl_name, suites)})
    offered = context.get_ciphers()
    names = [each["name"] for each in offered if each["protocol"] != "TLSv1.3"]
    chosen = [name for name in map(_openssl_name, suites) if name in names]
    versions = set()
    if chosen:
        context.set_ciphers(":".join(chosen))
        versions.add(ssl.TLSVersion.TLSv1_2)
    if next(each["name"] for each in offered if each["protocol"] == "TLSv1.3") in suites:
        versions.add(ssl.TLSVersion.TLSv1_3)
    return versions


def _connection_class(allowed: Collection[str]) -> type[ssl.SSLObject]:
    class Restricted(ssl.SSLObject):
        def do_handshake(self) -> None:
            super().do_handshake()
            if (agreed := self.cipher()) is None or agreed[0] not in allowed:
                raise UnlistedSuite("the cipher suite that it got is not in ssl.cipher.suites")

    return Restricted


def _openssl_name(java_name: str) -> str:
    if "_WITH_" not in java_name:  # those of TLS 1.3 are spelt alike
        return java_name
    name = re.sub(r"^TLS_|WITH_|CBC_|(?<=AES)_|(?<=POLY1305)_SHA256", "", java_name)
    return name.replace("_", "-")
