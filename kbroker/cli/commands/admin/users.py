"""`kbroker users`: the users whose SCRAM credentials the broker stores."""

import sys
from collections.abc import Mapping, Sequence

import click

from kbroker.cli.commands.remote import (
    bootstrap_option,
    confirm,
    connected,
    json_option,
    protocol_string,
    whole_number,
    yes_option,
)
from kbroker.cli.lines import BadLine, read_lines
from kbroker.cli.rendering.output import print_json, print_table, remark, report, say
from kbroker.cli.rendering.terminal import BadInput, printable
from kbroker.client.admin import users as client
from kbroker.client.errors import NotFound, after
from kbroker.security.scram_credential import MAX_ITERATIONS, MIN_ITERATIONS

_mechanisms_option = click.option(
    "-m",
    "--mechanism",
    "mechanisms",
    type=click.Choice(list(client.MECHANISMS), case_sensitive=False),
    multiple=True,
    default=list(client.MECHANISMS),
    help="Only this mechanism. By default, both.",
)


@click.group()
def users() -> None:
    """List, add or delete SCRAM users, or change their passwords."""


@users.command("list")
@click.option("-q", "--quiet", is_flag=True, help="Print only the names.")
@bootstrap_option
@json_option
def list_users(quiet: bool, address: str, as_json: bool) -> None:
    """List the stored users. Those in the broker's settings are not among them."""
    with connected(address) as connection:
        found = client.find(connection)
    if as_json:
        print_json([_facts(*user) for user in found.items()])
    elif quiet:
        for name in found:
            say(name)
    elif found:
        rows = [(name, *credential) for name, credentials in found.items() for credential in credentials.items()]
        print_table(["USER", "MECHANISM", "ITERATIONS"], rows)
    else:
        remark("There are no stored users. Add one with `kbroker users set NAME`.")


@users.command("set")
@click.argument("name", type=protocol_string)
@click.option(
    "--password", type=protocol_string, metavar="TEXT", help="By default it is asked for, or read from standard input."
)
@_mechanisms_option
@click.option(
    "--iterations",
    type=whole_number(MIN_ITERATIONS),
    default=str(MIN_ITERATIONS),
    metavar="N",
    help=f"How often the password is hashed: {MIN_ITERATIONS}, the default, to {MAX_ITERATIONS}.",
)
@bootstrap_option
@json_option
def set_user(
    name: str, password: str | None, mechanisms: Sequence[str], iterations: int, address: str, as_json: bool
) -> None:
    """Add a user, or change a user's password."""
    if iterations > MAX_ITERATIONS:
        raise BadInput(f"--iterations can be at most {MAX_ITERATIONS}")
    if not name:
        raise BadInput("the user's name is empty")
    done: list[str] = []
    with connected(address) as connection, after(done):
        if not (password := _read_password(name) if password is None else password):
            raise BadInput("the password is empty; give it with --password, or on standard input")
        for mechanism in dict.fromkeys(mechanisms):
            client.set_password(connection, name, mechanism, password, iterations)
            done.append(f"set the {mechanism} password")
        credentials = client.find(connection, [name]).get(name, {})
    sentence = f"Set the password of user '{name}' for {' and '.join(dict.fromkeys(mechanisms))}."
    report(sentence, _facts(name, credentials), as_json=as_json)


@users.command()
@click.argument("names", type=protocol_string, nargs=-1, required=True, metavar="NAME...")
@_mechanisms_option
@click.option("--if-exists", is_flag=True, help="Skip a user that does not exist, and do not fail.")
@yes_option
@bootstrap_option
@json_option
def delete(
    names: Sequence[str], mechanisms: Sequence[str], if_exists: bool, yes: bool, address: str, as_json: bool
) -> None:
    """Delete users' passwords. Their ACLs stay, and so do their open connections."""
    done: list[str] = []
    with connected(address) as connection, after(done):
        stored = {
            name: chosen
            for name, credentials in client.find(connection).items()
            if (chosen := {mechanism: count for mechanism, count in credentials.items() if mechanism in mechanisms})
        }
        if not if_exists and (missing := [name for name in names if name not in stored]):
            raise NotFound("user", missing[0], stored)
        if doomed := {name: stored[name] for name in names if name in stored}:
            confirm(f"Delete {', '.join(map(repr, doomed))}?", yes=yes)
        for name, credentials in doomed.items():
            for mechanism in credentials:
                client.delete_password(connection, name, mechanism)
                done.append(f"deleted the {mechanism} password of '{name}'")
            if not as_json:
                say(f"Deleted the password of user '{name}' for {' and '.join(credentials)}.")
    if as_json:
        print_json([_facts(*user) for user in doomed.items()])


def _read_password(name: str) -> str:
    if sys.stdin.isatty():
        question = f"New password of {printable(name)}"
        return str(click.prompt(question, hide_input=True, confirmation_prompt=True, err=True))
    try:
        return next((line.decode() for lines in read_lines(sys.stdin.buffer) for _, line in lines), "")  # type: ignore[arg-type]
    except BadLine:
        raise BadInput("the password on standard input must be a line of UTF-8 text") from None


def _facts(name: str, credentials: Mapping[str, int]) -> dict[str, object]:
    return {"name": name, "iterations": credentials}
