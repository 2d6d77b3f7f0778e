"""Times `wan top` over ten million rows, in SQLite and in ClickHouse.

The rows are a day's, of 500 users and 2,000 workflows. One in five is a far end's, and yields.

Usage: python3 -m bench.wan_top [ROWS]
"""

import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.clickhouse import ClickHouse
from testbed.fabric import PROGRAM
from testbed.wan_case import ask

DAY = 1_800_000_000
QUESTIONS = {"by user": ("--by", "user"), "by every default key": (),
             "last hour, with the change": ("--last", "1h", "--until", DAY + 86_400)}


def fill(run: Callable[[str], object], prefix: str, rows: int, numbers: str,
         minute: str, text: str) -> None:
    """`numbers` selects n from 0 up to a count, and `text` spells a number."""
    def named(stem: str, count: int) -> str:
        return f"'{stem}' || {text.format(f'n % {count}')}"
    commit = ", 0" if prefix else ""  # which only ClickHouse's rows have
    run(f"INSERT INTO {prefix}wan_usage SELECT {DAY} + 60 * {minute}, 1000 + n % 1000, 0, "
        f"(1 + {minute}) * (n % 5 = 0), {named('user', 500)}, {named('program', 50)}, "
        f"{named('workflow', 2000)}, 'nyc', 'chicago', 'nfs', {named('host', 9973)}, 'filer', "
        f"'/data', {named('/data/file', 4000)}, '10.2.0.2', 2049, 0{commit} "
        f"FROM ({numbers.format(rows)})")
    run(f"INSERT INTO {prefix}wan_claims SELECT {DAY} + 60 * n, 1 + n{commit} "
        f"FROM ({numbers.format(1440)})")


def create(db: str, folder: Path) -> None:
    sites = folder / "sites.yaml"
    sites.write_text("sites: {chicago: 10.1.0.0/16, nyc: 10.2.0.0/16}")
    subprocess.run([PROGRAM, "wan", "record", "--no-hooks", "--sites", sites, "--db", db,
                    "--log.level=warn", "true"], check=True)


def report(store: str, db: str, rows: int) -> None:
    expected = sum(1000 + n for n in range(1000) if n % 5) * (rows // 1000)
    for name, flags in QUESTIONS.items():
        began = time.monotonic()
        answer = ask(db, "top", "--limit", 20, *flags)
        print(f"{store}, {rows:,} rows, {name}: {time.monotonic() - began:.2f} s", flush=True)
        if "--last" not in flags and answer["total_bytes"] != expected:
            sys.exit(f"the total is {answer['total_bytes']}, not {expected}")


def main(rows: int) -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        with ClickHouse(folder) as server:
            create(server.url("wan"), folder)
            fill(server.query, "wan.", rows, "SELECT toInt64(number) AS n FROM numbers({})",
                 f"intDiv(n * 1440, {rows})", "toString({})")
            report("ClickHouse", server.url("wan"), rows)
        path = str(folder / "wan.db")
        create(path, folder)
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            fill(db.execute, "", rows, "WITH RECURSIVE s(n) AS (SELECT 0 UNION ALL SELECT n + 1 "
                 "FROM s LIMIT {}) SELECT n FROM s", f"(n * 1440 / {rows})", "({})")
        began = time.monotonic()
        create(path, folder)  # it sums up the rows, as it would have while they were written
        print(f"SQLite, summing up: {time.monotonic() - began:.0f} s")
        report("SQLite", path, rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) // 1000 * 1000 if len(sys.argv) > 1 else 10_000_000)
