"""Messages made from their declarations alone."""

from kbroker_protocol.codec.layout import Kind, layout_of


def filled(message_type):
    """Every number is 1, every string "x", and every list has one element."""
    return _filled(layout_of(message_type, message_type.VERSIONS[-1]))


def _filled(shape):
    match shape.kind:
        case Kind.STRUCT:
            return shape.struct(*(_filled(field.shape) for field in shape.fields))
        case Kind.ARRAY:
            return [_filled(*shape.parts)]
        case Kind.FIXED:
            return {"16s": bytes(16), "?": True}.get(shape.format, 1)
    return "x" if shape.kind is Kind.STRING else b"x"


def random_message(message_type, version, random):
    """Small numbers, which other implementations also accept as durations, timestamps and error codes."""
    return _random(layout_of(message_type, version), random)


def _random(shape, random):
    if shape.nullable and random.random() < 0.25:
        return None
    match shape.kind:
        case Kind.STRUCT:
            return shape.struct(**{field.name: _random(field.shape, random) for field in shape.fields if field.present})
        case Kind.ARRAY:
            return [_random(*shape.parts, random) for _ in range(random.randrange(3))]
        case Kind.STRING:
            return "".join(random.choices("aé✓", k=random.choice([0, 3, 200])))
        case Kind.FIXED if shape.format == "16s":
            return random.randbytes(16)
        case Kind.FIXED:
            return {"?": random.random() < 0.5, "d": random.random()}.get(shape.format, random.randrange(100))
    return random.randbytes(random.choice([0, 3, 200]))
