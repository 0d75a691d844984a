"""`kbroker acls`. Users, operations and resources are named as for the fixture's `allow` and in a seed file."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import click
from msgspec.structs import astuple

from kbroker.cli.commands.completion import complete_group, complete_topic
from kbroker.cli.commands.remote import bootstrap_option, confirm, connected, json_option, protocol_string, yes_option
from kbroker.cli.rendering.output import counted, print_json, print_table, remark
from kbroker.cli.rendering.terminal import BadInput, Failure, argument_type
from kbroker.client.admin import acls as client
from kbroker.security.acls import WILDCARD, Acl, AclFilter, PatternType, Permission
from kbroker.security.grants import NAMED_TYPES, acls_for, find_operation, pattern_of, principal_of
from kbroker.security.resources import CLUSTER, Operation, Resource
from kbroker_protocol.errors import KafkaError


def _resource_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets them together, as `resources`."""
    named: dict[str, Any] = {"type": protocol_string, "multiple": True, "metavar": "NAME"}

    @click.option("-t", "--topic", shell_complete=complete_topic, help="A name, a prefix as 'abc*', or '*'.", **named)
    @click.option("-g", "--group", shell_complete=complete_group, help="The same for a group.", **named)
    @click.option("--transactional-id", help="The same for a transactional id. Each may be repeated.", **named)
    @click.option("--cluster", is_flag=True, help="The cluster itself.")
    @wraps(command)
    def with_resources(
        topic: Sequence[str], group: Sequence[str], transactional_id: Sequence[str], cluster: bool, **others: object
    ) -> None:
        by_type = zip(NAMED_TYPES, (topic, group, transactional_id), strict=True)
        resources = [Resource(kind, name) for kind, names in by_type for name in names]
        command(resources=[*resources, CLUSTER] if cluster else resources, **others)

    return with_resources


@click.group()
def acls() -> None:
    """List, add or remove ACLs.

    \b
      kbroker acls allow shop Write --topic 'orders-*'
      kbroker acls allow billing Read --topic orders --group billing
    """


@acls.command("list")
@click.argument("user", type=protocol_string, required=False)
@_resource_options
@bootstrap_option
@json_option
def list_acls(user: str | None, resources: Sequence[Resource], address: str, as_json: bool) -> None:
    """List all ACLs, or those that apply to a user or a resource."""
    with connected(address) as connection:
        found = [
            acl
            for acl in client.find(connection)
            if (user is None or acl.principal in (principal_of(user), principal_of(WILDCARD)))
            and (not resources or any(_applies_to(acl, resource) for resource in resources))
        ]
    _print(found, as_json)
    if not found and not as_json:
        remark("No ACL applies." if user or resources else "There are no ACLs. Add one with `kbroker acls allow`.")


def _adding_command(permission: Permission) -> click.Command:
    verb = str(permission)

    @click.command(verb.lower(), help=f"{verb} a user operations, such as Read, Write or All, on each given resource.")
    @click.argument("user", type=protocol_string)
    @click.argument("operations", nargs=-1, required=True, metavar="OPERATION...")
    @_resource_options
    @click.option("--host", type=protocol_string, default=WILDCARD, metavar="IP", help="Only from this address.")
    @bootstrap_option
    @json_option
    def add(
        user: str, operations: Sequence[str], resources: Sequence[Resource], host: str, address: str, as_json: bool
    ) -> None:
        if not user:
            raise BadInput("the user's name is empty; '*' is every user")
        if not resources:
            raise BadInput("name a resource with --topic, --group, --transactional-id or --cluster")
        try:
            wanted = list(dict.fromkeys(acls_for(user, permission, operations, resources, host)))
            for acl in wanted:
                acl.check()  # the broker would take the others
        except KafkaError as error:
            raise BadInput(str(error.message)) from None
        except ValueError as error:
            raise BadInput(str(error)) from None
        with connected(address) as connection:
            client.add(connection, wanted)
        _print(wanted, as_json)

    return add


for _permission in Permission:
    acls.add_command(_adding_command(_permission))


@acls.command()
@click.argument("user", type=protocol_string, required=False)
@click.argument("operations", type=argument_type(find_operation), nargs=-1, metavar="[OPERATION]...")
@_resource_options
@click.option("--host", type=protocol_string, metavar="IP", help="Only the ACLs for this address.")
@click.option("--allow", is_flag=True, help="Only the ACLs that allow.")
@click.option("--deny", is_flag=True, help="Only the ACLs that deny.")
@click.option("--if-exists", is_flag=True, help="Do not fail if no ACL matches.")
@yes_option
@bootstrap_option
@json_option
def remove(
    user: str | None,
    operations: Sequence[Operation],
    resources: Sequence[Resource],
    host: str | None,
    allow: bool,
    deny: bool,
    if_exists: bool,
    yes: bool,
    address: str,
    as_json: bool,
) -> None:
    """Remove the ACLs that match all that is given.

    Names match as they were added: --topic orders does not remove an ACL for '*' or 'ord*'.
    """
    if user is None and not resources:
        raise BadInput("name a user or a resource; `kbroker acls list` shows the ACLs")
    patterns = [(kind, *pattern_of(name)) for kind, name in resources]
    with connected(address) as connection:
        doomed = [
            acl
            for acl in client.find(connection, AclFilter(principal=user and principal_of(user), host=host))
            if (not patterns or acl.pattern in patterns)
            and (not operations or acl.operation in operations)
            and (allow == deny or allow == (acl.permission is Permission.ALLOW))
        ]
        if doomed:
            confirm(f"Remove {counted(len(doomed), 'ACL')}?", yes=yes)
            doomed = client.remove(connection, [AclFilter(*astuple(acl)) for acl in doomed])
        elif not if_exists:
            raise Failure("no ACL matches; `kbroker acls list` shows those that exist")
    _print(doomed, as_json)
    remark(f"Removed {counted(len(doomed), 'ACL')}.")


def _applies_to(acl: Acl, resource: Resource) -> bool:
    """A name that ends in `*` is covered by the prefix that it stands for, and by any shorter one."""
    return acl.resource_type is resource.type and acl.pattern.covers(resource.name)


def _print(found: Sequence[Acl], as_json: bool) -> None:
    if as_json:
        print_json([dict(zip(acl.__struct_fields__, map(str, astuple(acl)), strict=True)) for acl in found])
    elif found:
        rows = [
            list(map(str, (acl.principal, acl.permission, acl.operation, acl.resource_type, _name(acl), acl.host)))
            for acl in found
        ]
        print_table(["PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "HOST"], rows)


def _name(acl: Acl) -> str:
    return acl.resource_name + (WILDCARD if acl.pattern_type is PatternType.PREFIXED else "")
