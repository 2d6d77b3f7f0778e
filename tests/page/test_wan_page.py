"""The WAN's page in Chromium, against the command's answers."""

import base64
import json
import random
import shlex
import signal
import time
from contextlib import contextmanager
from urllib.parse import urlencode

import pytest
from page_support import HOSTILE
from selenium.webdriver import ActionChains

from testbed import wan_case
from testbed.fabric import ROOT
from testbed.services import Service, until
from tests.support.programs import RELEASE, report, run

SITES = """sites: {chicago: 10.1.0.0/16, nyc: 10.2.0.0/16, london: 10.3.0.0/16}
circuits:
  east: {between: [chicago, nyc], capacity: 8mbit}
  ocean: {between: [nyc, london], capacity: 8mbit}"""
FULL = 60e6  # bytes a minute
EAST = {"from_site": "nyc", "to_site": "chicago", "peer": "10.2.0.9"}
OCEAN = {"from_site": "london", "to_site": "nyc", "peer": "10.3.0.9"}


@contextmanager
def hub_with(folder, minutes):
    """`minutes` are the usage rows and the circuits' octets of the minutes up to this one."""
    (folder / "sites.yaml").write_text(SITES)
    with Service("hub", "--db", folder / "hub.db", "--sites", folder / "sites.yaml") as hub:
        hub.wait().first = (int(time.time()) // 60 - len(minutes)) * 60
        for n, (usage, octets) in enumerate(minutes):
            batch = {"version": 1, "id": n + 1, "t": hub.first + 60 * n, "slot_s": 60,
                     "usage": usage,
                     "octets": [{"circuit": name, "from_site": site, "seconds": 60, "octets": count,
                                 "bits_per_second": 8e6} for (name, site), count in octets.items()]}
            assert hub.request("/api/v1/wan/batches", json.dumps(batch).encode())[0] == 200
        yield hub


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """The ocean is busier overall. Ten minutes ago, a workflow of 200 files filled the east."""
    def minute(is_full):
        usage = [EAST | {"user": f"user{n}", "program": "cp", "via": "tcp", "bytes": FULL * 0.02}
                 for n in range(6)]
        usage += [EAST | {"user": "alice", "workflow": "align", "program": "bwa", "via": "nfs",
                          "server": "filer", "file": f"/ref/{n}", "bytes": FULL * 0.004}
                  for n in range(200 * is_full)]
        usage.append(OCEAN | {"user": "user1", "program": "rsync", "via": "tcp",
                              "bytes": FULL * 0.3})
        return usage, {("east", "nyc"): FULL * (0.97 if is_full else 0.126),
                       ("ocean", "london"): FULL * 0.7}

    with hub_with(tmp_path_factory.mktemp("wan"), [minute(n >= 30) for n in range(40)]) as it:
        yield it.restart()  # so that it diagnoses them now


def total(page):
    page.wait("#wan-total")
    return int(page.each("#wan-total", "e.dataset.bytes")[0])


def test_it_opens_on_the_full_link_and_names_the_owner_of_many_files(page, hub):
    page.open(f"{hub.url}/wan", width=375)
    page.wait("#wan-sentence h1", "nyc → chicago (east) has been full since")
    page.wait("#wan-sentence h1", "alice · align rose by")
    assert page.each(".layers span")[0] == "alice · align"
    assert page.each("#wan-top [data-bytes]", "e.getBoundingClientRect().right < 375")[1]
    [finding] = until(lambda: hub.verdict()["findings"])
    assert "alice" in next(it for it in finding["evidence"] if "user" in it or "alice" in it)

    everything = total(page)
    page.click("#wan-top td a")
    page.wait(".filters", "user=alice")
    assert total(page) < everything
    page.click("#wan-chart a[href*='last=21600']")
    page.wait("#wan-chart [aria-current]", "6 h")
    page.wait("#wan-chart h2", "east")
    assert {"since", "circuit=east"} < set(page.each("#permalink", "e.hash")[0].replace(
        "since=", "since&").split("&"))
    page.open("about:blank")


def test_its_totals_are_the_commands_for_any_filters_and_range(page, hub):
    rng = random.Random(1)
    filters = ["user=alice", "user=user1", "user=user2", "via=tcp", "program=cp", "to_site=chicago",
               "workflow=align", "file=/ref/7"]
    totals = set()
    for _ in range(12):
        since, end = sorted(hub.first + it for it in rng.sample(range(-100, 2500), 2))
        flags = [("since", since), ("until", end), ("by", rng.choice(["user", "via", "file"])),
                 *(("where", it) for it in rng.sample(filters, rng.randint(1, 2)))]
        page.open(f"{hub.url}/wan#{urlencode(flags)}")
        answer = report("wan", "top", "--hub", hub.url, *(f"--{key}={it}" for key, it in flags))
        assert total(page) == answer["total_bytes"], flags
        assert page.each("#wan-top td [data-bytes]", "+e.dataset.bytes") == [
            it["bytes"] for it in answer["rows"][:50]]
        totals.add(answer["total_bytes"])
    assert len(totals) > 6
    page.open("about:blank")


def test_a_drag_chooses_a_range_and_the_page_gives_the_command_for_it(page, hub):
    page.open(f"{hub.url}/wan")
    everything = total(page)
    chart = page.driver.find_element("css selector", ".stacked")
    ActionChains(page.driver).drag_and_drop_by_offset(chart, 200, 0).perform()
    until(lambda: 0 < total(page) < everything)
    words = shlex.split(page.each("#wan-top .command")[0])[1:]
    assert report(*words, "--hub", hub.url)["total_bytes"] == total(page)
    page.open("about:blank")


def test_a_slot_that_is_not_over_makes_no_change(tmp_path):
    with hub_with(tmp_path, [([EAST | {"user": "bob", "bytes": 6000}], {})] * 15) as hub:
        [row] = report("wan", "top", "--hub", hub.url, "--last=5m", "--by=user")["rows"]
    assert row["change_bytes"] == 0 < row["bytes"]


def test_what_nobody_owns_is_shown(page, hub):
    page.open(f"{hub.url}/wan#circuit=ocean&from=london")
    page.wait("#wan-top td", "nobody, on london → nyc")
    page.wait(".layers span", "nobody's")
    page.wait("#wan-coverage .faulty", "45%")
    page.open("about:blank")


def test_names_stay_text_a_card_closes_and_a_hung_hub_is_noticed(page, tmp_path):
    row = EAST | {"user": HOSTILE + "\u202e\n\x9b", "program": "cp", "bytes": 999.7e6}
    with hub_with(tmp_path, [([row], {("east", "nyc"): 0})]) as hub:
        page.open(f"{hub.url}/wan#by=user,program")
        page.wait("#wan-top td", HOSTILE + r"\xe2\x80\xae\x0a\xc2\x9b")
        page.wait("#wan-total", "1 GB")
        page.wait("#wan-coverage", "the switch counted 0")
        page.click("#wan-top a[href*='program=cp']")
        page.wait("#wan-peers td", "10.2.0.9")
        page.click("#wan-peers .close")
        until(lambda: page.each("#wan-peers", "e.hidden") == [True])
        hub.process.send_signal(signal.SIGSTOP)
        page.click("#wan-chart a[href*='last=21600']")
        page.wait("#warning", "These figures are of")
        page.open("about:blank")


def test_the_testbeds_nfs_case_is_answered_by_the_page(page, tmp_path):
    script = """scripts/testbed.sh up wan >&2
                /usr/bin/python3 -B -m testbed.wan_case 300 /tmp/wan.db >&2
                base64 /tmp/wan.db"""
    ledger = run(ROOT / "scripts/vm.sh", "sh", "-ec", script, GRAYLINK_PROGRAM=RELEASE).stdout
    (tmp_path / "wan.db").write_bytes(base64.b64decode(ledger))
    (tmp_path / "sites.yaml").write_text(
        "{sites: {chicago: 10.1.0.0/16, nyc: 10.2.0.0/16}, slot: 1s,"
        " circuits: {chi-nyc: {between: [chicago, nyc]}}}")
    with Service("hub", "--db", tmp_path / "wan.db", "--sites", tmp_path / "sites.yaml") as hub:
        page.open(f"{hub.wait().url}/wan#circuit=chi-nyc&from=nyc")
        page.wait("#wan-top h2", "nyc → chicago")
        page.wait("#wan-top tbody tr:first-child", wan_case.WORKFLOW)
        page.click("#wan-top tbody tr:first-child a[href*='where=workflow']")
        page.wait("#wan-top tbody tr:first-child", wan_case.FILE)
        assert total(page) == pytest.approx(300 * wan_case.FILE_BYTES, rel=0.05)
        page.open("about:blank")
