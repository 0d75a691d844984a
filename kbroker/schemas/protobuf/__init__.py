"""Protobuf schemas and data. These modules need the `protobuf` extra."""
