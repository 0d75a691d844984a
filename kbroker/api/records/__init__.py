"""Writing, reading, finding and deleting a partition's records."""

from kbroker_protocol.compiled import prefer_binaries

prefer_binaries(__name__, __path__)
