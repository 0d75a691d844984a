"""The SCRAM credentials that a broker stores. Users that its settings name are not among them."""

import secrets
from collections.abc import Sequence

from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import Connection
from kbroker.client.errors import check
from kbroker.security.sasl.scram import Scram
from kbroker.security.scram_credential import MIN_ITERATIONS, SALT_BYTES
from kbroker_protocol.errors import ErrorCode
from kbroker_protocol.messages import alter_user_scram_credentials as alter
from kbroker_protocol.messages import describe_user_scram_credentials as describe

MECHANISMS = {"SCRAM-SHA-256": 1, "SCRAM-SHA-512": 2}
"""With their numbers on the wire."""


def find(connection: ClusterConnection, names: Sequence[str] = ()) -> dict[str, dict[str, int]]:
    """Those of the users that exist, or all, in order of name: the iterations of each mechanism that they have."""
    wanted = [describe.UserName(name) for name in dict.fromkeys(names)]
    response = connection.ask(describe.DescribeUserScramCredentialsRequest(wanted or None))
    check(response.error_code, "list the users", response.error_message)
    users = {}
    for result in sorted(response.results, key=lambda result: result.user):
        if result.error_code != ErrorCode.RESOURCE_NOT_FOUND:
            check(result.error_code, f"describe user '{result.user}'", result.error_message)
            iterations = {info.mechanism: info.iterations for info in result.credential_infos}
            users[result.user] = {name: iterations[code] for name, code in MECHANISMS.items() if code in iterations}
    return users


def set_password(
    connection: ClusterConnection, user: str, mechanism: str, password: str, iterations: int = MIN_ITERATIONS
) -> None:
    """Adds the user if need be. The password itself is never sent."""
    salt = secrets.token_bytes(SALT_BYTES)
    salted_password = Scram(mechanism).salt(password, salt, iterations)
    upsertion = alter.ScramCredentialUpsertion(user, MECHANISMS[mechanism], iterations, salt, salted_password)
    request = alter.AlterUserScramCredentialsRequest(upsertions=[upsertion])
    connection.retrying(lambda: _send(connection.controller(), request, f"set the password of user '{user}'"))
    connection.wait_for(lambda: _iterations(connection, user, mechanism) == iterations, f"user '{user}' to show")


def delete_password(connection: ClusterConnection, user: str, mechanism: str) -> None:
    """Raises Refused, with RESOURCE_NOT_FOUND, if the user has none for this mechanism."""
    request = alter.AlterUserScramCredentialsRequest([alter.ScramCredentialDeletion(user, MECHANISMS[mechanism])])
    action = f"delete the {mechanism} password of user '{user}'"
    connection.change(connection.controller, lambda to: _send(to, request, action), done=ErrorCode.RESOURCE_NOT_FOUND)
    connection.wait_for(lambda: not _iterations(connection, user, mechanism), f"the password of user '{user}' to go")


def _send(controller: Connection, request: alter.AlterUserScramCredentialsRequest, action: str) -> None:
    [result] = controller.call(request).results
    check(result.error_code, action, result.error_message)


def _iterations(connection: ClusterConnection, user: str, mechanism: str) -> int | None:
    return find(connection, [user]).get(user, {}).get(mechanism)
