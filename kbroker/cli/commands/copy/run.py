"""Runs `kbroker copy`: connects to its two sides, neither of which gets the other's credentials, and reports."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from kbroker.cli.commands.remote import registry_of, security_of
from kbroker.cli.rendering.output import counted, remark, say
from kbroker.cli.rendering.progress import Progress
from kbroker.cli.rendering.terminal import BadInput, Failure, Interrupted
from kbroker.client.connecting.cluster import ClusterConnection
from kbroker.client.errors import ClientError
from kbroker.client.schemas.registry import NoRegistry, RegistryClient
from kbroker.copying.job import Job, Registries
from kbroker.copying.offsets import find_groups
from kbroker.copying.plan import Selection
from kbroker.copying.transfer import Advance, Transfer


def run_copy(
    names: Sequence[str], selection: Selection, groups: Sequence[str] | None, sides: dict[str, Any], *, schemas: bool
) -> None:
    """`groups` is None for all. `sides` has the options that begin with --from and --to."""
    from_side, to_side = _Side("from", sides), _Side("to", sides)
    try:
        with from_side.connect() as source, to_side.connect() as target:
            registries = None
            if schemas and (registry := from_side.registry_if_any(source)):
                registries = Registries(registry, lambda: to_side.registry(target))
            found = find_groups(source, names, groups)
            report = _Report(lacks_registry=schemas and not registries)
            Job(source, target, report).run(names, selection, found, registries)
    except ClientError as error:
        raise Failure(str(error)) from None
    except KeyboardInterrupt:
        raise Interrupted("Interrupted. Run the same command again to finish the copy.") from None


class _Side:
    def __init__(self, name: str, options: dict[str, Any]) -> None:
        self._name = name
        self._address: str = options[f"{name}_address"]
        self._registry_url: str | None = options[f"{name}_registry_url"]
        with self._in_its_own_words():
            self._security = security_of(options[f"{name}_user"], options[f"{name}_command_config"])

    def connect(self) -> ClusterConnection:
        with self._in_its_own_words():
            return ClusterConnection(self._address, security=self._security)

    def registry(self, connection: ClusterConnection) -> RegistryClient:
        with self._in_its_own_words():
            # The console's token is the local broker's secret.
            registry = registry_of(self._registry_url, connection, self._security, with_token=self._name == "to")
            registry.check_access()
            return registry

    def registry_if_any(self, connection: ClusterConnection) -> RegistryClient | None:
        try:
            return self.registry(connection)
        except NoRegistry:
            return None

    @contextmanager
    def _in_its_own_words(self) -> Iterator[None]:
        """Errors name the options of the other commands, which have only one side."""

        def reworded(message: str) -> str:
            message = re.sub("--(?=user|command-config|registry-url)", f"--{self._name}-", message)
            return f"--{self._name}: " + message.replace("with -b", f"with --{self._name}")

        try:
            yield
        except BadInput as error:
            raise BadInput(reworded(error.message)) from None
        except ClientError as error:
            error.args = (reworded(str(error)),)
            raise


class _Report:
    def __init__(self, *, lacks_registry: bool) -> None:
        self._lacks_registry = lacks_registry

    def remark(self, text: str) -> None:
        remark(text)

    @contextmanager
    def progress(self, description: str, offset_count: int) -> Iterator[Advance]:
        done = 0

        def advance(count: int) -> None:
            nonlocal done
            done += count
            bar.update(done, description)

        with Progress(offset_count) as bar:
            yield advance

    def copied_schemas(self, version_count: int) -> None:
        say(f"Copied {counted(version_count, 'schema')}." if version_count else "The target has the schemas already.")

    def copied_topic(self, transfer: Transfer) -> None:
        name = transfer.topic.name
        say(f"Copied {counted(transfer.record_count, 'record')} of '{name}'.")
        if count := transfer.keyless_count:
            remark(f"Left out {counted(count, 'record')} of '{name}' without a key, which a compacted topic refuses.")
        if self._lacks_registry and transfer.has_seen_schema_ids:
            remark(f"Records of '{name}' seem to use schemas. To get those, copy again with --from-registry-url.")

    def copied_group(self, name: str, topic: str) -> None:
        say(f"Copied the offsets of group '{name}' in '{topic}'.")
