"""A `seams` for shell scripts: it hands its arguments and streams to `forks.forking_program`, and exits as that did."""

import json
import os
import socket
import sys

with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(sys.argv[1])
    socket.send_fds(connection, [b"."], [0, 1, 2])
    connection.sendall(json.dumps([sys.argv[2:], dict(os.environ), os.getcwd()]).encode() + b"\n")
    sys.exit(int(connection.recv(100)))
