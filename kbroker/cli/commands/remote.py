"""What the commands that talk to a broker share: its address, the connection, and asking before destroying."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kbroker.cli.rendering.output import remark
from kbroker.cli.rendering.terminal import BadInput, Failure, argument_type, printable
from kbroker.client.admin.topics import Partition, Topic
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.connecting.connection import DEFAULT_TIMEOUT_S, Address
from kbroker.client.errors import ClientError, NoSuchPartition

if TYPE_CHECKING:
    from kbroker.client.connecting.security import ClientSecurity
    from kbroker.client.schemas.registry import RegistryClient

CommandT = TypeVar("CommandT", bound=Callable[..., Any])

COMMAND_CONFIG_VARIABLE = "KBROKER_COMMAND_CONFIG"
_SECURITY = f"{__name__}.security"
_COMMAND_CONFIG = f"{__name__}.command_config"
_USER = f"{__name__}.user"
_MAX_STRING_BYTES = 2**15 - 1


@argument_type
def protocol_string(text: str) -> str:
    """An argument that goes into a request."""
    if len(text.encode()) > _MAX_STRING_BYTES:
        raise ValueError(f"it is longer than {_MAX_STRING_BYTES} bytes")
    return text


def whole_number(lowest: int, bits: int = 31) -> Callable[[str], int]:
    """click's own range would spell out its bounds in the help."""

    @argument_type
    def parse(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) < 2**bits:
            raise ValueError(f"expected a whole number from {lowest} to 2^{bits}-1, and got {text!r}")
        return int(text)

    return parse


@argument_type
def key_and_value(text: str) -> tuple[str, str]:
    key, equals, value = protocol_string(text).partition("=")
    if not equals or not key.strip():
        raise ValueError(f"expected KEY=VALUE, and got {text!r}")
    return key.strip(), value


def security_of(user: str | None, path: Path | None) -> "ClientSecurity | None":
    """For one cluster, from NAME[:PASSWORD] and a file of properties. None if neither is given. Raises BadInput."""
    if user is None and path is None:
        return None
    from kbroker.client.connecting.security import ClientSecurity, User
    from kbroker.config.entry import ConfigError
    from kbroker.config.properties import read_properties

    try:
        entries = read_properties(path) if path else []
        return ClientSecurity(entries, None if user is None else User(*_name_and_password(user)))
    except ConfigError as error:
        raise BadInput(str(error)) from None


def _name_and_password(user: str) -> tuple[str, str]:
    name, colon, password = user.partition(":")
    if name and not colon and sys.stdin.isatty():
        password = click.prompt(f"Password of {printable(name)}", hide_input=True, err=True)
    if not (name and password):
        raise BadInput("expected the user as NAME:PASSWORD; only at a terminal can the password be asked for")
    try:
        f"{name}{password}".encode()
    except UnicodeEncodeError:
        raise BadInput("the user's name and password must be UTF-8 text") from None
    return name, password


def _read_command_config(context: click.Context, _option: click.Parameter, path: Path | None) -> None:
    context.meta[_COMMAND_CONFIG] = path
    if not context.resilient_parsing:
        context.meta[_SECURITY] = security_of(context.meta.get(_USER), path)


def bootstrap_option(command: CommandT) -> CommandT:
    """Where the broker is, and how to get in."""
    return _address_option(_user_option(_command_config_option(command)))


_command_config_option = click.option(
    "--command-config",
    type=click.Path(path_type=Path),
    envvar=COMMAND_CONFIG_VARIABLE,
    show_envvar=True,
    expose_value=False,
    callback=_read_command_config,
    metavar="FILE",
    help="A client's properties, Java's or librdkafka's, for TLS and SASL.",
)
_user_option = click.option(
    "--user",
    "login",
    envvar="KBROKER_USER",
    show_envvar=True,
    expose_value=False,
    is_eager=True,  # so that it is known when --command-config is read
    callback=lambda context, _option, user: context.meta.update({_USER: user}),
    metavar="NAME:PASSWORD",
    help="Log in with SCRAM or PLAIN. With only a name, ask for the password.",
)
addresses = argument_type(lambda text: ",".join(map(str, Address.parse_list(text))))
_address_option = click.option(
    "-b",
    "--bootstrap-server",
    "address",
    type=addresses,
    default="localhost:9092",
    envvar="KBROKER_BOOTSTRAP_SERVER",
    show_default=True,
    show_envvar=True,
    metavar="HOST:PORT",
    help="The broker, or several with commas.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
partitions_option = click.option(
    "-p",
    "--partition",
    "partitions",
    type=whole_number(0),
    multiple=True,
    metavar="N",
    help="Only this partition. May be repeated.",
)
registry_option = click.option(
    "--registry-url",
    envvar="KBROKER_REGISTRY_URL",
    show_envvar=True,
    metavar="URL",
    help="A Schema Registry other than the broker's own. It may hold USER:PASSWORD@.",
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask first.")


def connect(address: str, timeout_s: float = DEFAULT_TIMEOUT_S) -> ClusterConnection:
    """With the running command's --user and --command-config. Raises ClientError."""
    context = click.get_current_context(silent=True)
    return ClusterConnection(address, timeout_s, context.meta.get(_SECURITY) if context else None)


def connect_without_asking(context: click.Context, timeout_s: float) -> ClusterConnection:
    """For a command line that is still being typed; for `copy`, to its source. Raises ClientError or BadInput."""
    typed = {name: value for name, value in context.params.items() if isinstance(value, str | Path)}
    address = typed.get("address") or typed.get("from_address")
    user = context.meta.get(_USER, typed.get("from_user"))
    if not address or (user and ":" not in user):
        raise BadInput("the address or the password is not known yet")
    security = security_of(user, context.meta.get(_COMMAND_CONFIG, typed.get("from_command_config")))
    return ClusterConnection(str(address), timeout_s, security)


@contextmanager
def connected(address: str) -> Iterator[ClusterConnection]:
    """Whatever goes wrong with the broker inside the block ends the command with one line."""
    try:
        with connect(address) as connection:
            yield connection
    except ClientError as error:
        raise Failure(str(error)) from None


def open_registry(url: str | None, connection: ClusterConnection | None) -> "RegistryClient":
    """With the running command's --user and --command-config."""
    return registry_of(url, connection, click.get_current_context().meta.get(_SECURITY), with_token=True)


def registry_of(
    url: str | None, connection: ClusterConnection | None, security: "ClientSecurity | None", *, with_token: bool
) -> "RegistryClient":
    """The one at the URL, or else the broker's own. Only that one gets the broker's credentials or console token."""
    from kbroker.client.schemas.registry import RegistryClient, own_registry_url, token_login

    tls = security.tls_context if security else None
    if url is None and connection:
        url = own_registry_url(connection)
        token = token_login() if with_token else None
        return RegistryClient(url, tls, token or (security.http_login(url) if security else None))
    try:
        return RegistryClient(url or "", tls)
    except ClientError as error:
        raise BadInput(str(error)) from None


def refuse_unused_registry_url(needed: str) -> None:
    """The variable may be set for other commands."""
    if click.get_current_context().get_parameter_source("registry_url") is click.core.ParameterSource.COMMANDLINE:
        raise BadInput(f"--registry-url does nothing without {needed}")


def partitions_of(topic: Topic, wanted: Sequence[int]) -> list[Partition]:
    """Those that --partition names, or all."""
    if wanted and max(wanted) >= len(topic.partitions):
        raise BadInput(str(NoSuchPartition(topic.name, max(wanted), len(topic.partitions))))
    return [partition for partition in topic.partitions if not wanted or partition.partition in wanted]


def remark_on_leaderless(found: Sequence[Topic]) -> None:
    """For a command that shows what it can of them."""
    for topic in found:
        if numbers := [str(partition.partition) for partition in topic.leaderless]:
            which = f"partition{'s' if len(numbers) > 1 else ''} {', '.join(numbers)}"
            remark(f"Topic '{topic.name}' has no leader for {which}, so the records there are not counted.")


def confirm(question: str, *, yes: bool) -> None:
    """Only a person is asked. A script has said what it wants."""
    if not yes and sys.stdin.isatty():
        click.confirm(printable(question), abort=True, err=True)
