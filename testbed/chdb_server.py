"""Puts as much of ClickHouse's HTTP interface as graylink uses before chDB, its embedded engine.

Debian's server is from 2018, and this is how the tests reach a current one:

    GRAYLINK_LIBCHDB=/path/to/libchdb.so python3 -m pytest -m 'not vm' -k clickhouse tests
"""

import base64
import ctypes
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from tempfile import NamedTemporaryFile
from threading import Lock
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from testbed.clickhouse import PASSWORD, USER


class Engine:
    def __init__(self, library: str, folder: str) -> None:
        self.chdb = chdb = ctypes.CDLL(library)
        pointer, text, size = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t
        for function, result, arguments in [
                (chdb.chdb_connect, ctypes.POINTER(pointer), [ctypes.c_int, ctypes.POINTER(text)]),
                (chdb.chdb_query_n, pointer, [pointer, text, size, text, size]),
                (chdb.chdb_result_error, text, [pointer]),
                (chdb.chdb_result_buffer, pointer, [pointer]),
                (chdb.chdb_result_length, size, [pointer]),
                (chdb.chdb_destroy_query_result, None, [pointer])]:
            function.restype, function.argtypes = result, arguments  # type: ignore[assignment]
        flags = (text * 2)(b"clickhouse", f"--path={folder}".encode())
        self.connection = chdb.chdb_connect(2, flags)[0]
        self.lock = Lock()

    def run(self, sql: bytes) -> tuple[int, bytes]:
        form = b"RowBinary" if sql.endswith(b" FORMAT RowBinary") else b"TabSeparated"
        with self.lock:
            result = self.chdb.chdb_query_n(self.connection, sql, len(sql), form, len(form))
            error = self.chdb.chdb_result_error(result)
            answer = error or ctypes.string_at(self.chdb.chdb_result_buffer(result),
                                               self.chdb.chdb_result_length(result))
            self.chdb.chdb_destroy_query_result(result)
        return 500 if error else 200, answer

    def insert(self, sql: str, settings: dict[str, str], rows: bytes) -> tuple[int, bytes]:
        """By way of a file, since chDB cuts long data that follows a statement short."""
        clause = ", ".join(f"{name} = '{value}'" for name, value in settings.items())
        with NamedTemporaryFile(buffering=0) as file:
            file.write(rows)
            source = f" FROM INFILE '{file.name}' {clause and 'SETTINGS ' + clause} FORMAT "
            return self.run(sql.replace(" FORMAT ", source).encode())


def serve(engine: Engine, port: int) -> None:
    basic = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            sql = self.rfile.read(int(self.headers["Content-Length"]))
            settings = dict(parse_qsl(urlsplit(self.path).query))
            insert = settings.pop("query", "")
            is_known = basic == self.headers["Authorization"] or \
                PASSWORD == self.headers["X-ClickHouse-Key"]
            if not is_known:
                status, answer = 403, b"Code: 516. Wrong password"
            else:
                status, answer = engine.insert(insert, settings, sql) if insert else engine.run(sql)
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_: Any) -> None:
            pass

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    serve(Engine(sys.argv[1], sys.argv[2]), int(sys.argv[3]))
