"""A Schema Registry, over HTTP. No proxy is used and no redirection followed, so a login reaches only the registry."""

import http.client
import os
import ssl
from base64 import b64encode
from contextlib import closing
from typing import TypeVar
from urllib.parse import quote, unquote_to_bytes, urlencode, urlsplit

import msgspec

from kbroker.client.admin import configs
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import DEFAULT_TIMEOUT_S, Address
from kbroker.client.errors import ClientError, ConnectionFailed, Refused
from kbroker.config.descriptions import REGISTRY_ENDPOINT
from kbroker.config.environment import CONSOLE_TOKEN_VARIABLE, variables_with
from kbroker.schemas.model import JsonObject, Mode, Reference, Schema, SchemaType
from kbroker.schemas.names import qualify
from kbroker.schemas.parser import Source
from kbroker.schemas.sources import gather

T = TypeVar("T")

_PAGE_SIZE = 1000
_NAME_ONE = "name a registry with --registry-url"
_WAYS_IN = (
    "put USER:PASSWORD@ in --registry-url; the broker's own registry also takes --user, --command-config's user, "
    f"or {CONSOLE_TOKEN_VARIABLE}"
)


class Stored(msgspec.Struct, rename="camel"):
    """A schema as a registry serves it. By id, it has no subject or version."""

    subject: str = ""
    version: int = 0
    id: int = 0
    schema_type: SchemaType | None = None
    references: tuple[Reference, ...] | None = None
    schema: str = ""

    def as_schema(self) -> Schema:
        return Schema(self.schema, self.schema_type or SchemaType.AVRO, self.references or ())


class Exported(Stored):
    """A version with all that another registry needs to hold the same."""

    metadata: JsonObject | None = None
    rule_set: JsonObject | None = None
    deleted: bool = False

    def as_schema(self) -> Schema:
        return msgspec.structs.replace(super().as_schema(), metadata=self.metadata, rule_set=self.rule_set)


class NotInRegistry(ClientError):
    """The registry has no such subject, version, schema or mode."""


class NoRegistry(ClientError):
    """The broker has none of its own, or does not say."""


class _IdInContext(msgspec.Struct):
    context: str
    id: int


class Verdict(msgspec.Struct):
    is_compatible: bool
    messages: list[str] = []


class _Refusal(msgspec.Struct):
    message: str


class RegistryClient:
    """Raises only ClientError, whose message never holds the login."""

    def __init__(self, url: str, tls: ssl.SSLContext | None = None, login: tuple[str, str] | None = None) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            # A slash in a password would make the start of the login pass for the host.
            has_stray_login = "@" in parts.path + parts.query + parts.fragment
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not has_stray_login
            given, _, self._place = parts.netloc.rpartition("@")
            secret = ":".join(login).encode() if login else unquote_to_bytes(given)
        except ValueError:
            is_valid = False
        if not is_valid:
            raise ClientError(
                "the registry's URL must be like http://localhost:8081 or https://USER:PASSWORD@HOST, "
                "with any / ? # in the password written as %2F %3F %23"
            )
        self._is_https, self._tls, self._root = parts.scheme == "https", tls, parts.path.rstrip("/")
        self._headers = {"Content-Type": "application/vnd.schemaregistry.v1+json"}
        if secret:
            self._headers["Authorization"] = f"Basic {b64encode(secret).decode()}"

    def check_access(self) -> None:
        """Fails if nothing answers, or the login is refused."""
        self._exchange("GET", "/schemas/types", None)

    def subjects(self) -> list[str]:
        return sorted(self._call("GET", ["subjects"], list[str]))

    def latest_versions(self) -> list[Stored]:
        found: dict[str, Stored] = {}
        while True:
            before = len(found)
            page = self._call("GET", ["schemas"], list[Stored], latestOnly="true", offset=before, limit=_PAGE_SIZE)
            found |= {each.subject: each for each in page}
            if len(found) - before < _PAGE_SIZE:
                return [found[subject] for subject in sorted(found)]

    def versions(self, subject: str) -> list[int]:
        return self._call("GET", ["subjects", subject, "versions"], list[int])

    def version(self, subject: str, version: int | None = None, *, deleted: bool = False) -> Stored:
        path = ["subjects", subject, "versions", str(version or "latest")]
        return self._call("GET", path, Stored, deleted=str(deleted).lower())

    def by_id(self, schema_id: int | str, subject: str = "") -> Stored:
        """For an id or a GUID. The subject picks the context."""
        path = ["schemas", "ids" if isinstance(schema_id, int) else "guids", str(schema_id)]
        return self._call("GET", path, Stored, subject=subject)

    def source(self, stored: Stored, subject: str) -> Source:
        """With all that it refers to. Also raises InvalidSchema."""
        return gather(
            stored.as_schema(), subject, lambda name, number: self.version(name, number, deleted=number > 0).as_schema()
        )

    def register(self, subject: str, schema: Schema) -> Stored:
        stored = self._call("POST", ["subjects", subject, "versions"], Stored, _body_of(schema))
        # Before 8.0, Confluent's registry answers with the id alone.
        return stored if stored.version else self._call("POST", ["subjects", subject], Stored, _body_of(schema))

    def check(self, subject: str, schema: Schema) -> Verdict:
        path = ["compatibility", "subjects", subject, "versions"]
        return self._call("POST", path, Verdict, _body_of(schema), verbose="true")

    def delete(self, subject: str, version: int | None, *, permanent: bool) -> list[int]:
        flag = str(permanent).lower()
        if version is None:
            return self._call("DELETE", ["subjects", subject], list[int], permanent=flag)
        return [self._call("DELETE", ["subjects", subject, "versions", str(version)], int, permanent=flag)]

    def places_of(self, schema_id: int | str, subject: str) -> list[tuple[str, int]]:
        """The subjects and versions that have this id or GUID, even soft-deleted. The subject picks an id's context."""
        if isinstance(schema_id, str):
            ids = self._call("GET", ["schemas", "guids", schema_id, "ids"], list[_IdInContext])
            return [place for each in ids for place in self.places_of(each.id, qualify("", each.context))]
        path = ["schemas", "ids", str(schema_id), "versions"]
        found = self._call("GET", path, list[Stored], subject=subject, deleted="true")
        return [(each.subject, each.version) for each in found]

    def export(self, subject: str, version: int) -> Exported:
        return self._call("GET", ["subjects", subject, "versions", str(version)], Exported, deleted="true")

    def import_version(self, version: Exported) -> None:
        """Its subject must be in IMPORT mode."""
        body = _body_of(version.as_schema()) | {"id": version.id, "version": version.version}
        self._call("POST", ["subjects", version.subject, "versions"], Stored, body)

    def id_in(self, subject: str, stored: Stored) -> int | None:
        """The id under which the subject has this schema, however it is printed."""
        try:
            return self._call("POST", ["subjects", subject], Stored, _body_of(stored.as_schema()), deleted="true").id
        except ConnectionFailed:
            raise
        except ClientError:  # also if it refers to what this registry lacks
            return None

    def mode(self, subject: str, *, inherited: bool = False) -> Mode | None:
        try:
            return self._call("GET", ["mode", subject], dict[str, Mode], defaultToGlobal=str(inherited).lower())["mode"]
        except NotInRegistry:
            return None

    def set_mode(self, subject: str, mode: Mode | None) -> None:
        """None takes the subject back to the mode that it inherits."""
        if mode is None:
            self._call("DELETE", ["mode", subject], object)
        else:
            self._call("PUT", ["mode", subject], object, {"mode": mode}, force="true")

    def _call(
        self, method: str, path: list[str], shape: type[T], body: JsonObject | None = None, /, **query: object
    ) -> T:
        target = "".join(f"/{quote(part, safe='')}" for part in path)
        flags = urlencode({name: value for name, value in query.items() if value})
        status, answer = self._exchange(
            method, f"{target}?{flags}".rstrip("?"), msgspec.json.encode(body) if body else None
        )
        try:
            if status == http.client.OK:
                return msgspec.json.decode(answer, type=shape)
            kind = NotInRegistry if status == http.client.NOT_FOUND else ClientError
            raise kind(msgspec.json.decode(answer, type=_Refusal).message)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise ConnectionFailed(f"what answers at {self._place} is not a Schema Registry (HTTP {status})") from None

    def _exchange(self, method: str, target: str, body: bytes | None) -> tuple[int, bytes]:
        try:
            with closing(self._connection()) as connection:
                connection.request(method, self._root + target, body, self._headers)
                response = connection.getresponse()
                answer = response.read()
        except OSError as error:
            raise ConnectionFailed(
                f"cannot reach a Schema Registry at {self._place} ({error.strerror or error}); check --registry-url"
            ) from None
        except (http.client.HTTPException, ValueError):
            raise ConnectionFailed(f"cannot speak HTTP with {self._place}; check --registry-url") from None
        if response.status == http.client.UNAUTHORIZED:
            problem = "refused the login" if "Authorization" in self._headers else "needs a login"
            raise ConnectionFailed(f"the Schema Registry at {self._place} {problem}; {_WAYS_IN}")
        return response.status, answer

    def _connection(self) -> http.client.HTTPConnection:
        if self._is_https:
            return http.client.HTTPSConnection(self._place, timeout=DEFAULT_TIMEOUT_S, context=self._tls)
        return http.client.HTTPConnection(self._place, timeout=DEFAULT_TIMEOUT_S)


def _body_of(schema: Schema) -> JsonObject:
    body = {"schema": schema.text, "schemaType": schema.type, "references": schema.references}
    contract = {"metadata": schema.metadata, "ruleSet": schema.rule_set}
    return body | {name: value for name, value in contract.items() if value}


def token_login() -> tuple[str, str] | None:
    """The broker's own registry takes the console's token as the password of any name."""
    token = variables_with(CONSOLE_TOKEN_VARIABLE, os.environ).get(CONSOLE_TOKEN_VARIABLE)
    return ("token", token) if token else None


def own_registry_url(connection: ClusterConnection) -> str:
    """The broker gives the scheme and the port. The host is the one that reached it, so a login goes nowhere new."""
    try:
        scheme, _, port = (configs.of_broker(connection, REGISTRY_ENDPOINT) or "").partition(":")
    except Refused as error:
        raise NoRegistry(f"cannot ask the broker for its Schema Registry ({error.reason}); {_NAME_ONE}") from None
    if scheme not in ("http", "https") or not port.isdecimal():
        raise NoRegistry(f"the broker has no Schema Registry; start it with `kbroker --registry`, or {_NAME_ONE}")
    return f"{scheme}://{Address(connection.address.host, int(port))}"
