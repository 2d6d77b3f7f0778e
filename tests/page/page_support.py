"""A hub on loopback with a small fabric's probes posted to it, and an OTLP receiver."""

import gzip
import json
import random
import threading
import time
from contextlib import suppress
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from testbed.fabric import ROOT
from testbed.services import Service

RECORDING = ROOT / "tests" / "cli" / "recording-v1.jsonl.gz"
HOSTILE = '</script><img src=x onerror="document.title=1">&"\'\\{{}}%41#'


def probes(slow=False, lossy=False, leaf="leaf"):
    """One second of probes on three leaves and two spines. `slow` is leaf2 → spine1, and `lossy`
    is spine2 → leaf3."""
    lines = []
    for a, b in ((a, b) for a in range(6) for b in range(6) if a // 2 != b // 2):
        src, dst = a // 2 + 1, b // 2 + 1
        for port, (out, back) in enumerate(((1, 1), (1, 2), (2, 1), (2, 2))):
            delay = 40 * (slow and (2, 1) in ((src, out), (dst, back)))
            lost = 2 * (lossy and (2, 3) in ((out, dst), (back, src)))
            lines.append({
                "kind": "probe", "src": f"gpu{a + 1}/nic0", "dst": f"gpu{b + 1}/nic0",
                "sport": 50000 + port, "sent": 40, "lost": lost, "interval_s": 1,
                "rtt_us": [round(8 + delay + random.Random(f"{a}{b}{port}{n}").random() / 2, 2)
                           for n in range(8)],
                "path": [f"{leaf}{src}", f"spine{out}", f"{leaf}{dst}"],
                "return_path": [f"{leaf}{dst}", f"spine{back}", f"{leaf}{src}"]})
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


class Hub(Service):
    """A real hub, to which probes with `faults` are posted each second while it is up."""

    def __init__(self, folder, *flags, token="", environment=None, **faults):
        super().__init__("hub", "--db", folder / "hub.db", *flags, token=token,
                         environment=environment)
        self.faults = faults
        self._over = threading.Event()
        self._poster = threading.Thread(target=self._post)

    def __enter__(self):
        self.wait()
        self._poster.start()
        return self

    def __exit__(self, *exception):
        self._over.set()
        self._poster.join()
        super().__exit__(*exception)

    def _post(self):
        while not self._over.is_set():
            with suppress(OSError, HTTPException):
                self.post(probes(**self.faults))
            self._over.wait(1)


class Receiver(ThreadingHTTPServer):
    """Keeps every OTLP request. It gives `replies[path]` in turn, and after those 200."""

    def __init__(self, replies=None):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = replies or {}
        self.requests = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    def sent_to(self, path):
        return [request for request in self.requests if request["path"] == path]

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            if self.headers["Content-Encoding"] == "gzip":
                body = gzip.decompress(body)
            self.server.requests.append(
                {"path": self.path, "headers": self.headers, "body": body, "at": time.monotonic()})
            script = self.server.replies.get(self.path)
            status, headers, reply = script.pop(0) if script else (200, {}, b"")
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(reply)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply)

        def log_message(self, *_):
            pass
