"""Runs Debian's ClickHouse server on loopback, with its data in a folder of the caller's.

Installing the clickhouse-server package would start a system service, so its one program is
unpacked into the user's cache instead. The libraries come from clickhouse-common.
"""

import os
import re
import subprocess
import sys
import urllib.request
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from urllib.parse import unquote

from testbed.fabric import ROOT, free_port
from testbed.services import until

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "graylink"
USER, PASSWORD = "graylink", "pass word"

CONFIG = """<yandex>
  <logger><level>warning</level><log>{folder}/server.log</log></logger>
  <listen_host>127.0.0.1</listen_host><http_port>{port}</http_port>
  <path>{folder}/data/</path><users_config>config.xml</users_config>
  <mark_cache_size>67108864</mark_cache_size><timezone>UTC</timezone>
  <profiles><default/></profiles><quotas><default/></quotas>
  <users><{user}><password>{password}</password><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota></{user}></users>
</yandex>"""


def server_program() -> Path:
    version = subprocess.check_output(["dpkg-query", "-Wf", "${Version}", "clickhouse-common"],
                                      text=True)
    program = CACHE / f"clickhouse-{version}" / "clickhouse-server"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=program.parent) as scratch:
            # Lists of our own need no root, and the machine's may be absent.
            (Path(scratch) / "lists" / "partial").mkdir(parents=True)
            own = ["-o", f"Dir::State::Lists={scratch}/lists", "-o", f"Dir::Cache={scratch}"]
            download = ["download", "-qq", f"clickhouse-server={version}"]
            if subprocess.run(["apt-get", *download], cwd=scratch).returncode != 0:
                subprocess.run(["apt-get", *own, "update", "-qq"], check=True)
                subprocess.run(["apt-get", *own, *download], cwd=scratch, check=True)
            subprocess.run(["dpkg-deb", "-x", *Path(scratch).glob("*.deb"), scratch], check=True)
            (Path(scratch) / "usr/sbin/clickhouse-server").rename(program)
    return program


class ClickHouse:
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.config = folder / "config.xml"
        self.config.write_text(CONFIG.format(folder=folder, port=self.port, user=USER,
                                             password=PASSWORD))
        self.start()

    def __enter__(self) -> "ClickHouse":
        return self

    def __exit__(self, *exception: object) -> None:
        self.kill()

    def url(self, database: str) -> str:
        return f"http://{USER}:{PASSWORD.replace(' ', '%20')}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        folder = self.config.parent
        if library := os.environ.get("GRAYLINK_LIBCHDB"):
            command = [sys.executable, "-m", "testbed.chdb_server", library, str(folder / "data"),
                       str(self.port)]
            folder = ROOT  # chDB would take up a config.xml in its working folder
        else:
            command = [os.environ.get("GRAYLINK_CLICKHOUSE") or str(server_program()),
                       f"--config-file={self.config}"]
        self.process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL,
                                        stderr=subprocess.DEVNULL)

        def answers() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"ClickHouse exited; see {self.config.parent}/server.log")
            try:
                return self.query("SELECT 1") == "1"
            except OSError:
                return False
        until(answers)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def query(self, sql: str) -> str:
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}/", sql.encode(),
                                         {"X-ClickHouse-User": USER, "X-ClickHouse-Key": PASSWORD})
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=30) as response:
            return str(response.read().decode().strip())


class Relay:
    """Stands before a server, and spoils the inserts into some tables."""

    def __init__(self, server: ClickHouse) -> None:
        self.lose_replies: set[str] = set()  # the next insert is written, and not answered
        self.refused: set[str] = set()
        self._server = server
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                body = self.rfile.read(int(self.headers["Content-Length"]))
                table = "".join(re.findall(r"INSERT INTO \S+\.(\w+)", unquote(self.path)))
                status, answer = 500, b"Code: 252. Refused"
                if table not in relay.refused:
                    with closing(HTTPConnection("127.0.0.1", server.port)) as real:
                        real.request("POST", self.path, body,
                                     {"Authorization": self.headers["Authorization"]})
                        response = real.getresponse()
                        status, answer = response.status, response.read()
                if table in relay.lose_replies:
                    relay.lose_replies.remove(table)
                    return
                self.send_response(status)
                self.send_header("Content-Length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

            def log_message(self, *_: object) -> None:
                pass

        self._front = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        Thread(target=self._front.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self) -> "Relay":
        return self

    def __exit__(self, *exception: object) -> None:
        self._front.shutdown()
        self._front.server_close()

    def url(self, database: str) -> str:
        return self._server.url(database).replace(f":{self._server.port}/",
                                                  f":{self._front.server_port}/")
