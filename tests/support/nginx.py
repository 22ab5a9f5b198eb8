"""nginx, ending TLS before an API. But for the size of a body, its settings are the defaults, so it buffers."""

import signal
import socket
from contextlib import suppress

from support.servers import Server, free_port, program


class Nginx(Server):
    stop_signal = signal.SIGTERM

    def __init__(self, pair, behind):
        self.program = program("nginx", "/usr/sbin")
        super().__init__()
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (self.folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off;
                {" ".join(f"{kind}_temp_path {kind};" for kind in kinds)}
                server {{
                    listen 127.0.0.1:{self.port} ssl http2;
                    ssl_certificate {pair[0]};
                    ssl_certificate_key {pair[1]};
                    client_max_body_size 8m;
                    location / {{ proxy_pass {behind}; }}
                }}
            }}
        """)

    def command(self):
        return [self.program, "-p", self.folder, "-c", "nginx.conf", "-e", "stderr"]

    def ready(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
