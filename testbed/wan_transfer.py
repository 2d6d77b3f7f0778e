"""A small transfer service. It sends files on people's behalf, and logs each one when it ends.

Usage: wan_transfer.py serve ADDRESS LOG
"""

import json
import socket
import sys
import threading
import time

PORT = 2811


def send(connection: socket.socket, log: str) -> None:
    with connection:
        entry = json.loads(connection.makefile("rb").readline())
        entry |= {"start": time.time(), "source": connection.getsockname()[0],
                  "destination": connection.getpeername()[0]}
        connection.sendall(bytes(entry["bytes"]))
        connection.recv(1)  # the client closes once it has it all
    with open(log, "a") as file:
        print(json.dumps(entry | {"end": time.time()}), file=file)


def serve(address: str, log: str) -> None:
    with socket.create_server((address, PORT)) as listener:
        open(log, "a").close()
        while True:
            threading.Thread(target=send, args=(listener.accept()[0], log), daemon=True).start()


def fetch(connection: socket.socket, owner: str, task: str, path: str, size: int) -> None:
    with connection:
        connection.settimeout(120)
        connection.connect(("10.2.0.3", PORT))
        request = {"owner": owner, "task": task, "path": path, "bytes": size}
        connection.sendall(json.dumps(request).encode() + b"\n")
        if len(connection.makefile("rb").read(size)) != size:
            raise RuntimeError("the transfer was cut short")


if __name__ == "__main__":
    serve(*sys.argv[2:])
