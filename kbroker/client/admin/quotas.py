"""The quotas of users, client ids and addresses."""

from collections.abc import Mapping

from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import check
from kbroker_protocol.messages import alter_client_quotas as alteration
from kbroker_protocol.messages import describe_client_quotas as description

Entity = Mapping[str, str | None]
"""A name under `user`, `client-id` or both, or under `ip`. None is the default for all names."""

ANY_NAME = ""

_EXACT, _DEFAULT, _ANY = range(3)


def find(connection: ClusterConnection, wanted: Entity) -> list[tuple[Entity, dict[str, float]]]:
    """The entities that have just these parts, of which any may be ANY_NAME, and their quotas."""
    parts = [
        description.ComponentData(kind, {None: _DEFAULT, ANY_NAME: _ANY}.get(name, _EXACT), name or None)
        for kind, name in wanted.items()
    ]
    response = connection.ask(description.DescribeClientQuotasRequest(parts, strict=True))
    check(response.error_code, "list the quotas", response.error_message)
    return [
        ({part.entity_type: part.entity_name for part in entry.entity}, {each.key: each.value for each in entry.values})
        for entry in response.entries or ()
    ]


def alter(connection: ClusterConnection, entity: Entity, changes: Mapping[str, float | None]) -> None:
    """None removes a quota. All change, or none."""
    operations = [alteration.OpData(name, value or 0.0, remove=value is None) for name, value in changes.items()]
    entry = alteration.RequestEntryData([alteration.EntityData(*part) for part in entity.items()], operations)

    def attempt() -> None:
        [result] = connection.controller().call(alteration.AlterClientQuotasRequest([entry])).entries
        check(result.error_code, "change the quotas", result.error_message)

    def is_visible() -> bool:
        now = {name: value for _, quotas in find(connection, entity) for name, value in quotas.items()}
        return all(now.get(name) == value for name, value in changes.items())

    connection.retrying(attempt)
    connection.wait_for(is_visible, "the new quotas to show")
