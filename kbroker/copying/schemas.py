"""The schemas that records use, and those that they refer to, under the same ids, subjects and versions."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from kbroker.client.errors import ClientError
from kbroker.client.schemas.registry import Exported, NotInRegistry, RegistryClient
from kbroker.copying.plan import Remark
from kbroker.schemas.coding import SchemaId, schema_id_of
from kbroker.schemas.model import Mode
from kbroker.schemas.names import context_of, qualify, split_subject
from kbroker_protocol.records import Record

# Other binary data can pass for a new id in every record, and each id costs a request.
_MAX_UNKNOWN_IDS = 200
_WAY_OUT = "copy to an empty registry, or pass --no-schemas"


def schema_ids_of(record: Record) -> tuple[SchemaId | None, SchemaId | None]:
    """Those that its key and its value seem to carry."""
    return schema_id_of(record.key, record.headers, is_key=True), schema_id_of(record.value, record.headers)


class UsedSchemas:
    """Gathers them from the source's registry."""

    def __init__(self, registry: RegistryClient, remark: Remark) -> None:
        self._registry = registry
        self._remark = remark
        self.versions: dict[tuple[str, int], Exported] = {}
        """Each comes after those that it refers to."""
        self.guids: set[str] = set()

    def gather(self, topic: str, records: Iterable[Record]) -> None:
        seen: set[tuple[str, SchemaId]] = set()
        unknown: defaultdict[str, list[SchemaId]] = defaultdict(list)
        for record in records:
            for part, schema_id in zip(("key", "value"), schema_ids_of(record), strict=True):
                if schema_id and (part, schema_id) not in seen and len(unknown[part]) < _MAX_UNKNOWN_IDS:
                    seen.add((part, schema_id))
                    if not self._add_id(schema_id, f"{topic}-{part}"):
                        unknown[part].append(schema_id)
        for part, ids in unknown.items():
            if len(ids) == _MAX_UNKNOWN_IDS:
                self._remark(f"Stopped looking for schemas in the {part}s of '{topic}', after {len(ids)} unknown ids.")
            elif ids:
                self._remark(
                    f"Some {part}s of '{topic}' seem to carry a schema id that the source's registry lacks, "
                    f"such as {ids[0]}. They are copied as they are."
                )

    def _add_id(self, schema_id: SchemaId, subject: str) -> bool:
        try:
            places = self._registry.places_of(schema_id, subject)
        except NotInRegistry:
            return False
        if isinstance(schema_id, str):
            self.guids.add(schema_id)
        # Many topics may share one schema. Only if this topic has no subject for it are the others of interest.
        for place in [place for place in places if split_subject(place[0])[1] == subject] or places:
            self._add(*place)
        return bool(places)

    def _add(self, subject: str, version: int, referrers: tuple[tuple[str, int], ...] = ()) -> None:
        if (subject, version) not in self.versions and (subject, version) not in referrers:
            found = self._registry.export(subject, version)
            for each in found.references or ():
                self._add(qualify(each.subject, context_of(subject)), each.version, (*referrers, (subject, version)))
            self.versions[subject, found.version] = found


class SchemaImport:
    def __init__(self, registry: RegistryClient, used: UsedSchemas) -> None:
        """Raises ClientError if the target's registry has given one of the ids or versions to another schema."""
        self._registry = registry
        self._used = used
        self._missing = [version for version in used.versions.values() if not self._is_there(version)]
        for subject in {version.subject for version in self._missing}:
            if registry.mode(subject, inherited=True) in (Mode.READONLY, Mode.READONLY_OVERRIDE):
                raise ClientError(f"subject '{subject}' is read-only in the target's registry; {_WAY_OUT}")

    def run(self, remark: Remark) -> int:
        """Returns how many versions were added."""
        modes = {subject: self._registry.mode(subject) for subject, _ in self._used.versions}
        importing = {version.subject for version in self._missing}
        try:
            for subject in importing:
                self._registry.set_mode(subject, Mode.IMPORT)
            for version in self._missing:
                self._import(version)
        finally:
            for subject, mode in modes.items():
                # A subject that was in IMPORT mode already was left so by a run that was killed.
                if subject in importing or mode is Mode.IMPORT:
                    self._registry.set_mode(subject, None if mode is Mode.IMPORT else mode)
        for version in reversed(self._used.versions.values()):
            if version.deleted and not self._registry.export(version.subject, version.version).deleted:
                self._registry.delete(version.subject, version.version, permanent=False)
        for guid in sorted(self._used.guids):
            try:
                self._registry.by_id(guid)
            except NotInRegistry:
                remark(f"The target's registry gave schema {guid} another GUID, so its records cannot be decoded.")
        return len(self._missing)

    def _import(self, version: Exported) -> None:
        try:
            self._registry.import_version(version)
        except ClientError as error:
            raise ClientError(f"cannot copy {_named(version)}: {error}") from None

    def _is_there(self, version: Exported) -> bool:
        with suppress(NotInRegistry):
            holders = self._registry.places_of(version.id, qualify("", context_of(version.subject)))
            if holders and not self._is_same(version, self._registry.export(*holders[0])):
                raise ClientError(
                    f"schema id {version.id} is {_named(version)} in the source, "
                    f"but another schema in the target, of subject '{holders[0][0]}'; {_WAY_OUT}"
                )
        try:
            occupant = self._registry.export(version.subject, version.version)
        except NotInRegistry:
            return False
        if occupant.id != version.id:
            ids = f"{version.id} in the source, but {occupant.id} in the target"
            raise ClientError(f"{_named(version)} has schema id {ids}; {_WAY_OUT}")
        return True

    def _is_same(self, version: Exported, holder: Exported) -> bool:
        """Registries print one schema in different ways, so the target is asked if the texts differ."""
        return version.as_schema() == holder.as_schema() or self._registry.id_in(holder.subject, version) == holder.id


def _named(version: Exported) -> str:
    return f"version {version.version} of subject '{version.subject}'"
