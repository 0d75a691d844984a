"""The target for SASL messages."""

from base64 import urlsafe_b64encode
from contextlib import suppress

from kbroker.security.sasl import LoginFailed
from kbroker.security.sasl.oauthbearer import oauthbearer, validate_unsigned
from kbroker.security.sasl.plain import plain
from kbroker.security.sasl.scram import Scram, scram

_SCRAM = Scram("SCRAM-SHA-256")
_CREDENTIALS = {"alice": _SCRAM.credential(b"a salted password", b"salt", 4096)}
_PLAIN, _BY_SCRAM, _BEARER, _BEARER_OF_CLAIMS = range(4)


class Logins:
    """The first byte picks a mechanism. The rest is the client's tokens, a line each, or else a bearer's claims."""

    def seeds(self):
        claims = b'{"sub": "alice", "iat": 1, "exp": 2e3, "scope": ["all"]}'
        yield bytes([_PLAIN]) + b"\0alice\0secret"
        yield bytes([_BY_SCRAM]) + b"n,a=alice,n=alice,r=mine\nc=biws,r=mineyours,p=" + b"A" * 43 + b"="
        yield bytes([_BEARER]) + _greeting(claims) + b"\n\1"
        yield bytes([_BEARER_OF_CLAIMS]) + claims

    def check(self, data):
        choice = data[0] % 4 if data else _PLAIN
        tokens = [_greeting(data[1:])] if choice == _BEARER_OF_CLAIMS else data[1:].split(b"\n")
        if choice == _PLAIN:
            exchange = plain({"alice": "secret"})
        elif choice == _BY_SCRAM:
            exchange = scram(_SCRAM, _CREDENTIALS.get, "yours")
        else:
            exchange = oauthbearer(
                lambda token: validate_unsigned(token, {"unsecuredValidatorRequiredScope": "all"}, 1000)
            )
        next(exchange)
        try:
            with suppress(LoginFailed):
                for token in tokens:
                    exchange.send(token.decode(errors="replace"))
            return
        except StopIteration as end:
            logged_in = end.value
        assert choice != _BY_SCRAM, "a login with no password"
        assert choice != _PLAIN or tokens[0].endswith(b"\0alice\0secret")
        assert logged_in.user.encode()


def _greeting(claims):
    token = b".".join(urlsafe_b64encode(part).rstrip(b"=") for part in (b'{"alg": "none"}', claims, b""))
    return b"n,,\1auth=Bearer " + token + b"\1\1"
