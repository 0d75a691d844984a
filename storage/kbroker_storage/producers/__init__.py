"""What a log remembers of its producers, by which it knows a duplicate batch and an open transaction."""

from kbroker_protocol.compiled import prefer_binaries

prefer_binaries(__name__, __path__)
