"""The commands as a user runs them, on a machine with no RDMA device."""

import gzip
import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from testbed.fabric import PROGRAM
from tests.support.programs import attempt, graylink

# A real check on the Soft-RoCE fabric with 1 ms added from leaf2 to spine1, in format version 1.
RECORDING = Path(__file__).with_name("recording-v1.jsonl.gz")


def flows(lossy_spine=None, sent=1000, leaf="leaf"):
    lines = [{"src": f"gpu{a}/nic0", "dst": f"gpu{b}/nic0", "sport": 50000 + port, "sent": sent,
              "lost": sent // 50 if (a, port % 2 + 1) == (1, lossy_spine) else 0,
              "path": [f"{leaf}{a}", f"spine{port % 2 + 1}", f"{leaf}{b}"]}
             for a in (1, 2, 3) for b in (1, 2, 3) if a != b for port in range(4)]
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def test_a_version_1_recording_gives_its_verdict():
    status, out, _ = attempt("diagnose", "--json", RECORDING)
    verdict = json.loads(out)
    [finding] = verdict["findings"]
    assert (status, verdict["status"], verdict["unobserved"]) == (1, "degraded", [])
    assert finding.items() >= {
        "kind": "link", "from": "leaf2", "to": "spine1", "from_port": "to-spine1",
        "to_port": "to-leaf2", "symptom": "delay", "cause": "added_delay", "alternatives": [],
    }.items()
    assert 900 < finding["added_delay_us"] < 1600


def test_the_report_leads_with_one_sentence_then_evidence_picture_and_steps():
    _, out, _ = attempt("diagnose", "-", stdin=flows(lossy_spine=2))
    assert out == """\
Link leaf1 → spine2 loses 2.0% of packets (confidence 99.9%).

Evidence
  - 80 of 4,000 packets over this link were lost, on 4 of 4 flows
  - the other way along this cable, 0 of 4,000 packets were lost
  - elsewhere 0 of 20,000 packets were lost

Fabric: 24 flows, 24,000 packets
          spine1    spine2
  leaf1   ↑ok ↓ok   ↑LOSS ↓ok
  leaf2   ↑ok ↓ok   ↑ok ↓ok
  leaf3   ↑ok ↓ok   ↑ok ↓ok

  leaf1   gpu1/nic0 ↑ok ↓ok
  leaf2   gpu2/nic0 ↑ok ↓ok
  leaf3   gpu3/nic0 ↑ok ↓ok
  ↑ away from the hosts, ↓ towards them

What to do
  - Drain the link at leaf1, so that traffic takes the other paths: leaf1 keeps 1 of 2 uplinks.
  - Read the CRC and FEC error counters at spine2. If they rise, clean or replace the optics and the
    cable.
  - If they do not, read the discard counters at leaf1.
"""


@pytest.mark.parametrize("records, status, word", [
    (flows(), 0, "healthy"), (flows(2), 1, "degraded"), (flows(sent=3), 3, "unknown"),
    (b"", 3, "unknown"), (gzip.compress(flows(2)), 1, "degraded"),
], ids=["clean", "lossy", "few packets", "empty", "gzipped"])
def test_the_exit_status_follows_the_verdict(records, status, word):
    given, out, _ = attempt("diagnose", "--json", "-", stdin=records)
    assert (given, json.loads(out)["status"]) == (status, word)


def test_a_recording_that_was_cut_off_gives_what_it_has(tmp_path):
    cut = tmp_path / "cut"
    cut.write_bytes(RECORDING.read_bytes()[:-3000])
    status, out, err = attempt("diagnose", cut)
    assert status == 1 and out.startswith("Link leaf2") and "cut off" in err


def test_names_cannot_drive_the_terminal():
    _, out, _ = attempt("diagnose", "-", stdin=flows(2, leaf="\x1b]0;x\x07\n{}"))
    assert out.startswith(r"Link \x1b]0;x\x07\x0a{}1 → spine2") and "\x1b" not in out


def test_an_endless_line_is_refused():
    status, _, err = attempt("diagnose", "-", stdin=gzip.compress(b"{" + b"1" * (65 << 20), 1))
    assert status == 2 and "longer than 64 MiB" in err


@pytest.mark.parametrize("args, complaint", [
    (["diagnose"], "graylink diagnose --help"),
    (["diagnose", "--json", "missing.jsonl"], "cannot open missing.jsonl"),
    (["diagnose", "--topology", "tests", RECORDING], "cannot read tests"),
    (["diagnose", "--json", "LICENSE"], "LICENSE: this is not a file of observations"),
    (["diagnose", "--topology", "LICENSE", RECORDING], "LICENSE: this is not a topology"),
    (["check", "--duration", "10"], "with its unit"),
    (["check", "--tclass", "256"], "from 0 to 255"),
    (["check", "--device", "nonesuch"], 'no RDMA port "nonesuch"'),
    (["check", "--record", "missing/run.jsonl"], "cannot create missing/run.jsonl"),
    (["check", "--rendezvous", "0.0.0.0:28000", "--rank", "0", "--ranks", "2"], "GRAYLINK_TOKEN"),
    (["bisect"], 'there is no command "bisect"; see `graylink --help`'),
    (["chek"], "(did you mean check?)"),
    (["wan", "tpo"], "(did you mean top?); see `graylink wan --help`"),
    (["check", "--durration=5s"], 'no option "--durration" (did you mean --duration?)'),
    (["diagnose", "--topo", "a", "b"], "(did you mean --topology?)"),
    (["doctor", "now"], '"now" is one argument too many'),
])
def test_bad_usage_exits_2_and_says_what_to_do(args, complaint):
    status, out, err = attempt(*args, GRAYLINK_TOKEN="")
    assert (status, out) == (2, "") and complaint in err


@pytest.mark.parametrize("command", ["agent", "hub", "wan top"])
def test_help_fits_a_terminal_and_can_be_asked_for_in_words(command):
    status, out, _ = attempt("help", *command.split())
    assert status == 0 and f"Usage: graylink {command} " in out and "{false}" not in out
    assert max(map(len, out.splitlines())) <= 100


def test_a_check_that_cannot_start_keeps_the_old_recording(tmp_path):
    old = tmp_path / "run.jsonl"
    old.write_text("kept")
    assert attempt("check", "--device", "nonesuch", "--record", old)[0] == 2
    assert old.read_text() == "kept"


def test_a_bundle_has_firmware_and_counters_and_no_address_or_secret(tmp_path):
    device = "class/infiniband/mlx5_0/"
    for path, text in {device + "fw_ver": b"28.39.1002\xff", device + "ports/1/gids/0": b"fe80::77",
                       device + "ports/1/hw_counters/out_of_sequence": b"12",
                       "module/mlx5_core/version": b"24.04", "module/nfs/version": b"1"}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(text + b"\n")
    status, out, _ = attempt("doctor", "--bundle", "--path.sysfs", tmp_path,
                             GRAYLINK_TOKEN="hunter2")
    bundle = json.loads(out)
    assert status == 0 and "hunter2" not in out and "fe80::77" not in out and bundle["sensors"]
    assert bundle["devices"]["mlx5_0"]["fw_ver"].startswith("28.39.1002")
    assert bundle["devices"]["mlx5_0"]["ports"]["1"]["hw_counters"] == {"out_of_sequence": "12"}
    assert bundle["modules"] == {"mlx5_core": {"version": "24.04", "btf": False}}


def test_doctor_explains_every_sensor():
    status, out, _ = attempt("doctor", "--json")
    sensors = {sensor["name"]: sensor for sensor in json.loads(out)["sensors"]}
    assert status == 0 and {"RDMA probes", "path tracing"} <= sensors.keys()
    assert all(sensor["details"] for sensor in sensors.values())


def test_a_page_is_whole_even_if_the_verdicts_reader_has_gone(tmp_path):
    page = tmp_path / "page.html"
    page.write_text("old")
    assert attempt("diagnose", "--html", page, "absent")[0] == 2 and page.read_text() == "old"
    reader, writer = os.pipe()
    os.close(reader)
    subprocess.run(["stdbuf", "-o0", PROGRAM, "diagnose", "--html", page, RECORDING], stdout=writer,
                   env={**os.environ, "ASAN_OPTIONS": "verify_asan_link_order=0"})
    os.close(writer)
    assert page.read_text().rstrip().endswith("</html>") and list(tmp_path.iterdir()) == [page]


def test_what_is_given_twice_counts_once(tmp_path):
    down = b'{"kind": "counters", "nic": "gpu1/nic0", "counts": {"link_downs": 1}}\n'
    text = down + flows() * 3
    for name, content in {"a": text, "a.gz": gzip.compress(text), "begun": down + flows() * 2,
                          "other": down + flows() * 2 + flows(sent=7)}.items():
        (tmp_path / name).write_bytes(content)
    once = attempt("diagnose", "--json", tmp_path / "a")
    assert once[0] == 0
    for names in ["a", "a"], ["a.gz", "a"], ["begun", "a", "a.gz"]:
        status, out, err = attempt("diagnose", "--json", *(tmp_path / it for it in names))
        assert (status, out) == once[:2] and err.count("leaving out") == len(names) - 1
    assert "flap" in attempt("diagnose", "--json", tmp_path / "a", tmp_path / "other")[1]


def test_junit_has_a_failure_for_a_finding_and_an_error_for_too_little_evidence(tmp_path):
    def results(*files, status):
        graylink("diagnose", "--junit", tmp_path / "junit.xml", *files, status=status,
                 stdin='{"src": "<a\\"", "dst": "b", "sent": 1}')
        return [it.tag for it in ElementTree.parse(tmp_path / "junit.xml").iterfind("testcase/*")]

    assert results(RECORDING, status=1) == ["failure"]
    assert results("-", status=3) == ["error"]
