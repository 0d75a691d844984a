"""What the Python drivers share: the protocol that tests/support/clients.py speaks to them.

A driver prints a loopback port. Each connection to it is one admin, producer or consumer, on a thread of its own.
A line is a JSON call, `[method, argument...]`, answered by `{"result": ...}` or `{"error": ...}`. The first call names
the class and gives its settings, under the Java client's names. Bytes travel as Latin-1 text.
"""

import json
import os
import socketserver
import sys
import threading
import traceback

POLL_TIMEOUT_MS = 50


def to_bytes(text):
    return None if text is None else text.encode("latin-1")


def to_text(data):
    return None if data is None else bytes(data).decode("latin-1")


def outgoing(record):
    """A record's key, value and headers as the libraries take them."""
    headers = [(name, to_bytes(value)) for name, value in record["headers"]]
    return {"key": to_bytes(record["key"]), "value": to_bytes(record["value"]), "headers": headers}


def incoming(partition, offset, timestamp_ms, is_append_time, key, value, headers):
    return {
        "partition": partition,
        "offset": offset,
        "timestamp_ms": timestamp_ms,
        "is_append_time": is_append_time,
        "key": to_text(key),
        "value": to_text(value),
        "headers": [(name, to_text(data)) for name, data in headers or ()],
    }


class Rebalances:
    """A rebalance listener that keeps what it is told until the next poll reports it."""

    def __init__(self):
        self._events = []

    def on_partitions_assigned(self, assigned):
        self._events.append(("assigned", [each.partition for each in assigned]))

    def on_partitions_revoked(self, revoked):
        self._events.append(("revoked", [each.partition for each in revoked]))

    def report(self, records):
        events, self._events = self._events, []
        return {"records": records, "rebalances": events}


def serve(*classes):
    """Serves until standard input closes, so that a driver cannot outlive its test run."""
    by_name = {each.__name__: each for each in classes}

    class Handler(socketserver.StreamRequestHandler):
        client = None

        def handle(self):
            for line in self.rfile:
                try:
                    reply = {"result": self.call(*json.loads(line))}
                except Exception:
                    reply = {"error": traceback.format_exc()}
                self.wfile.write(json.dumps(reply).encode() + b"\n")

        def call(self, method, *arguments):
            if self.client is None:
                self.client = by_name[method](*arguments)
                return None
            return getattr(self.client, method)(*arguments)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_address[1], flush=True)
    sys.stdin.read()
    os._exit(0)
