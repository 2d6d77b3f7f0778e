"""A hub's memory of its cables: incidents, tickets and early warnings."""

import csv
import json
import time

import pytest
from hub_support import UPLINK, batch, posting

from testbed.services import until
from tests.support.programs import attempt, graylink, report

DAY = 86_400
SERIAL = "=<b>SN1"


def port(name="swp2", **fields):
    record = {"kind": "counters", "switch": "leaf1", "port": name} | fields
    return json.dumps(record).encode() + b"\n"


def test_bursts_are_one_cables_incidents_and_make_a_ticket(start, tmp_path):
    def outcomes():
        return [it["outcome"] for it in hub.get("/api/v1/history")["incidents"]]

    hub = start()
    hub.post(port(module={"name": "ACME DR4", "serial": SERIAL}))
    with posting(hub, batch(UPLINK)):
        until(lambda: outcomes() == ["open"])
    with posting(hub, batch()):
        until(lambda: outcomes() == ["recovered"], pause=0.5)
    with posting(hub, batch(UPLINK[::-1])):
        until(lambda: outcomes() == ["open", "recovered"])
        assert "the second time this week" in graylink("status", "--hub", hub.url, status=1).stdout
    assert hub.stop() == 0
    hub.restart()

    history = report("history", "--hub", hub.url, "--since", "1h", "--link", "SPINE2, leaf1:swp2")
    [cable] = history["cables"]
    assert (cable["a"], cable["b"], cable["incidents"], cable["suspect"]) == (*UPLINK, 2, True)
    assert history["incidents"][1]["loss_rate"] == pytest.approx(0.05, rel=0.2)
    assert report("history", "--hub", hub.url, "--until", "1h")["incidents"] == []
    assert report("history", "--hub", hub.url, "--link", "leaf2,spine2")["incidents"] == []
    rows = csv.DictReader(graylink("history", "--hub", hub.url, "--csv").stdout.splitlines())
    assert [(it["id"], it["outcome"]) for it in rows] == [("2", "open"), ("1", "recovered")]

    ticket = graylink("status", "--hub", hub.url, "--finding", "#1", "--html", tmp_path / "ticket")
    for part in "At leaf1, port swp2", SERIAL, "#2 since", "keeps 1 of 2 uplinks", "check --link":
        assert part in " ".join(ticket.stdout.split())
    assert "&lt;b&gt;SN1" in (tmp_path / "ticket").read_text()


def test_what_is_not_known_is_refused_with_a_remedy(start):
    hub = start()
    for words, remedy in ((["history", "--link", "leaf1"], "leaf1,spine2"),
                          (["history", "--link", "leaf1,leaf9"], "check the names"),
                          (["history", "--since", "soon"], "--since"),
                          (["status", "--finding", "7"], "graylink history")):
        status, out, err = attempt(*words, "--hub", hub.url)
        assert (status, out) == (2, "") and remedy in err


def test_a_fading_module_and_a_daily_link_down_add_up_but_fail_no_prolog(start):
    hub = start()
    for age in range(60, 0, -1):
        lines = b"".join(
            port(f"swp{n}", t=time.time() - age * DAY, interval_s=1,
                 counts={"link_downs": int(n == 1 and age < 5)},
                 rx_light={"dbm": -2, "low_dbm": -8, "high_dbm": 4},
                 module={"name": "ACME DR4", "rx_dbm": [-2, -2 - (n == 2) * (60 - age) / 15]})
            for n in range(1, 9))
        assert hub.request(f"/api/v1/observations?age={age * DAY}", lines)[0] == 200
    until(lambda: hub.verdict().get("suspects"))
    assert "leaf1:swp1 ↔ spine1 has had 4 link-downs" in attempt("status", "--hub", hub.url).stdout
    [risk] = report("history", "--hub", hub.url, "--at-risk")["at_risk"]
    assert (risk["a"], risk["b"]) == UPLINK and 20 < risk["days_left"] < 45
    assert "dimmest lane" in graylink("history", "--hub", hub.url, "--at-risk").stdout
    assert hub.verdict()["findings"] == []


def test_a_link_that_flows_turn_out_to_go_round_has_not_recovered(start):
    def outcome_is(wanted):
        return [it["outcome"] for it in hub.get("/api/v1/history")["incidents"]] == [wanted]

    hub = start()
    traced_again = b"".join(it for it in batch().splitlines(True) if b'leaf1", "spine2' not in it)
    for lines, outcome in ((batch(UPLINK), "open"), (batch(), "recovered"),
                           (traced_again, "unmeasured"), (batch(), "recovered")):
        with posting(hub, lines):
            until(lambda it=outcome: outcome_is(it), pause=0.5)
