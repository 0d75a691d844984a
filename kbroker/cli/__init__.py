"""The `kbroker` command. A subcommand's module is imported only when it is used, since start-up time counts."""

import errno
import gc
import importlib
import os
import sys
from typing import TYPE_CHECKING, Any

import click

from kbroker import __version__
from kbroker.cli.rendering.terminal import Failure, Interrupted, discard_output
from kbroker.system import prepare_terminal
from kbroker_protocol.compiled import describe_build

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# Each is the function of that name, in this module.
_COMMANDS = {
    "serve": "serve.command",
    "topics": "commands.topics",
    "produce": "commands.records.produce",
    "consume": "commands.records.consume",
    "copy": "commands.copy.command",
    "groups": "commands.groups",
    "config": "commands.admin.config",
    "acls": "commands.admin.acls",
    "users": "commands.admin.users",
    "schemas": "commands.schemas",
    "brokers": "commands.brokers",
    "ready": "commands.ready",
    "dump": "commands.dump",
}
_DEFAULT_COMMAND = "serve"
_ADDRESS_FLAGS = ("-b", "--bootstrap-server")
_HELP_FLAGS = ("-h", "--help")


class _Commands(click.Group):
    def main(self, *args: Any, **kwargs: Any) -> Any:
        _replace_closed_streams()
        prepare_terminal()
        # Or on Windows, click would take a key such as `*` or `~` for the names of files.
        return super().main(*args, **{**kwargs, "windows_expand_args": False})

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in _COMMANDS else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            from kbroker.client.errors import did_you_mean

            if suggestion := did_you_mean(args[0], _COMMANDS):
                ctx.fail(f"No such command {args[0]!r}; {suggestion}")
        resolved = super().resolve_command(ctx, args)
        if resolved[0] != _DEFAULT_COMMAND:  # which has more to load first
            gc.enable()
        return resolved

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if ctx.resilient_parsing:
            args = _rejoined(args)
            if not args or (len(args) == 2 and args[0] in _ADDRESS_FLAGS):
                return super().parse_args(ctx, [])  # the command is still to be typed
        if len(args) > 2 and args[0] in _ADDRESS_FLAGS:
            # Kafka's own tools take the address first.
            args = [*args[2:], *args[:2]]
        if not args or _is_for_default_command(args[0]):
            args = [_DEFAULT_COMMAND, *args]
        return super().parse_args(ctx, args)

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        if incomplete.startswith("-"):
            return _load(_DEFAULT_COMMAND).shell_complete(ctx, incomplete)
        return super().shell_complete(ctx, incomplete)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise Interrupted("") from None
        except BrokenPipeError:  # the reader has all that it wants
            discard_output(sys.stdout)
            ctx.exit()
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            discard_output(sys.stdout)
            raise Failure(os.strerror(error.errno)) from None

    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        options = [parameter for parameter in _load(_DEFAULT_COMMAND).params if isinstance(parameter, click.Option)]
        with formatter.section(f"Options of {_DEFAULT_COMMAND}"):
            formatter.write_dl([record for option in options if (record := option.get_help_record(ctx))])


def _replace_closed_streams() -> None:
    """Or the next file or socket would get a standard stream's number, and be taken for it."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 (lasts as long as the process)


def _rejoined(words: list[str]) -> list[str]:
    """For completion, bash makes three words of `HOST:PORT`, and of `--flag=value`."""
    joined: list[str] = []
    for before, word in zip(["", *words], words, strict=False):
        if joined and {before, word} & {":", "="}:
            joined[-1] += word
        else:
            joined.append(word)
    return joined


def _load(name: str) -> click.Command:
    command: click.Command = getattr(importlib.import_module(f"{__name__}.{_COMMANDS[name]}"), name)
    return command


def _is_for_default_command(first_argument: str) -> bool:
    """A flag or a file is; a bare word is a command, even if it is misspelt."""
    if first_argument in (*_COMMANDS, *_HELP_FLAGS, "--version"):
        return False
    return first_argument.startswith("-") or not first_argument.isalpha() or os.path.isfile(first_argument)


@click.group(cls=_Commands, context_settings={"help_option_names": list(_HELP_FLAGS), "max_content_width": 120})
@click.version_option(__version__, message=f"kbroker %(version)s ({describe_build()})")
def main() -> None:
    """A Kafka-compatible broker, or a local cluster of them, for development and tests.

    With no command it runs `serve`: a broker on localhost:9092, set up by these options or by a server.properties.
    """
