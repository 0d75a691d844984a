"""What is done once for every request, and what a handler is given and may give back."""

from kbroker_protocol.compiled import prefer_binaries

prefer_binaries(__name__, __path__)
