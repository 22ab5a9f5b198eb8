"""A web server on loopback."""

import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site:
    """`pages[path]` is a body, a (status, headers, body), or a function that answers by itself. A POST is echoed."""

    def __init__(self, pair=None):
        self.pages, self.asked = {"/": b"hello\n"}, []
        site = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                site.asked.append((self.path, self.headers))
                page = site.pages.get(self.path, (404, {}, b"no such page"))
                with suppress(OSError):
                    page(self) if callable(page) else self.answer(*page if isinstance(page, tuple) else (200, {}, page))

            def do_POST(self):
                self.answer(200, {}, self.rfile.read(int(self.headers["content-length"])))

            def answer(self, status, headers, body):
                self.send_response(status)
                for name, value in ({"Content-Type": "text/plain", "Content-Length": len(body)} | headers).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if pair:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*pair)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_port
        self.host = f"localhost:{self.port}"
        self.url = f"{'https' if pair else 'http'}://{self.host}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
