"""No byte is lost or counted twice between a log or a batch and the ledger."""

import gzip
import json
import os
import random
import time
from pathlib import Path

import pytest

from testbed.clickhouse import Relay
from testbed.services import Service, until
from wan_support import SITES, wan, post, usage, wan_hub

LOG = "services: {xfer: {log: xfer.log, fixed: {from: nyc, to: chicago}}}\n"
HEADER = "user,end,bytes,file\n"
T = 1_800_000_000


def lines(*numbers):
    return "".join(f"bob,{T + n},1000,/data/{n}\n" for n in numbers)


def record(folder, db=None):
    (folder / "sites.yaml").write_text(SITES + LOG)
    wan("record", "--no-hooks", "--sites", folder / "sites.yaml", "--name", "mover",
        "--db", db or folder / "hub.db", "true")
    return total("--db", db or folder / "hub.db")


def total(*flags):
    return json.loads(wan("top", "--json", *flags))["total_bytes"]


def test_a_log_that_is_edited_or_rotated_counts_each_line_once(tmp_path, db):
    log = tmp_path / "xfer.log"
    log.write_text(HEADER + lines(1, 2, 2, 3))
    assert record(tmp_path, db) == 4000
    log.write_text(HEADER + lines(2, 2, 3, 3))
    assert record(tmp_path, db) == 5000
    # These come and go while no recorder runs.
    (tmp_path / "xfer.log.2.gz").write_bytes(gzip.compress(log.read_bytes() + lines(4).encode()))
    (tmp_path / "xfer.log.1").write_text(HEADER + lines(5))
    (tmp_path / "xfer-20270115.log").write_text(HEADER + lines(6))
    (tmp_path / "xfer-2.log").write_text(HEADER + lines(99))  # another service's
    log.write_text(HEADER + lines(7))
    assert record(tmp_path, db) == record(tmp_path, db) == 9000


def test_a_ledger_of_the_first_release_knows_its_lines_and_becomes_private(tmp_path):
    db = tmp_path / "hub.db"
    db.write_bytes(gzip.decompress(Path(__file__).with_name("ledger-v1.db.gz").read_bytes()))
    db.chmod(0o644)
    assert total("--db", db) == 10_000
    (tmp_path / "xfer.log").write_text(HEADER + lines(*range(1, 11)))
    assert record(tmp_path) == 11_000 and db.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("spelled", [
    "20261203100000", "202612031000", "20261203T100000Z", "20261203T1100+01:00", "20261203_100000",
    "20261203100000.25", "20261203100000250", "20261203", "1796292000", "1796292000000",
    "1796292000000000", "1796292000000000000"])
def test_a_compact_time_is_filed_under_its_day(tmp_path, spelled):
    (tmp_path / "xfer.log").write_text(f"{HEADER}bob,{spelled},7,f\n")
    record(tmp_path)
    assert total("--db", tmp_path / "hub.db", "--since", "2026-12-02", "--until", "2026-12-05") == 7


@pytest.mark.parametrize("spelled, count", [
    ('"1,400"', 1400), ("1\xa0400", 1400), ("1.4e3", 1400), ("1400.0", 1400), ("1.000", 0),
    ("1.4", 0), ('"1,4"', 0)])
def test_bytes_are_read_whole_or_left_out(tmp_path, spelled, count):
    (tmp_path / "xfer.log").write_text(f"{HEADER}bob,{T},{spelled},f\n")
    assert record(tmp_path) == count


def test_a_time_that_is_no_time_is_refused_by_its_line(tmp_path):
    (tmp_path / "sites.yaml").write_text(SITES + LOG)
    (tmp_path / "xfer.log").write_text(f"{HEADER}bob,20261303,7,f\nbob,99999999999,7,f\n")
    with Service("agent", "--hub", "127.0.0.1:1", "--sites", tmp_path / "sites.yaml",
                 "--no-collector.wan") as agent:
        until(lambda: "xfer.log:2:" in agent.log and "xfer.log:3:" in agent.log)


def test_a_long_log_outlasts_a_small_spool_and_leaves_no_trace_in_it(tmp_path):
    names = random.Random(1)
    (tmp_path / "xfer.log").write_text(HEADER + "".join(
        f"secret-user,{T + n},1000,/data/{names.random()}\n" for n in range(12_000)))
    with wan_hub(tmp_path, None, LOG + "slot: 2s\n") as hub:
        hub.wait().kill()
        with Service("agent", "--hub", hub.url, "--sites", tmp_path / "sites.yaml",
                     "--no-collector.wan", "--spool.file", tmp_path / "spool",
                     "--spool.max-bytes", 200_000) as agent:
            until(lambda: agent.wait().metric("agent_spooled_bytes") > 100_000)
            hub.restart()
            until(lambda: hub.get("/api/v1/wan/top")["total_bytes"] == 12_000_000, 600, 1)
            until(lambda: agent.metric("agent_spooled_bytes") == 0)
            assert agent.metric("agent_dropped_reports_total") == 0
    for file in tmp_path.glob("spool*"):
        assert file.stat().st_mode & 0o777 == 0o600
        assert len(file.read_bytes().replace(b"\0", b"")) < 2000


def test_old_rows_last_until_the_hub_has_run_for_the_retention(tmp_path):
    (tmp_path / "xfer.log").write_text(f"{HEADER}bob,{time.time() - 20 * 86_400:.0f},7,f\n")
    record(tmp_path)
    with wan_hub(tmp_path, None, LOG) as hub:
        assert post(hub.wait(), T, usage=[usage("eve", 1)])[0] == 200  # after its first pruning
        assert post(hub, T, usage=[usage("eve", 1)])[0] == 200
        assert total("--hub", hub.url) == 9
    with wan_hub(tmp_path, None, LOG, "--db.retention", "1s") as hub:
        hub.wait()
        until(lambda: total("--hub", hub.url, "--until", time.time() - 86_400) == 0)


def test_three_years_of_a_log_go_into_clickhouse(tmp_path, clickhouse):
    (tmp_path / "xfer.log").write_text(HEADER + lines(*range(0, -3 * 365 * 86_400, -86_400)))
    assert record(tmp_path, clickhouse.url("years")) == 3 * 365 * 1000


@pytest.mark.parametrize("trouble", ["lost reply", "kill"])
def test_a_write_that_clickhouse_leaves_half_done_counts_once(tmp_path, clickhouse, trouble):
    name = trouble.replace(" ", "_")
    with Relay(clickhouse) as relay, wan_hub(tmp_path, relay.url(name)) as hub:
        def send(number):
            return post(hub, T, id=number, usage=[usage("bob", 1000)], nearby=[usage("bob", 1)])[0]

        assert hub.wait() and send(1) == 200
        for number, table in enumerate(["journal_v1", "wan_batches", "wan_nearby", "wan_usage"], 2):
            (relay.refused if trouble == "kill" else relay.lose_replies).add(table)
            assert send(number) == 503
            until(lambda: hub.metric("hub_store_up") == 0)
            if trouble == "kill":
                hub.kill()
                relay.refused.clear()
                hub.restart()
            assert (send(100 + number), send(number)) == (200, 200)
            until(lambda: hub.metric("hub_store_up") == 1)
    assert [clickhouse.query(f"SELECT {it}") for it in (
        f"sum(bytes) FROM {name}.wan_usage", f"sum(bytes) FROM {name}.wan_nearby",
        f"count() FROM {name}.journal_v1")] == ["9000", "9", "0"]


def test_a_clickhouse_ledger_of_the_first_release_is_migrated_and_synced(tmp_path, clickhouse):
    clickhouse.query("CREATE DATABASE first")
    labels = "user program workflow from_site to_site via host server mount file".split()
    clickhouse.query(
        "CREATE TABLE first.wan_transfers (t Int64, id Int64, began Float64, ended Float64, "
        + "".join(f"{it} String, " for it in labels)
        + "bytes Int64) ENGINE = MergeTree() PARTITION BY intDiv(t, 604800) ORDER BY id")
    clickhouse.query(f"INSERT INTO first.wan_transfers VALUES ({T}, 7, {T + 1}, {T + 1}, 'bob', "
                     "'xfer', '', 'nyc', 'chicago', 'xfer', 'mover', '', '', '/data/1', 1000)")
    (tmp_path / "xfer.log").write_text(HEADER + lines(1, 2))
    assert record(tmp_path, clickhouse.url("first")) == 2000
    synced = clickhouse.query("SELECT countIf(engine_full LIKE '%fsync_after_insert = 1%') "
                              "= count() FROM system.tables WHERE database = 'first'")
    assert synced == ("1" if os.environ.get("GRAYLINK_LIBCHDB") else "0")


def test_the_far_end_counts_beyond_a_partial_claim_and_beyond_a_gateway(tmp_path, db):
    def served(count, peer, claim, port):
        return usage("www", count, server="10.2.0.7", peer=peer, port=port, yields_to=claim)

    with wan_hub(tmp_path, db) as hub:
        post(hub.wait(), T, usage=[served(1000, "10.1.0.5", 7, 80), served(500, "10.1.0.1", 8, 22)])
        post(hub, T, claims=[{"id": 7}],
             partials=[{"claim": 7, "from_site": "nyc", "to_site": "chicago", "bytes": 300}],
             usage=[usage("alice", count, server="10.2.0.7", peer="10.2.0.7", port=port)
                    for count, port in [(300, 80), (450, 22)]])
        rows = hub.get("/api/v1/wan/top?by=user")["rows"]
    assert {it["user"]: it["bytes"] for it in rows} == {"alice": 750, "www": 750}
