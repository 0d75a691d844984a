"""The avro library gives the verdict. It locates a fault only by position, so this finds the field by its name."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from avro.compatibility import (
    ReaderWriterCompatibilityChecker,
    SchemaCompatibilityResult,
    SchemaCompatibilityType,
    schema_name_equals,
)

from kbroker.schemas.avro.printing import NAME_PREFIX
from kbroker.schemas.errors import InvalidSchema
from kbroker.schemas.limits import MAX_COMPARISON_STEPS, MAX_REASONS


def type_name(schema: Any) -> str:
    """The name of a named type, else its kind. It also labels a union's branch in Avro's JSON encoding."""
    return str(getattr(schema, "fullname", schema.type)).removeprefix(NAME_PREFIX)


def cannot_read(reader: Any, writer: Any) -> list[str]:
    checker = _Checker()
    if checker.reads(reader, writer):
        return []
    return list(islice(checker.explain(reader, writer, ""), MAX_REASONS)) or ["their types do not match"]


class _Checker(ReaderWriterCompatibilityChecker):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._explained: set[tuple[int, int]] = set()

    def calculate_compatibility(self, reader: Any, writer: Any, location: list[str]) -> SchemaCompatibilityResult:
        if len(self.memoize_map) > MAX_COMPARISON_STEPS:
            raise InvalidSchema(f"the comparison takes more than {MAX_COMPARISON_STEPS} steps.")
        # Only the verdict is kept: the library's list of faults doubles with each type that is used twice.
        return SchemaCompatibilityResult(super().calculate_compatibility(reader, writer, location).compatibility)

    def check_reader_writer_record_fields(
        self, reader: Any, writer: Any, location: list[str]
    ) -> SchemaCompatibilityResult:
        """The library's own method indexes the writer's fields anew for each field, which takes seconds when wide."""
        for field, written in _paired_fields(reader, writer):
            if not (self.reads(field.type, written.type) if written else field.has_default):
                return SchemaCompatibilityResult(SchemaCompatibilityType.incompatible)
        return SchemaCompatibilityResult(SchemaCompatibilityType.compatible)

    def reads(self, reader: Any, writer: Any) -> bool:
        return self.get_compatibility(reader, writer).compatibility is SchemaCompatibilityType.compatible

    def explain(self, reader: Any, writer: Any, path: str) -> Iterator[str]:
        if self.reads(reader, writer) or (id(reader), id(writer)) in self._explained:
            return
        self._explained.add((id(reader), id(writer)))
        where = f"field '{path}'" if path else "the top-level type"
        if writer.type == "union":
            for branch in writer.schemas:
                yield from self.explain(reader, branch, path)
        elif reader.type == "union":
            alike = [branch for branch in reader.schemas if branch.type == writer.type and _same_name(branch, writer)]
            if alike:
                yield from self.explain(alike[0], writer, path)
            else:
                yield f"{where} can be {type_name(writer)} in the writer, which the reader's union lacks"
        elif reader.type != writer.type:
            yield f"{where} is {type_name(reader)} in the reader, which cannot read the writer's {type_name(writer)}"
        elif not _same_name(reader, writer):
            yield f"{where} is named {type_name(reader)} in the reader, with no alias for {type_name(writer)}"
        elif reader.type == "array":
            yield from self.explain(reader.items, writer.items, f"{path}[]")
        elif reader.type == "map":
            yield from self.explain(reader.values, writer.values, f"{path}{{}}")
        elif reader.type == "fixed":
            yield f"{where} has {reader.size} bytes in the reader and {writer.size} in the writer"
        elif reader.type == "enum":
            missing = ", ".join(sorted(set(writer.symbols) - set(reader.symbols)))
            yield f"{where} can be {missing} in the writer, which the reader's enum lacks, and the enum has no default"
        else:
            for field, written in _paired_fields(reader, writer):
                inner = f"{path}.{field.name}" if path else field.name
                if written:
                    yield from self.explain(field.type, written.type, inner)
                elif not field.has_default:
                    yield f"field '{inner}' has no default in the reader, and the writer lacks it"


def _paired_fields(reader: Any, writer: Any) -> Iterator[tuple[Any, Any]]:
    """Each of the reader's fields, with the writer's field of that name or alias, or None."""
    written = writer.fields_dict
    for field in reader.fields:
        names = (field.name, *field.props.get("aliases", ()))
        yield field, next((written[name] for name in names if name in written), None)


def _same_name(reader: Any, writer: Any) -> bool:
    return reader.type not in ("record", "enum", "fixed") or schema_name_equals(reader, writer)
