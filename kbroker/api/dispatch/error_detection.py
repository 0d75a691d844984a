"""Whether a response holds an error anywhere. It is asked of every reply, so each version gets a compiled function."""

from collections.abc import Callable

from kbroker_protocol.codec.layout import Field, Kind, Shape, layout_of
from kbroker_protocol.codec.source import FunctionSource
from kbroker_protocol.schema import Message


def error_detector(response_type: type[Message], version: int) -> Callable[[Message], bool]:
    source = FunctionSource("response")
    _look_in(source, "response", layout_of(response_type, version))
    source.line("return False")
    detector: Callable[[Message], bool] = source.compile(f"errors of {response_type.__name__} v{version}")
    return detector


def _look_in(source: FunctionSource, name: str, shape: Shape) -> None:
    for field in filter(_can_hold_error, shape.fields):
        if field.shape.kind is Kind.ARRAY:
            element = source.variable("element")
            with source.block(f"for {element} in {name}.{field.name} or ()"):
                _look_in(source, element, field.shape.parts[0])
        else:
            source.line(f"if {name}.{field.name}: return True")


def _can_hold_error(field: Field) -> bool:
    if field.shape.kind is Kind.ARRAY:
        return field.present and any(map(_can_hold_error, field.shape.parts[0].fields))
    return field.present and field.name.endswith("error_code")
