"""A certificate's subject as Java spells it (RFC 2253), since that is the name that Kafka's ACLs use."""

import re

from cryptography import x509

_KEYWORDS = ("CN", "L", "ST", "O", "OU", "C", "STREET", "DC", "UID")


def distinguished_name(certificate_der: bytes) -> str:
    rdns = x509.load_der_x509_certificate(certificate_der).subject.rdns
    return ",".join("+".join(map(_spell, rdn)) for rdn in reversed(rdns))


def _spell(attribute: "x509.NameAttribute[str | bytes]") -> str:
    keyword, value = attribute.rfc4514_attribute_name, attribute.value
    if keyword not in _KEYWORDS or isinstance(value, bytes):
        return f"{keyword}=#{_encoded_value(attribute).hex()}"
    escaped = re.sub(r'[,=+<>#;"\\]', r"\\\g<0>", value).replace("\0", r"\00")
    return f"{keyword}=" + re.sub(r"\A[ \r]+|[ \r]+\Z", lambda run: "".join(f"\\{each}" for each in run[0]), escaped)


def _encoded_value(attribute: "x509.NameAttribute[str | bytes]") -> bytes:
    """In DER, a name of one attribute is SEQUENCE { SET { SEQUENCE { OID, value } } }."""
    der = x509.Name([attribute]).public_bytes()
    for _ in range(3):
        der = der[2 + (der[1] & 0x7F if der[1] & 0x80 else 0) :]
    return der[2 + der[1] :]
