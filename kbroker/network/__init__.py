"""Sockets: listeners, and the frames and reply order of each connection."""

from kbroker_protocol.compiled import prefer_binaries

prefer_binaries(__name__, __path__)
