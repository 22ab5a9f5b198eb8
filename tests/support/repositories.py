"""Real git repositories, and `git http-backend` on loopback behind a password."""

import os
import subprocess
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.servers import program

AUTHOR = "-c user.name=t -c user.email=t@localhost"


def shell(line, cwd, stdin=None):
    program("git")
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    done = subprocess.run(["bash", "-ec", line], cwd=cwd, env=env, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


def repository(folder, line="echo one >a"):
    """`folder/work`, with a commit of what `line` makes, and its remote, which is returned."""
    (work := folder / "work").mkdir(parents=True)
    shell(f"git init -q -b main; {line}; git add -A; git {AUTHOR} commit -qm First", work)
    shell("git clone -q --bare . ../origin.git; git remote add origin ../origin.git", work)
    return folder / "origin.git"


class GitServer:
    """Serves the repositories below `root` to the one user with the one password, who may also push."""

    def __init__(self, root, user, password):
        expected = "Basic " + b64encode(f"{user}:{password}".encode()).decode()

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                if self.headers.get("Authorization") != expected:
                    return self.answer(b'Status: 401\r\nWWW-Authenticate: Basic realm="git"\r\n\r\n')
                path, _, query = self.path.partition("?")
                env = {"PATH": os.environ["PATH"], "GIT_PROJECT_ROOT": str(root), "GIT_HTTP_EXPORT_ALL": "1"}
                env |= {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query, "REMOTE_USER": user}
                env |= {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in self.headers.items()}
                env["CONTENT_TYPE"] = self.headers.get("Content-Type", "")
                return self.answer(
                    subprocess.run(["git", "http-backend"], input=body, env=env, capture_output=True).stdout
                )

            do_POST = do_GET

            def answer(self, cgi):
                head, _, body = cgi.partition(b"\r\n\r\n")
                headers = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
                self.send_response(int(headers.pop("Status", "200")[:3]))
                for name, value in (headers | {"Content-Length": str(len(body))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        self._root, self._server = root, ThreadingHTTPServer(("127.0.0.1", 0), Handler)

    def url(self, repository):
        return f"http://127.0.0.1:{self._server.server_port}/{repository.relative_to(self._root)}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
