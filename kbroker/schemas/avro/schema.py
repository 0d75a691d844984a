"""A parsed Avro schema."""

from typing import Any, Self

from avro.errors import AvroException
from avro.name import Names
from avro.schema import make_avsc_object

from kbroker.schemas.avro import compatibility, decoding, encoding
from kbroker.schemas.avro.definitions import Definitions
from kbroker.schemas.avro.printing import for_library, print_schema
from kbroker.schemas.errors import CodingError, InvalidSchema
from kbroker.schemas.json_text import read_json
from kbroker.schemas.parsed import ParsedSchema


class AvroSchema(ParsedSchema):
    def __init__(self, text: str, imports: tuple[tuple[str, str], ...]) -> None:
        definitions = Definitions()
        names = Names(validate_names=False)
        try:
            for _, imported in imports:
                definitions.add_document(read_json(imported))
            known = set(definitions.named)
            root = definitions.add_document(read_json(text))
            self._schema = make_avsc_object(for_library(root, definitions.named), names, False, False)
        except (ValueError, AvroException) as error:
            raise InvalidSchema(f"{str(error)[-300:]}.") from None
        self.name = root if isinstance(root, str) and root in definitions.named else None
        self.canonical = print_schema(root, definitions.named, known=known, normalize=False)
        self.normalized = print_schema(root, definitions.named, known=known, normalize=True)
        self._standalone = {False: self.canonical, True: self.normalized}
        if known:
            self._standalone = {each: print_schema(root, definitions.named, normalize=each) for each in (False, True)}
        self._bad_default = _find_bad_default(names)

    def standalone(self, *, normalize: bool) -> str:
        return self._standalone[normalize]

    def check_strictly(self) -> None:
        if self._bad_default:
            raise InvalidSchema(self._bad_default)

    def cannot_read(self, writer: Self) -> list[str]:
        return compatibility.cannot_read(self._schema, writer._schema)

    def decode(self, payload: bytes) -> tuple[Any, str | None]:
        return decoding.decode(self._schema, payload), self.name

    def encode(self, value: Any, message_name: str | None = None) -> tuple[bytes, bytes]:
        return b"", encoding.encode(self._schema, value)


def _find_bad_default(names: Names) -> str | None:
    writer = encoding.Writer()
    for schema in names.names.values():
        for field in getattr(schema, "fields", ()):
            try:
                if field.has_default:
                    writer.value(field.type, field.default, (field.name,), is_default=True)
            except (encoding.Unfit, CodingError) as error:
                return f"a default in '{compatibility.type_name(schema)}' does not fit its type: {error}."
    return None
