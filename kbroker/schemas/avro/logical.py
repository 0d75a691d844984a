"""Avro's logical types as readable text: decimals, UUIDs, dates, times and timestamps."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any
from uuid import UUID

from kbroker.schemas.avro.printing import PROPERTIES

_EPOCH = datetime(1970, 1, 1)
_MAX_DIGITS = 1000
# The type that carries each, and its unit. Nanoseconds stay numbers, since Python's times do not hold them.
_TIMES = {
    "date": ("int", timedelta(days=1)),
    "time-millis": ("int", timedelta(milliseconds=1)),
    "time-micros": ("long", timedelta(microseconds=1)),
    "timestamp-millis": ("long", timedelta(milliseconds=1)),
    "timestamp-micros": ("long", timedelta(microseconds=1)),
    "local-timestamp-millis": ("long", timedelta(milliseconds=1)),
    "local-timestamp-micros": ("long", timedelta(microseconds=1)),
}


def logical_type(schema: Any) -> str | None:
    """None also for one that is unknown or malformed, which Avro says to ignore."""
    properties = schema.props.get(PROPERTIES)
    if not properties or not isinstance(name := properties.get("logicalType"), str):
        return None
    if name == "decimal" and schema.type in ("bytes", "fixed"):
        precision, scale = properties.get("precision"), properties.get("scale", 0)
        return name if type(precision) is type(scale) is int and 0 <= scale <= precision <= _MAX_DIGITS else None
    if name == "uuid":
        return name if schema.type == "fixed" and schema.size == 16 else None
    return name if name in _TIMES and _TIMES[name][0] == schema.type else None


def to_text(name: str, schema: Any, raw: Any) -> Any:
    """A time beyond the calendar stays a number."""
    if name == "uuid":
        return str(UUID(bytes=raw))
    if name == "decimal":
        if len(raw) > _MAX_DIGITS:
            raise ValueError(f"a decimal has {len(raw)} bytes")
        return format(Decimal(f"{int.from_bytes(raw, signed=True)}e-{schema.props[PROPERTIES].get('scale', 0)}"), "f")
    try:
        moment = _EPOCH + raw * _TIMES[name][1]
    except OverflowError:
        return raw
    digits = "milliseconds" if name.endswith("millis") else "microseconds"
    if name == "date":
        return moment.date().isoformat()
    if name.startswith("time-"):
        return moment.time().isoformat(digits) if moment.date() == _EPOCH.date() else raw
    return moment.isoformat(timespec=digits) + ("" if name.startswith("local") else "Z")


def from_text(name: str, schema: Any, value: Any) -> Any:
    """The underlying number or bytes. A time may be given as its number. Raises ValueError."""
    if name == "decimal":
        return _decimal_bytes(schema, value)
    if not isinstance(value, str):
        return value
    if name == "uuid":
        return UUID(value).bytes
    if name == "date":
        moment = datetime.combine(date.fromisoformat(value), time())
    elif name.startswith("time-"):
        moment = datetime.combine(_EPOCH, time.fromisoformat(value), tzinfo=None)
    else:
        moment = datetime.fromisoformat(value)
        if moment.tzinfo and not name.startswith("local"):
            moment = moment.astimezone(UTC)
    return (moment.replace(tzinfo=None) - _EPOCH) // _TIMES[name][1]


def _decimal_bytes(schema: Any, value: Any) -> bytes:
    precision, scale = schema.props[PROPERTIES]["precision"], schema.props[PROPERTIES].get("scale", 0)
    unfit = ValueError(f"it must be a decimal of at most {precision} digits, {scale} of them after the point")
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        raise unfit from None
    if not number.is_finite() or abs(number.adjusted()) > _MAX_DIGITS:
        raise unfit
    numerator, denominator = number.as_integer_ratio()
    unscaled, remainder = divmod(numerator * 10**scale, denominator)
    if remainder or abs(unscaled) >= 10**precision:
        raise unfit
    size = schema.size if schema.type == "fixed" else max(unscaled, ~unscaled).bit_length() // 8 + 1
    return int(unscaled).to_bytes(size, signed=True)
