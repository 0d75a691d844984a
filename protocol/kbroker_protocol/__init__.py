"""The Kafka wire protocol and record format: bytes to typed values and back, with no I/O. Not a public API."""
