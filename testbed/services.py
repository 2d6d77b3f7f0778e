"""Runs hubs and agents on loopback, and talks to them."""

import json
import os
import re
import signal
import ssl
import subprocess
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryFile
from threading import Thread
from typing import Any, TypeVar

from testbed.fabric import PROGRAM, TIME_LIMIT_S, free_port

T = TypeVar("T")

# Stand-ins for RDMA NICs, which the build leaves beside the program. See tests/support.
FAKE_NICS = Path(PROGRAM).with_name("libfake_nics.so")

# An address beyond loopback, which only the namespace of an `isolated` test has.
FAR = "192.0.2.1"


def until(condition: Callable[[], T], seconds: float = TIME_LIMIT_S, pause: float = 0.1) -> T:
    """The first true value of `condition`. Only a hang should reach the default limit."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"it did not happen in {seconds} s")
        time.sleep(pause)
    return value


def fake_nics(count: int, subnet: int = 1) -> dict[str, str]:
    """The environment for a process with NICs that reach each other, and nothing else."""
    return {"LD_PRELOAD": str(FAKE_NICS), "FAKE_NICS": str(count), "FAKE_SUBNET": str(subnet),
            "ASAN_OPTIONS": "verify_asan_link_order=0"}


class Service:
    """A hub or an agent. It keeps its port when it is started again."""

    def __init__(self, *arguments: object, environment: Mapping[str, str] | None = None,
                 token: str = "", authority: Path | None = None, host: str = "127.0.0.1") -> None:
        self.port = free_port()
        self.url = f"{'https' if authority else 'http'}://{host}:{self.port}"
        self.command = [PROGRAM, *map(str, arguments), f"--web.listen-address={host}:{self.port}"]
        # So that a verdict has every batch before it, however slow the machine is.
        if arguments[0] == "hub" and "--verdict.wait" not in arguments:
            self.command.append("--verdict.wait=25s")
        self.environment = {**os.environ, **(environment or {})}
        self.token = token
        tls = ssl.create_default_context(cafile=authority) if authority else None
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                                   urllib.request.HTTPSHandler(context=tls))
        self._log = TemporaryFile("a+")
        self.process = self._spawn()

    def _spawn(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(self.command, stderr=self._log, env=self.environment)

    def __enter__(self) -> "Service":
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()
        print(self.log, end="")
        self._log.close()

    @property
    def log(self) -> str:
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    def wait(self, path: str = "/-/ready") -> "Service":
        def answers() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"it exited with {self.process.returncode}: {self.log}")
            try:
                return self.request(path)[0] == 200
            except OSError:
                return False
        until(answers, pause=0.05)
        return self

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> int:
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def restart(self, path: str = "/-/ready") -> "Service":
        self.kill()
        self.process = self._spawn()
        return self.wait(path)

    def request(self, path: str, body: bytes | None = None, method: str | None = None,
                **headers: str) -> tuple[int, str]:
        fields = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        fields |= {name.replace("_", "-"): value for name, value in headers.items()}
        request = urllib.request.Request(self.url + path, body, fields, method=method)
        try:
            with self._opener.open(request, timeout=60) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.code, refusal.read().decode()

    def get(self, path: str) -> Any:
        status, text = self.request(path)
        if status != 200:
            raise RuntimeError(f"{path} answered {status}: {text}")
        return json.loads(text)

    def post(self, lines: bytes, **headers: str) -> tuple[int, str]:
        return self.request("/api/v1/observations", lines, **headers)

    def verdict(self, query: str = "") -> Any:
        return self.get("/api/v1/verdict" + query)

    def metric(self, name: str) -> float:
        """The sum of the series whose name and labels start like this."""
        pattern = rf"^graylink_{re.escape(name)}(?!\w).*? (\S+)$"
        return sum(map(float, re.findall(pattern, self.request("/metrics")[1], re.MULTILINE)))

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.process.pid)

    def proc_status(self, field: str) -> str:
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return str(re.findall(rf"^{field}:\s*(\S+)", text, re.MULTILINE)[0])


def cpu_seconds(pid: int) -> float:
    return time.clock_gettime((~pid << 3) | 2)  # what clock_getcpuclockid(3) gives


@contextmanager
def receiver(status: Callable[[], int] = lambda: 200
             ) -> Iterator[tuple[str, list[tuple[float, str, bytes]]]]:
    """Takes POSTs, as a webhook or a collector does. Yields its URL and (time, path, body)s."""
    taken: list[tuple[float, str, bytes]] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if (answer := status()) == 200:
                taken.append((time.monotonic(), self.path, body))
            self.send_response(answer)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", taken
        server.shutdown()
