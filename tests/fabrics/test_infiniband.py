"""The output of the real InfiniBand tools, on a simulated subnet."""

import itertools
import re

import pytest
from fabrics_support import has_note, only_finding, saved, suspects

from testbed.infiniband import running_subnet
from tests.support.programs import diagnose, graylink, report

HOSTS = [f"gpu{n}" for n in range(1, 7)]


@pytest.fixture
def subnet():
    with running_subnet() as running:
        yield running


@pytest.fixture
def cabling(subnet, tmp_path):
    return saved(tmp_path, "cabling", subnet.run("ibnetdiscover"))


def lid_of(cabling, name):
    return re.search(rf'"{name}[^"]*" lid (\d+)', cabling.read_text())[1]


def survey(subnet, *flags):
    return subnet.run("ibqueryerrors", "--skip-sl", *flags)  # no subnet manager is left to ask


@pytest.mark.parametrize("tool", ["ibqueryerrors", "ibqueryerrors --data -r", "perfquery"])
def test_rising_symbol_errors_are_named_by_switch_and_port(subnet, cabling, tmp_path, tool):
    def read():
        if tool == "perfquery":
            return "".join(subnet.run(tool, "-l", "-a", lid_of(cabling, switch))
                           for switch in ("leaf1", "spine2"))
        return survey(subnet, *tool.split()[1:])

    subnet.set_counter("leaf1", 6, "SymbolErrorCounter", 9000)  # old, and no longer rising
    before = saved(tmp_path, "before", read())
    assert diagnose(cabling, before, saved(tmp_path, "same", read()))["findings"] == []

    subnet.set_counter("spine2", 3, "SymbolErrorCounter", 700)
    after = saved(tmp_path, "after", read())
    finding = only_finding(diagnose("--topology", cabling, before, after))
    assert suspects(finding) == {("leaf3", "spine2", "3")}
    assert (finding["from_port"], finding["cause"]) == ("6", "corruption")
    assert finding["evidence"][0].startswith("spine2 port 3 counted 700 symbol errors")

    pasted = "\ufeffroot@gpu1:~# " + tool + "\n" + before.read_text() + "\n" + after.read_text()
    paste = saved(tmp_path, "paste", pasted.replace("\n", "\r\n"))
    assert only_finding(diagnose(cabling, paste)) == finding
    ports = report("counters", before, after)["ports"]
    assert [p["port"] for p in ports if p["counts"]["symbol_errors"] == 700] == [3]


def test_an_adapters_first_errors_rise_from_a_clean_survey(subnet, cabling, tmp_path):
    clean = saved(tmp_path, "clean", survey(subnet))
    subnet.set_counter("gpu4 mlx5_0", 1, "PortRcvErrors", 80)
    later = saved(tmp_path, "later", survey(subnet))
    finding = only_finding(diagnose(cabling, clean, later))
    assert suspects(finding) == {("leaf2", "gpu4/mlx5_0", "1")}
    assert diagnose(cabling, later)["findings"] == []


def test_errors_that_a_survey_hid_are_not_taken_for_zero(subnet, cabling, tmp_path):
    subnet.set_counter("spine1", 1, "SymbolErrorCounter", 500)
    limits = saved(tmp_path, "limits", "SymbolErrorCounter=1000\n")
    shown = saved(tmp_path, "shown", survey(subnet))
    for flags in (["--suppress", "SymbolErrorCounter"], ["--threshold-file", limits]):
        hidden = saved(tmp_path, "hidden", survey(subnet, *flags))
        assert diagnose(cabling, hidden, shown)["findings"] == [], flags


def test_paths_come_from_the_forwarding_tables(subnet, cabling, tmp_path):
    """ibtracert tells the truth, from which losses are made up. graylink gets only the tables."""
    def crosses(src, dst):
        trace = subnet.run("ibtracert", lid_of(cabling, src), lid_of(cabling, dst))
        return re.search(r'"leaf2"\n.*"spine1"', trace) is not None

    guids = dict(re.findall(r'\((\w+)\)\s+# "(gpu\d) ', cabling.read_text()))
    records = [{"kind": "nic", "name": f"node-{host}", "guid": guid.zfill(16)}
               for guid, host in guids.items()]
    records += [{"src": f"node-{src}", "dst": f"node-{dst}", "sent": 10_000,
                 "lost": 300 if crosses(src, dst) else 0}
                for src, dst in itertools.permutations(HOSTS, 2)]
    flows = saved(tmp_path, "flows", records)
    assert len(suspects(only_finding(diagnose(cabling, flows)))) > 1

    switches = ("leaf1", "leaf2", "leaf3", "spine1", "spine2")
    one_by_one = [subnet.run("ibroute", lid_of(cabling, switch)) for switch in switches]
    for tables in (subnet.run("dump_fts"), subnet.run("dump_fts", "-n"), "".join(one_by_one)):
        verdict = diagnose(cabling, saved(tmp_path, "tables", tables), flows)
        assert suspects(only_finding(verdict)) == {("leaf2", "spine1", "2")}
    partial = saved(tmp_path, "tables", "".join(one_by_one[1:]))
    assert has_note(diagnose(cabling, partial, flows), "The forwarding tables give no path")


def test_damaged_output_is_refused_by_its_line(subnet, cabling, tmp_path):
    subnet.set_counter("spine1", 1, "SymbolErrorCounter", 500)
    for text, complaint in [
            (subnet.run("dump_fts").replace("0x0002 0", "0x0002 x", 1), "bad:5: "),
            (survey(subnet).replace("1: [SymbolErrorCounter == 500]", "1: [Symbol"), "bad:3: "),
            (subnet.run("perfquery", 2, 1).replace("....0\n", "....-\n", 1), "bad:4: ")]:
        bad = saved(tmp_path, "bad", text)
        assert complaint in graylink("diagnose", cabling, bad, status=2).stderr
    tables = saved(tmp_path, "tables", subnet.run("dump_fts"))
    assert "ibnetdiscover" in graylink("diagnose", tables, status=2).stderr
