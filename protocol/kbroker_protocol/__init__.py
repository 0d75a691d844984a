"""The Kafka wire protocol and record format: bytes to typed values and back, with no I/O. Not a public API."""

from kbroker_protocol.compiled import prefer_binaries

prefer_binaries(__name__, __path__)
