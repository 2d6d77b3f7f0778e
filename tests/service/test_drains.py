"""Which hosts fail their prologs. drains_test.cpp has the rules that take a day to show."""

import gzip
import json
import signal
import time
from pathlib import Path

from hub_support import UPLINK, batch, posting

from testbed.fabric import PROGRAM, ROOT, free_port
from testbed.services import until
from tests.support.programs import attempt, run


def counters(nic, **counts):
    return json.dumps({"kind": "counters", "nic": nic, "interval_s": 1,
                       "counts": {"rx_packets": 2000, "crc_errors": 0} | counts}).encode() + b"\n"


def prolog(hub, host):
    return attempt("status", "--prolog", "--hub", hub.url, SLURMD_NODENAME=host)


def held(hub):
    answer = json.loads(attempt("drains", "--json", "--hub", hub.url)[1])
    return [it["host"] for it in answer["drains"]]


def test_a_place_is_earned_in_30_s_and_held_across_a_repair_and_a_kill(start, tmp_path):
    hub = start("--prolog.max-hosts", 1, environment={"GRAYLINK_TOKEN": "secret"}, token="secret")
    (tmp_path / "token").write_text("secret")
    (tmp_path / "agent.yaml").write_text(f"hub: {hub.url}\ntoken-file: {tmp_path}/token\n")
    script = (ROOT / "deploy/slurm/prolog.sh").read_text().replace("/usr/bin/graylink", PROGRAM) \
        .replace("/etc/graylink", str(tmp_path)).replace("logger --stderr", "echo")

    def example(host):
        return run("sh", "-c", script, env={"SLURMD_NODENAME": host}, status=None)

    def spared(host):
        return hub.get(f"/api/v1/prolog?host={host}").get("spared", "")

    def drains(*flags):
        return attempt("drains", "--hub", hub.url, *flags, GRAYLINK_TOKEN="secret")

    began = time.monotonic()
    with posting(hub, batch(UPLINK, ("leaf2", "gpu5/nic0"))):
        until(lambda: spared("gpu5"))
        assert "neither lasted 30 s" in example("gpu5").stdout and example("gpu5").returncode == 0
        with posting(hub, counters("gpu7/nic0", crc_errors=40)):
            until(lambda: example("gpu5").returncode == 1, pause=0.5)
            assert time.monotonic() - began > 30 and "gpu5/nic0" in example("gpu5").stdout
            assert [example(host).returncode for host in ("gpu1", "gpu4")] == [0, 0]
            until(lambda: "no more hosts" in spared("gpu7"))
    assert hub.metric("drained_hosts") == 1

    # The findings are saved and the last batches are read again, but neither is fresh.
    hub.restart()
    assert len(hub.verdict()["findings"]) == 3
    assert example("gpu5").returncode == 0 and "no fresh evidence" in spared("gpu5")
    with posting(hub, batch() + counters("gpu7/nic0", crc_errors=40)):
        until(lambda: "no more hosts" in spared("gpu7"))
        assert "gpu5" in drains()[1] and "holds no place" in drains("--free", "gpu7")[2]
        assert drains("--free", "GPU5")[0] == 0
        until(lambda: example("gpu7").returncode == 1)
    assert example("gpu5").returncode == 0


def test_a_burst_and_one_senders_word_condemn_no_host(start):
    hub = start("--prolog.max-hosts", 9)
    lines = [json.loads(line) for line in batch(("leaf3", "gpu8/nic0")).splitlines()]
    one_sender = [it for it in lines if it["dst"] != "gpu8/nic0" or it["src"] == "gpu1/nic0"]
    hub.post(counters("gpu4/nic0", crc_errors=5) + counters("gpu6/nic0", crc_errors=5))
    with posting(hub, "".join(json.dumps(it) + "\n" for it in one_sender).encode()
                 + counters("gpu4/nic0") + counters("gpu2/nic0", crc_errors=5)):
        until(lambda: prolog(hub, "gpu2")[0] == 1, pause=0.5)
        assert all("reason" in hub.get(f"/api/v1/prolog?host={it}") for it in ("gpu4", "gpu8"))
        assert [prolog(hub, host)[0] for host in ("gpu4", "gpu6", "gpu8")] == [0, 0, 0]
        hub.post(counters("gpu6/nic0", crc_errors=5))  # it has come back
        until(lambda: prolog(hub, "gpu6")[0] == 1)
    assert held(hub) == ["gpu2", "gpu6"]


def test_a_prolog_passes_whatever_is_wrong_with_the_hub(start):
    hub = start()
    for url in f"127.0.0.1:{free_port()}", "ftp://x":
        assert attempt("status", "--prolog", "--hub", url)[0] == 0
    status, _, err = attempt("status", "--prolog", "--agent.config", ROOT / "deploy/etc/agent.yaml")
    assert status == 0 and "names no hub" in err
    hub.process.send_signal(signal.SIGSTOP)
    status, _, err = prolog(hub, "gpu5")
    assert status == 0 and "timed out" in err


def test_a_host_that_the_first_release_condemned_keeps_its_place(start, tmp_path):
    fixture = Path(__file__).with_name("hub-v1.db.gz")
    (tmp_path / "hub.db").write_bytes(gzip.decompress(fixture.read_bytes()))
    hub = start()
    assert held(hub) == ["gpu5"] and prolog(hub, "gpu5")[0] == 0
    assert [it["id"] for it in hub.verdict()["findings"]] == [1]
    assert len(hub.request("/api/v1/observations")[1].splitlines()) == 144
    assert (tmp_path / "hub.db").stat().st_mode & 0o777 == 0o600
