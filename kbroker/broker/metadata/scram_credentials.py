"""SCRAM credentials: those that clients have stored in the metadata log, and those of the users in the settings."""

import os
from collections.abc import Mapping

from kbroker.broker.metadata.metadata_log import MetadataLog
from kbroker.security.scram_credential import MIN_ITERATIONS, SALT_BYTES, ScramCredential


class ScramCredentials:
    def __init__(self, metadata: MetadataLog) -> None:
        self._table, self._stored = metadata.open_table("scram", ScramCredential)
        self._derived: dict[tuple[str, str, str], ScramCredential] = {}

    def users(self) -> list[str]:
        """Those with a stored credential."""
        return sorted({key.partition("/")[2] for key in self._stored})

    def stored(self, mechanism: str, user: str) -> ScramCredential | None:
        return self._stored.get(f"{mechanism}/{user}")

    def store(self, mechanism: str, user: str, credential: ScramCredential | None) -> None:
        """None deletes."""
        key = f"{mechanism}/{user}"
        self._table.store(key, credential)
        if credential:
            self._stored[key] = credential
        else:
            del self._stored[key]

    def for_login(self, mechanism: str, passwords: Mapping[str, str], user: str) -> ScramCredential | None:
        """A stored credential beats a password from the settings."""
        if (stored := self.stored(mechanism, user)) or user not in passwords:
            return stored
        key = mechanism, user, passwords[user]
        if key not in self._derived:
            from kbroker.security.sasl.scram import Scram

            scram, salt = Scram(mechanism), os.urandom(SALT_BYTES)
            self._derived[key] = scram.credential(
                scram.salt(passwords[user], salt, MIN_ITERATIONS), salt, MIN_ITERATIONS
            )
        return self._derived[key]
