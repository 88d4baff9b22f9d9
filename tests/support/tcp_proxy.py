"""A TCP proxy on loopback that can go silent, as a broken network does."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class TcpProxy:
    """Stands before the database at a URL, and has a `url` of its own. While cut, it passes nothing on."""

    def __init__(self, url):
        self._port = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._port}/", f":{self._listener.getsockname()[1]}/")
        self._is_whole = threading.Event()
        self._is_whole.set()
        self._marker = None
        self._sockets = [self._listener]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.mend()
        for one in self._sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()

    def cut(self):
        self._is_whole.clear()

    def cut_at(self, marker):
        """Cuts just before these bytes, in the middle of whatever message holds them."""
        self._marker = marker

    def mend(self):
        self._is_whole.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(("127.0.0.1", self._port))
                self._sockets += [near, far]
                for source, target in ((near, far), (far, near)):
                    target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=(source, target), daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if (marker := self._marker) and (start := data.find(marker)) >= 0:
                    self._marker = None
                    self.cut()
                    target.sendall(data[:start])
                    data = data[start:]
                self._is_whole.wait()
                target.sendall(data)
        self._is_whole.wait()
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
