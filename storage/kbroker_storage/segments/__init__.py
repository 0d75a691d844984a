"""A segment's files: its batches and its indexes."""

from kbroker_protocol.compiled import prefer_binaries

prefer_binaries(__name__, __path__)
