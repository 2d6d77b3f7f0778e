"""The page in Chromium: as a file, and live from a real hub."""

import json
import math
import time

import pytest
from page_support import HOSTILE, RECORDING, Hub, probes
from selenium.webdriver import Keys

from tests.support.programs import VERDICTS, attempt, graylink


def written(folder, *args, stdin=b""):
    graylink("diagnose", "--html", folder / "page.html", *args, stdin=stdin, status=VERDICTS)
    return (folder / "page.html").as_uri()


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return written(tmp_path_factory.mktemp("recorded"), RECORDING)


MIDDLE = "(({x, y, width, height}) => [x + width / 2, y + height / 2])(e.getBoundingClientRect())"


def test_a_file_shows_the_finding_and_an_arrow_the_right_way(page, recorded):
    page.open(recorded)
    page.wait("#summary h1", "Link leaf2 (port to-spine1) → spine1 (port to-leaf2) adds")
    page.wait(".finding.open ol", "Drain the link")
    page.wait(".mark")
    boxes = dict(zip(page.labels(".box"), page.each(".box", MIDDLE)))
    [head] = page.each(".mark .head", MIDDLE)
    assert min(boxes, key=lambda name: math.dist(boxes[name], head)) == "spine1"
    assert len(page.each(".bundle")) == 12
    page.wait("#history .moment")
    page.wait("#heat .cell")
    hot = page.labels("#heat .cell:has(.level2, .level3, .level4)")
    assert hot and all("leaf2" in label for label in hot)
    assert page.driver.execute_script("return performance.getEntriesByType('resource')") == []


def test_the_keyboard_alone_reaches_a_switch_and_a_cable(page, recorded):
    page.open(recorded)
    page.wait(".scene")
    for _ in range(12):
        if not page.each(".scene:focus"):
            page.press(Keys.TAB)
    page.press(Keys.DOWN, Keys.DOWN, Keys.END)
    page.wait("#tip", "leaf3")
    page.press(Keys.ENTER)
    page.wait("#cables h2", "Cables of leaf3")
    page.press("/", "GPU1/", Keys.ENTER)
    page.wait("#fabric .trail", "gpu1/")
    page.driver.back()
    page.wait("#cables h2", "leaf3")
    page.driver.find_element("css selector", "#cables a").send_keys(Keys.ENTER)
    page.wait("#history h2", "leaf3")


def test_it_follows_the_systems_theme_and_fits_a_phone(page, recorded):
    def brightness():
        [colour] = page.each("body", "getComputedStyle(e).backgroundColor.match(/\\d+/)[0]")
        return int(colour)

    page.open(recorded, width=375, scheme="dark")
    page.wait("#heat .cell")
    assert brightness() < 40
    assert page.each("html", "e.scrollWidth <= e.clientWidth") == [True]
    page.click("#theme")
    assert brightness() > 200
    page.click("#theme")


def test_names_stay_text(page, tmp_path):
    page.open(written(tmp_path, "-", stdin=probes(slow=True, leaf=HOSTILE + "\u202e")))
    name = HOSTILE + r"\xe2\x80\xae2"
    page.wait("#summary h1", f"Link {name} → spine1")
    page.click(".finding .button")
    page.wait("#cables h2", f"Cables of {name}")
    assert page.each("img") == [] and page.driver.title == "Degraded · graylink"

    # Were a name ever to become markup, the policy would still stop it.
    page.each("body", "e.append(Object.assign(document.createElement('script'), "
                      "{text: 'document.body.id = 1'}))")
    assert page.each("body", "e.id") == [""] and "Content Security Policy" in page.errors()[0]


def test_no_evidence_is_unknown_and_not_healthy(page, tmp_path):
    topology = tmp_path / "topology.json"
    topology.write_text(json.dumps({
        "hosts": [{"name": f"h{n}", "nics": [{"name": f"h{n}/nic0"}]} for n in range(8)],
        "switches": [{"name": "leaf1"}],
        "links": [{"a": f"h{n}/nic0", "b": "leaf1"} for n in range(8)]}))
    page.open(written(tmp_path, "--topology", topology, "-"))
    page.wait(".status", "Unknown")
    page.wait("#unobserved", "1 to 10 of 16")
    assert len(page.each(".bundle.unobserved")) == 8
    page.click("#unobserved .button[href]")
    page.wait("#unobserved", "11 to 16 of 16")


def test_a_large_fabric_is_grouped_and_opens_down_to_a_switch(page, tmp_path):
    graylink("simulate", "--output", tmp_path, "--fabric", "leaf-spine:40x2", "--totals",
             "--duration", "10s", "--fault", "delay:50us")
    page.open(written(tmp_path, "--topology", tmp_path / "topology.json",
                      tmp_path / "observations.jsonl"))
    page.wait(".mark")
    assert len(page.each(".box")) < 70
    page.click(".box:has(.behind)")
    page.wait("#fabric .trail", "…")
    page.click(".box:not(.nic):not(:has(.behind))")
    page.wait("#cables h2", "Cables of")
    page.click("#heat a.cell:has(.level4)")
    page.wait("#heat .trail", "One block")


def test_html_never_overwrites_an_input_and_fails_before_the_work(tmp_path):
    records = tmp_path / "run.jsonl"
    records.write_bytes(probes())
    (tmp_path / "alias").symlink_to(records)
    for target, message in ((tmp_path / "alias", "would overwrite"), ("-", "name a file"),
                            (tmp_path / "no" / "page.html", "name a file in a folder")):
        result = attempt("diagnose", "--html", target, records)
        assert (result.returncode, result.stdout) == (2, "") and message in result.stderr
    assert records.read_bytes() == probes()


def test_live_it_asks_for_the_token_follows_a_fault_and_says_when_it_is_stale(page, tmp_path):
    (tmp_path / "write").write_text("the-token-of-the-agents")
    (tmp_path / "read").write_text("the-token-of-the-people")
    hub = Hub(tmp_path, "--token-file", tmp_path / "write", "--read-token-file", tmp_path / "read",
              token="the-token-of-the-agents", leaf=HOSTILE)
    with hub:
        page.open(hub.url)
        page.wait("#token:focus")
        page.press("wrong", Keys.ENTER)
        page.wait("#token-problem", "did not accept")
        page.press("the-token-of-the-people", Keys.ENTER)
        page.wait(".status", "Healthy")
        assert all("401" in error for error in page.errors())

        page.each("#agents-filter", "e.focus()")
        hub.faults["slow"] = True
        page.wait("#summary h1", f"Link {HOSTILE}2 → spine1 adds")
        page.wait(".tag", "µs")
        page.wait("#history h2", "At fault")
        page.wait("#history .moment")
        assert page.each("#agents-filter:focus") and page.errors() == []

        hub.kill()
        page.wait("#warning", "The hub does not answer. This is how things stood at")
        assert page.driver.title.startswith("Stale") and page.each(".mark")
        hub.restart()
        page.wait("#pulse", "Live")
        assert page.each("#warning") == [""]
        page.driver.get("about:blank")
    assert all("Failed to load resource" in error for error in page.errors())


def test_a_finding_is_silenced_by_its_id_and_has_a_ticket_after_it_has_cleared(page, tmp_path):
    with Hub(tmp_path, slow=True, token="secret", environment={"GRAYLINK_TOKEN": "secret"}) as hub:
        page.open(hub.url, width=375)
        page.wait("#token:focus")
        page.press("secret", Keys.ENTER)
        page.wait("#summary h1", "adds")
        hub.faults["lossy"] = True
        page.wait("#summary h1", "loses")
        assert page.each(".finding .number") == ["2", "1"], "the worse one is first"
        page.click("[data-silence]")
        page.wait("#summary h1", "adds")
        assert [it["id"] for it in hub.verdict()["findings"] if "silenced" in it] == [2]

        hub.faults["slow"] = False
        page.wait("#incidents tr", "Recovered")
        page.click("#incidents tbody tr:last-child a")
        page.wait("#record h2", "Ticket for finding #1")
        page.wait("#record", "At leaf2")
        assert not [it for it in page.each(".finding.open, #record") if "Drain the" in it]
        assert page.each("html", "e.scrollWidth <= e.clientWidth") == [True]

        page.open(f"{hub.url}/#until={time.time() - 3600:.0f}")
        page.wait("#incidents", "There was none")
        page.open(f"{hub.url}/#finding=99")
        page.wait("#record", "no finding 99")
        assert page.each(".finding.open") == [] and all(" 40" in it for it in page.errors())
        page.open("about:blank")


def test_loss_on_the_way_back_is_drawn_on_the_way_back(page, tmp_path):
    page.open(written(tmp_path, "-", stdin=probes(lossy=True) * 3) + "#heat=loss")
    page.wait("#heat .cell")
    hot = page.labels("#heat .cell:has(.level2, .level3, .level4)")
    assert hot and all("→ leaf3" in label for label in hot)


def test_search_knows_a_hosts_full_name_and_a_port(page, recorded):
    page.open(recorded)
    page.wait(".scene")
    page.press("/", "gpu3.example.com", Keys.ENTER)
    page.wait("#fabric .trail", "gpu3")
    page.press("/", "leaf3:to-spine2", Keys.ENTER)
    page.wait("#cables h2", "leaf3")


def test_failed_rdma_calls_are_listed(page, tmp_path):
    with Hub(tmp_path) as hub:
        hub.post(json.dumps({"event": "error", "kind": "trace", "verb": "reg_mr", "errno": "EIO",
                             "host": "gpu1", "function": HOSTILE}).encode())
        page.open(hub.url)
        page.wait("#drivers td", f"reg_mr failed with EIO in {HOSTILE}: 1 time on 1 host")
        page.open("about:blank")
