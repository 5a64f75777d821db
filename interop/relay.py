"""A bad network between a client and a real server on loopback."""

import contextlib
import socket
import threading


class Relay:
    """Hangs up on each connection once the server has sent `after` bytes, or else falls silent."""

    def __init__(self, server: str, after: int, hangs_up: bool = True) -> None:
        self.port, self.after, self.hangs_up = int(server.split(":")[1]), after, hangs_up
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.has_cut = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        server = socket.create_connection(("127.0.0.1", self.port))
        with client, server, contextlib.suppress(OSError):
            threading.Thread(target=self._reply, args=[server, client], daemon=True).start()
            while request := client.recv(1 << 16):
                server.sendall(request)
            server.shutdown(socket.SHUT_RDWR)

    def _reply(self, server: socket.socket, client: socket.socket) -> None:
        left = self.after
        with contextlib.suppress(OSError):
            while left and (reply := server.recv(min(left, 1 << 16))):
                client.sendall(reply)
                left -= len(reply)
            if not left:
                self.has_cut.set()
            if self.hangs_up:
                client.shutdown(socket.SHUT_WR)
