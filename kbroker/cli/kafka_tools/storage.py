"""`kafka-storage`. The broker prepares its own data folder, so formatting only leaves it an id and users."""

import os
import secrets
import uuid
from base64 import b64decode
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import msgspec

from kbroker.cli.kafka_tools.connecting import broker_entries
from kbroker.cli.kafka_tools.options import Options, ToolError, whole_number
from kbroker.cli.kafka_tools.output import remark, say, uuid_text
from kbroker.cli.serve.formatting import read_formatting, stored_cluster_id, write_formatting
from kbroker.client.admin.users import MECHANISMS
from kbroker.config import BrokerConfig, ConfigError
from kbroker.security.sasl.scram import Scram
from kbroker.security.scram_credential import MAX_ITERATIONS, MIN_ITERATIONS, SALT_BYTES, ScramCredential

_OPTIONS = """config|c= cluster-id|t= add-scram|S= ignore-formatted|g release-version|r= feature|f= standalone|s
    no-initial-controllers|N initial-controllers|I="""


class Password(NamedTuple):
    mechanism: str
    user: str
    iterations: int
    fields: dict[str, str]

    @classmethod
    def parse(cls, mechanism: str, text: str, user: str | None = None) -> Self:
        """`text` is like `name=alice,password="secret"`. No error quotes it."""
        pairs = [field.partition("=") for field in text.strip().removeprefix("[").removesuffix("]").split(",")]
        fields = {name.strip(): _unquoted(value) for name, _, value in pairs}
        iterations = whole_number(fields.get("iterations", str(MIN_ITERATIONS)), "iterations")
        is_salted = user is None and {"salt", "saltedpassword"} <= fields.keys()
        user = user or fields.get("name")
        if mechanism not in MECHANISMS or not user or not (fields.get("password") or is_salted):
            raise ToolError(f"a SCRAM credential is {' or '.join(MECHANISMS)}, with a user's name and a password")
        if not fields.keys() <= {"name", "password", "iterations", "salt", "saltedpassword"}:
            raise ToolError("a SCRAM credential has an unknown field; its password cannot hold a comma")
        if not MIN_ITERATIONS <= iterations <= MAX_ITERATIONS:
            raise ToolError(f"iterations must be from {MIN_ITERATIONS} to {MAX_ITERATIONS}")
        return cls(mechanism, user, iterations, fields)

    def credential(self) -> ScramCredential:
        scram, fields = Scram(self.mechanism), self.fields
        try:
            salt = b64decode(fields.get("salt", ""), validate=True) or secrets.token_bytes(SALT_BYTES)
            salted = b64decode(fields.get("saltedpassword", ""), validate=True)
        except ValueError:
            raise ToolError("salt and saltedpassword must be in base 64") from None
        return scram.credential(salted or scram.salt(fields["password"], salt, self.iterations), salt, self.iterations)


def main(arguments: Sequence[str]) -> None:
    options = Options(_OPTIONS, arguments, may_be_shortened=True, last_wins=True, skips_bad_ones=True)
    if options.words == ["random-uuid"]:
        # A first byte below 128 keeps it from starting with a dash, which would pass for a flag.
        say(uuid_text((uuid.uuid4().int >> 1).to_bytes(16)))
    elif options.words[:1] == ["format"]:
        try:
            _format(options)
        except ConfigError as error:  # the broker needs no formatting, and may be given another folder
            remark(f"Nothing is formatted: {error}")
    else:
        raise ToolError("expected format or random-uuid")


def _format(options: Options) -> None:
    passwords = [Password.parse(*text.partition("=")[::2]) for text in options.all("add-scram")]
    properties = Path(options.one("config") or "")
    folder = _data_folder(properties if properties.is_file() else None)
    if stored_cluster_id(folder) is None:
        _keep(folder, passwords, options.one("cluster-id"))
        say(f"Formatting {folder} for kbroker.")
    elif "ignore-formatted" in options or not passwords:
        say("All of the log directories are already formatted.")
    else:
        remark(f"Log directory {folder} is already formatted, so no user is added. Use kafka-configs.")


def starts_a_broker() -> bool:
    """Whether this container is set up for one, and is not just there to run tools."""
    return any(name.startswith("KAFKA_") and name.endswith(("LISTENERS", "HOST_NAME")) for name in os.environ)


def keep_for_first_start(passwords: Iterable[Password]) -> None:
    _keep(folder := _data_folder(None), passwords, None)
    remark(f"No broker runs in this container yet. The one that starts on {folder} will have this user.")


def _data_folder(properties: Path | None) -> Path:
    folder: Path = BrokerConfig.log_dirs.resolve(broker_entries(properties))[0]
    return folder.absolute()


def _keep(folder: Path, passwords: Iterable[Password], cluster_id: str | None) -> None:
    formatting = read_formatting(folder)
    for each in passwords:
        formatting.credentials.setdefault(each.mechanism, {})[each.user] = each.credential()
    write_formatting(folder, msgspec.structs.replace(formatting, cluster_id=cluster_id or formatting.cluster_id))


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text
