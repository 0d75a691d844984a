"""A node's replicas, and the upkeep of their logs."""

from kbroker_protocol.compiled import prefer_binaries

prefer_binaries(__name__, __path__)
