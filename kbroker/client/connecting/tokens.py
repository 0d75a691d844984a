"""The token that a client shows for OAUTHBEARER: from an issuer, from a file, or unsigned and of its own making."""

import http.client
import time
import urllib.error
import urllib.request
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Mapping
from urllib.parse import quote_plus, urlencode

import msgspec

from kbroker.client.errors import AuthenticationFailed
from kbroker.config import ConfigError, Entry
from kbroker.config.entry import as_text
from kbroker.config.settings.oauth import ENDPOINT_URL
from kbroker.config.settings.tls import StoreSettings
from kbroker.tls.contexts import client_context
from kbroker.tls.stores import read_identity, read_trusted

_PREFIX = "sasl.oauthbearer."
_UNSIGNED_LIFETIME_S = 24 * 3600
_TIMEOUT_S = 30
_MAX_REPLY_BYTES = 2**20


class _Grant(msgspec.Struct):
    access_token: str


class Tokens:
    def __init__(self, entries: Mapping[str, Entry], options: Mapping[str, str]) -> None:
        """`options` are those of the JAAS line. Raises ConfigError."""
        own = {name.removeprefix(_PREFIX): as_text(entry.value) for name, entry in entries.items() if _PREFIX in name}
        self._url = own.get("token.endpoint.url", "")
        self._client_id = own.get("client.credentials.client.id") or options.get("clientId", "")
        self._secret = own.get("client.credentials.client.secret") or options.get("clientSecret", "")
        self._scope = own.get("scope") or options.get("scope")
        self._is_urlencoded = own.get("header.urlencode", "").lower() == "true"
        self._claims = _unsigned_claims(options, own.get("config", ""))
        self._extensions = _extensions(options, own.get("extensions", ""))
        if self._url:
            self._check_endpoint(entries[f"{_PREFIX}token.endpoint.url"])
            stores = StoreSettings.of_jaas_options(options)
            if https_ca := entries.get("https.ca.location"):
                stores.ssl_truststore_location = StoreSettings.ssl_truststore_location.parse(https_ca)
            self._tls = client_context(read_identity(stores), read_trusted(stores), checks_host=True)
        elif not self._claims:
            raise ConfigError(
                f"OAUTHBEARER needs {_PREFIX}token.endpoint.url, or for an unsigned token "
                'unsecuredLoginStringClaim_sub="..." in sasl.jaas.config'
            )

    def greeting(self) -> bytes:
        """With a new token, since a command may outlast one. Raises AuthenticationFailed."""
        token = self._fetch() if self._url else self._unsigned()
        return "\1".join(["n,,", f"auth=Bearer {token}", *self._extensions, "", ""]).encode()

    def _check_endpoint(self, entry: Entry) -> None:
        try:
            ENDPOINT_URL.parse(self._url)
        except ValueError:
            raise entry.invalid(f"expected {ENDPOINT_URL.expected}") from None
        if not self._url.startswith("file:") and not (self._client_id and self._secret):
            raise entry.invalid(
                'it needs clientId="..." and clientSecret="..." in sasl.jaas.config, '
                f"or {_PREFIX}client.id and {_PREFIX}client.secret"
            )

    def _unsigned(self) -> str:
        claims = {"exp": int(time.time()) + _UNSIGNED_LIFETIME_S, **self._claims}
        parts = (urlsafe_b64encode(msgspec.json.encode(part)).rstrip(b"=") for part in ({"alg": "none"}, claims))
        return b".".join(parts).decode() + "."

    def _fetch(self) -> str:
        opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=self._tls))
        is_file = self._url.startswith("file:")
        try:
            with opener.open(self._url if is_file else self._grant_request(), timeout=_TIMEOUT_S) as response:
                reply: bytes = response.read(_MAX_REPLY_BYTES)
            return (
                reply.decode("utf-8-sig").strip() if is_file else msgspec.json.decode(reply, type=_Grant).access_token
            )
        except urllib.error.HTTPError as error:
            problem = f"it answered {error.code}; check the client's id, secret and scope"
        except (OSError, http.client.HTTPException) as error:
            problem = str(getattr(error, "reason", error))
        except (ValueError, msgspec.DecodeError):
            problem = "its answer holds no access token"
        raise AuthenticationFailed(f"cannot get a token from {self._url}: {problem}")

    def _grant_request(self) -> urllib.request.Request:
        form = {"grant_type": "client_credentials"} | ({"scope": self._scope} if self._scope else {})
        request = urllib.request.Request(self._url, urlencode(form).encode(), {"Accept": "application/json"})
        login = ":".join(quote_plus(part) if self._is_urlencoded else part for part in (self._client_id, self._secret))
        request.add_unredirected_header("Authorization", f"Basic {b64encode(login.encode()).decode()}")
        return request


def _unsigned_claims(options: Mapping[str, str], librdkafka_config: str) -> dict[str, object]:
    claims: dict[str, object] = {}
    config = dict(word.partition("=")[::2] for word in librdkafka_config.split())
    if "principal" in config:
        claims[config.get("principalClaimName", "sub")] = config["principal"]
    if "scope" in config:
        claims[config.get("scopeClaimName", "scope")] = config["scope"].split(",")
    for option, value in options.items():
        kind, _, claim = option.partition("_")
        if kind == "unsecuredLoginStringClaim":
            claims[claim] = value
        elif kind == "unsecuredLoginListClaim" and value:
            claims[claim] = value[1:].split(value[0])
    return claims


def _extensions(options: Mapping[str, str], librdkafka_list: str) -> list[str]:
    """Each as `name=value`. Hosted clusters tell by them which cluster and identity pool a token is for."""
    javas = [f"{name.partition('_')[2]}={value}" for name, value in options.items() if name.startswith("extension_")]
    return javas or [each.strip() for each in librdkafka_list.split(",") if each.strip()]
