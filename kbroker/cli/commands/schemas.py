"""`kbroker schemas`: the subjects of the broker's Schema Registry, or of any other."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, BinaryIO

import click
import msgspec

from kbroker.cli.commands.remote import (
    CommandT,
    bootstrap_option,
    confirm,
    connected,
    json_option,
    open_registry,
    protocol_string,
    registry_option,
    whole_number,
    yes_option,
)
from kbroker.cli.rendering.output import counted, encode_json, print_json, print_table, remark, report, say
from kbroker.cli.rendering.terminal import BadInput, Failure, argument_type
from kbroker.client.errors import ClientError

if TYPE_CHECKING:
    from kbroker.client.schemas.registry import RegistryClient, Stored

_Reference = tuple[str, str, int]


@argument_type
def _subject(text: str) -> str:
    if not text:
        raise ValueError("it cannot be empty")
    return protocol_string(text)


@argument_type
def _reference(text: str) -> _Reference:
    name, _, target = protocol_string(text).partition("=")
    subject, _, version = target.rpartition(":")
    if not (name and subject and version.isdecimal()):
        raise ValueError(f"expected NAME=SUBJECT:VERSION, and got {text!r}")
    return name, subject, whole_number(1)(version)


def _shared_options(command: CommandT) -> CommandT:
    return json_option(registry_option(bootstrap_option(command)))


def _schema_parameters(command: CommandT) -> CommandT:
    command = click.option(
        "-r",
        "--reference",
        "references",
        type=_reference,
        multiple=True,
        metavar="NAME=SUBJECT:VERSION",
        help="A type or an import that is registered elsewhere. May be repeated.",
    )(command)
    command = click.option(
        "--type",
        "kind",
        type=click.Choice(["avro", "protobuf", "json"], case_sensitive=False),
        help="By default, told from the file's name or its text.",
    )(command)
    return click.argument("subject", type=_subject)(click.argument("file", type=click.File("rb"))(command))


@contextmanager
def _registry(address: str, url: str | None) -> Iterator["RegistryClient"]:
    """With a URL, no broker is needed."""
    if url is None:
        with connected(address) as connection:
            yield open_registry(None, connection)
        return
    try:
        yield open_registry(url, None)
    except ClientError as error:
        raise Failure(str(error)) from None


def _summary(stored: "Stored") -> dict[str, str | int]:
    return {"subject": stored.subject, "version": stored.version, "id": stored.id, "type": stored.as_schema().type}


@click.group()
def schemas() -> None:
    """List, show, register, check or delete schemas.

    These commands use the registry that `kbroker --registry` serves, or the one that --registry-url names.
    """


@schemas.command("list")
@click.option("-q", "--quiet", is_flag=True, help="Print only the names.")
@_shared_options
def list_subjects(quiet: bool, as_json: bool, registry_url: str | None, address: str) -> None:
    """List the subjects, each with its latest version."""
    with _registry(address, registry_url) as registry:
        if quiet and not as_json:
            for name in registry.subjects():
                say(name)
            return
        found = list(map(_summary, registry.latest_versions()))
    if as_json:
        print_json(found)
    elif found:
        print_table(["SUBJECT", "VERSION", "ID", "TYPE"], [list(each.values()) for each in found])
    else:
        remark("There are no subjects; `kbroker schemas register` adds one.")


@schemas.command()
@click.argument("subject", type=_subject, required=False)
@click.option("--version", type=whole_number(1), metavar="N", help="By default, the latest.")
@click.option("--id", "schema_id", type=whole_number(0), metavar="N", help="The schema with this id, in any subject.")
@_shared_options
def show(
    subject: str | None,
    version: int | None,
    schema_id: int | None,
    as_json: bool,
    registry_url: str | None,
    address: str,
) -> None:
    """Print a schema."""
    if (subject is None) == (schema_id is None) or (version and subject is None):
        raise BadInput("pass either a SUBJECT, with or without --version, or --id")
    about: dict[str, object]
    with _registry(address, registry_url) as registry:
        if subject is None:
            schema = registry.by_id(schema_id or 0).as_schema()
            about, heading = {"id": schema_id, "type": schema.type}, f"Id {schema_id}, {schema.type}."
        else:
            stored, versions = registry.version(subject, version), registry.versions(subject)
            schema, about = stored.as_schema(), {**_summary(stored), "versions": versions}
            heading = f"Version {stored.version} (of {', '.join(map(str, versions))}), id {stored.id}, {schema.type}."
    if as_json:
        print_json(about | {"references": schema.references, "schema": schema.text})
        return
    remark(heading)
    for each in schema.references:
        remark(f"Refers to {each.name}={each.subject}:{each.version}")
    with suppress(msgspec.DecodeError, RecursionError):  # Protobuf is not JSON
        click.echo(msgspec.json.format(encode_json(msgspec.json.decode(schema.text, type=msgspec.Raw))))
        return
    for line in schema.text.rstrip().split("\n"):
        say(line.rstrip("\r").expandtabs(4))


@schemas.command()
@_schema_parameters
@_shared_options
def register(
    subject: str,
    file: BinaryIO,
    kind: str | None,
    references: Sequence[_Reference],
    as_json: bool,
    registry_url: str | None,
    address: str,
) -> None:
    """Add a file's schema to a subject, unless it is there already."""
    from kbroker.cli.rendering.schema_files import read_schema

    schema = read_schema(file, kind, references)
    with _registry(address, registry_url) as registry:
        stored = registry.register(subject, schema)
    sentence = f"The {schema.type} schema is version {stored.version} of subject '{subject}', with id {stored.id}"
    report(sentence, _summary(stored), as_json=as_json)


@schemas.command()
@_schema_parameters
@_shared_options
def check(
    subject: str,
    file: BinaryIO,
    kind: str | None,
    references: Sequence[_Reference],
    as_json: bool,
    registry_url: str | None,
    address: str,
) -> None:
    """Say whether a file's schema is compatible with a subject. If not, the status is 1."""
    from kbroker.cli.rendering.schema_files import read_schema

    schema = read_schema(file, kind, references)
    with _registry(address, registry_url) as registry:
        verdict = registry.check(subject, schema)
    outcome = "compatible" if verdict.is_compatible else "not compatible"
    report(f"The {schema.type} schema is {outcome} with subject '{subject}'", verdict, as_json=as_json)
    if not verdict.is_compatible:
        for reason in [] if as_json else verdict.messages:
            say(f"  {reason}")
        click.get_current_context().exit(1)


@schemas.command()
@click.argument("subject", type=_subject)
@click.option("--version", type=whole_number(1), metavar="N", help="Only this version.")
@click.option("--permanent", is_flag=True, help="Remove what is already deleted, so that its records no longer decode.")
@yes_option
@_shared_options
def delete(
    subject: str, version: int | None, permanent: bool, yes: bool, as_json: bool, registry_url: str | None, address: str
) -> None:
    """Delete a subject, or one version. Its records still decode."""
    what = f"version {version} of subject '{subject}'" if version else f"subject '{subject}'"
    how = " permanently" if permanent else ""
    with _registry(address, registry_url) as registry:
        confirm(f"Delete {what}{how}?", yes=yes)
        versions = registry.delete(subject, version, permanent=permanent)
    sentence = f"Deleted {what}{how}" + ("" if version else f", with {counted(len(versions), 'version')}")
    report(sentence, {"subject": subject, "versions": versions, "permanent": permanent}, as_json=as_json)
