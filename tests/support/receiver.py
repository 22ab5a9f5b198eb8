"""A receiver of webhooks, on loopback."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.waiting import until


@dataclass
class Post:
    path: str
    headers: dict
    raw: bytes

    @property
    def body(self):
        return json.loads(self.raw)


class Receiver:
    """`answers[path]` lists the statuses that come before 200s. A threading.Event there holds its request until set."""

    def __init__(self):
        self.posts, self.answers = [], {}
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                raw = self.rfile.read(int(self.headers["content-length"]))
                receiver.posts.append(Post(self.path, {name.lower(): text for name, text in self.headers.items()}, raw))
                answer = (receiver.answers.get(self.path) or [200]).pop(0)
                if isinstance(answer, threading.Event):
                    answer = 200 if answer.wait(60) else 500
                self.send_response(answer)
                self.send_header("Location", "/redirected")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def at(self, path):
        return [post for post in self.posts if post.path == path]

    def expect(self, path, count=1):
        return until(lambda: len(self.at(path)) >= count and self.at(path))
