"""One partition's log: appending, reading, rolling and syncing."""

from kbroker_protocol.compiled import prefer_binaries

prefer_binaries(__name__, __path__)
