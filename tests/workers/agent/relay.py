"""A TCP relay on loopback that stands for a bad network, or for a load balancer."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Relay(socketserver.ThreadingTCPServer):
    """Each of `faults` strikes one request: (text in its first line, "cut upload" or "lose answer")."""

    daemon_threads = True

    def __init__(self, port, faults=()):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.port, self.faults, self.requests = port, list(faults), []
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def fault_for(self, line):
        self.requests.append(line)
        fault = next((fault for fault in self.faults if fault[0] in line), None)
        if fault:
            self.faults.remove(fault)
        return fault and fault[1]


class _Connection(socketserver.BaseRequestHandler):
    def handle(self):
        port, fault = self.server.port, None
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as upstream:
            while port == self.server.port:
                for source in select.select([self.request, upstream], [], [], 0.1)[0]:
                    data = source.recv(1 << 20)
                    if not data or (source is upstream and fault == "lose answer"):
                        return
                    if source is self.request and data.startswith((b"GET /", b"PUT /", b"POST /")):
                        fault = self.server.fault_for(data.partition(b"\r")[0].decode())
                    if fault == "cut upload" and not data.endswith(b"\r\n\r\n"):
                        upstream.sendall(data[:-10])
                        return
                    (upstream if source is self.request else self.request).sendall(data)
