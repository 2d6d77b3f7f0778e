"""What a hub says when it sees little, when much is broken, and when it is behind."""

import json

from hub_support import LEAF, UPLINK, batch, links

from testbed.services import receiver, until
from tests.support.programs import attempt


def only(lines, keep):
    return b"".join(it for it in lines.splitlines(True) if keep(json.loads(it)))


def test_status_says_what_is_missing_in_its_first_line(start):
    hub = start()
    hub.post(only(batch(), lambda it: len(it["path"]) == 1))
    status, out, _ = attempt("status", "--hub", hub.url)
    assert status == 3 and "only 18 of the 30 links" in out.splitlines()[0]


def test_a_host_is_healthy_only_if_each_of_its_nics_is_observed(start):
    hub = start()
    spare = {"kind": "topology", "hosts": [{"name": "gpu1", "nics": [{"name": "gpu1/nic1"}]}],
             "switches": [{"name": "leaf2"}], "links": [{"a": "gpu1/nic1", "b": "leaf2"}]}
    hub.post(json.dumps(spare).encode() + b"\n" + batch())
    statuses = [attempt("status", "--hub", hub.url, "--host", it)[0] for it in ("gpu1", "gpu2")]
    assert statuses == [3, 0]


def test_many_findings_are_one_line_and_one_call(start):
    lossy = [(nic, leaf) for nic, leaf in LEAF.items() if nic[3] in "12457"]
    with receiver() as (url, calls):
        hub = start("--webhook", url)
        hub.post(batch(*lossy))
        assert sorted(links(hub.verdict())) == lossy
        assert attempt("status", "--hub", hub.url)[1].startswith("5 links of NICs lose ")
        call = json.loads(until(lambda: calls)[0][2])
    assert sorted(links({"findings": [call["finding"], *call["others"]]})) == lossy


def test_a_drained_link_is_unmeasured_until_it_is_seen_clean(start):
    def post_until_call(lines, count):
        until(lambda: hub.post(lines) and len(calls) >= count, pause=1)
        call = json.loads(calls[count - 1][2])
        return call["event"], call["finding"]["outcome"], call["text"].split()[0]

    with receiver() as (url, calls):
        hub = start("--webhook", url)
        assert post_until_call(batch(UPLINK), 1) == ("opened", "open", "Link")
        drained = only(batch(), lambda it: tuple(it["path"][:2]) != UPLINK)
        assert post_until_call(drained, 2) == ("closed", "unmeasured", "Unmeasured:")
        assert hub.stop() == 0
        assert any("Nothing has been measured" in it for it in hub.restart().verdict()["notes"])
        assert post_until_call(batch(), 3) == ("closed", "recovered", "Cleared:")


def test_an_answer_that_cannot_wait_says_how_far_behind_it_is(start):
    hub = start("--verdict.wait", "1ms")
    assert until(lambda: hub.post(batch()) and hub.verdict()["pending_batches"])
    assert until(lambda: (it := hub.verdict())["pending_batches"] == 0 and it)["age_s"] >= 0
