"""A TCP relay that can be cut, or lose replies so that a client must retry what the broker has stored."""

import contextlib
import select
import socket
import socketserver
import threading

from tests.support.waiting import wait_until


class Relay(socketserver.ThreadingTCPServer):
    """Clients come here when the broker advertises `address`."""

    daemon_threads = True

    def __init__(self, broker_port):
        super().__init__(("127.0.0.1", 0), None)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.connection_count = 0
        self.is_cut = False
        self._is_losing_replies = False
        self._has_lost_a_reply = False
        self.broker_port = broker_port
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    @contextlib.contextmanager
    def losing_replies(self):
        """The block begins once a reply has been lost."""
        self._has_lost_a_reply, self._is_losing_replies = False, True
        try:
            wait_until(lambda: self._has_lost_a_reply, "a reply to lose")
            yield
        finally:
            self._is_losing_replies = False

    def finish_request(self, client, _address):
        self.connection_count += 1
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.broker_port)) as broker:
            for end in (client, broker):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._carry(client, broker)

    def _carry(self, client, broker):
        # A connection that has lost one reply loses the rest, or the client would see them out of step.
        is_lossy = False
        while not self.is_cut:
            for source in select.select([client, broker], [], [], 0.05)[0]:
                if self.is_cut or not (data := source.recv(2**16)):
                    return
                if source is client:
                    broker.sendall(data)
                elif is_lossy or self._is_losing_replies:
                    is_lossy = self._has_lost_a_reply = True
                else:
                    client.sendall(data)
