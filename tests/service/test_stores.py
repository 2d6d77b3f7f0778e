"""What a hub has acknowledged is kept once, whatever happens to its store."""

import json
import os
import random
import sqlite3
from contextlib import closing

import pytest
from hub_support import UPLINK, batch, stored_lines

from testbed.clickhouse import Relay
from testbed.services import until
from tests.support.programs import attempt, run


def sql(db, statement):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_damaged_batch_is_skipped_and_told_of(start, tmp_path):
    hub = start()
    for sent in 1000, 2000, 4000:
        hub.post(batch(sent=sent))
    hub.stop()
    sql(tmp_path / "hub.db", "UPDATE batches SET body = substr(body, 1, 99) WHERE rowid = 2")
    lines = stored_lines(hub.restart())
    assert len(lines) == 2 * 144 + 1 and json.loads(lines[-1])["kind"] == "damaged_batch"
    assert "which is damaged" in hub.log and hub.verdict()["summary"]["packets"] == 144 * 5000


def test_a_restart_does_not_add_the_last_batch_to_the_links_history_again(start, tmp_path):
    hub = start()
    hub.post(batch(UPLINK))
    hub.verdict()
    hub.stop()
    hub.restart().stop()
    assert sql(tmp_path / "hub.db", "SELECT sum(lost) FROM link_history "
               "WHERE link = 'leaf1[swp2]>spine2'") == [(18 * 50,)]


def noise(number):
    """A batch of about 100 kB that gzip cannot shrink."""
    text = random.Random(number).randbytes(100_000).hex()
    return json.dumps({"src": "gpu1/nic0", "dst": "gpu2/nic0", "sent": number, "x": text}).encode()


@pytest.mark.isolated
def test_the_oldest_history_goes_before_the_disk_is_full(start, tmp_path):
    (tmp_path / "small").mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=16m", "none", tmp_path / "small")
    hub = start(db=tmp_path / "small/hub.db")
    assert {hub.post(noise(number))[0] for number in range(1, 301)} == {200}
    kept = [json.loads(line)["sent"] for line in stored_lines(hub)]
    assert kept == list(range(kept[0], 301)) and len(kept) > 50
    assert "deleted the oldest" in hub.log and os.statvfs(tmp_path / "small").f_bavail > 0


def test_a_size_can_be_given(start, tmp_path):
    hub = start("--db.max-bytes", 2 << 20)
    for number in range(1, 41):
        hub.post(noise(number))
    assert 10 < len(stored_lines(hub)) < 21


def test_a_reply_that_clickhouse_loses_doubles_no_row(start, clickhouse):
    with Relay(clickhouse) as relay:
        hub = start(db=relay.url("lost_reply"))
        relay.lose_replies = {"batches", "findings", "link_history"}
        assert hub.post(batch(UPLINK))[0] == 200
        until(lambda: not relay.lose_replies)
        until(lambda: hub.metric("hub_store_errors_total") == 2 and hub.metric("hub_store_up"))
        assert hub.stop() == 0
    assert [clickhouse.query(f"SELECT {it}") for it in (
        "count() FROM lost_reply.batches", "count() FROM lost_reply.findings",
        "sum(lost) FROM lost_reply.link_history WHERE link = 'leaf1[swp2]>spine2'")
    ] == ["1", "1", "900"]


def test_its_files_are_private(start, tmp_path):
    start()
    assert {it.stat().st_mode & 0o777 for it in tmp_path.glob("hub.db*")} == {0o600}
    sql(tmp_path / "other", "CREATE TABLE mine (x)")
    (tmp_path / "other").chmod(0o644)
    assert attempt("hub", "--db", tmp_path / "other")[0] == 2
    assert (tmp_path / "other").stat().st_mode & 0o777 == 0o644
