"""The machine's limit: the load of the produce rows, on a process that only writes what it receives to a file."""

import itertools
import os
import socket
import subprocess
import sys

from scripts.benchmark.contenders import Contender, scratch_folder
from scripts.benchmark.load import KIB, MIB, pump
from scripts.benchmark.row import Figure, OwnRow
from scripts.benchmark.rows.produce import MAX_LOG_BYTES

# Answers each piece with an empty frame.
COPIER = """
import socket, sys
connection, piece = socket.socket(fileno=int(sys.argv[1])), bytearray(int(sys.argv[2]))
connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
with open(sys.argv[3], "wb", buffering=0) as file:
    while connection.recv_into(piece, 0, socket.MSG_WAITALL):
        file.write(piece)
        connection.send(bytes(4))
"""


def mebibytes_per_second(piece_bytes: int, duration_s: float) -> float:
    replies: list[object] = []
    with scratch_folder() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        sender, (receiver, _) = socket.create_connection(listener.getsockname()), listener.accept()
        sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        command = [sys.executable, "-c", COPIER, str(receiver.fileno()), str(piece_bytes), str(folder / "copy")]
        with receiver, subprocess.Popen(command, pass_fds=[receiver.fileno()]), sender:
            piece = os.urandom(piece_bytes)
            pump(sender, [piece], duration_s, replies.append)  # waits for the copier to start
            elapsed_s = pump(sender, itertools.repeat(piece, MAX_LOG_BYTES // piece_bytes), duration_s, replies.append)
        assert (folder / "copy").stat().st_size == len(replies) * piece_bytes
    return (len(replies) - 1) * piece_bytes / MIB / elapsed_s


def copy_rates(_contender: Contender, quick: bool) -> list[tuple[float, ...]]:
    sizes, duration_s = (16 * KIB, 900 * KIB), 0.3 if quick else 1
    return [tuple(mebibytes_per_second(size, duration_s) for size in sizes) for _ in range(1 if quick else 3)]


ROWS = [
    OwnRow(
        name="bare-copy",
        title="The machine's limit: a bare copy from socket to file, 16 KiB at a time",
        unit="MiB/s",
        measure=copy_rates,
        target=None,
        also=[Figure(title="The same, 900 KiB at a time", unit="MiB/s", target=None)],
    ),
]
