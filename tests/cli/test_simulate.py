"""graylink simulate, with diagnose between its two halves."""

import json

import pytest

from tests.support.programs import graylink


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulate") / "new" / "run"
    graylink("simulate", "--output", folder, "--duration", "5s", "--seed", "3",
             "--fault", "delay:20us", "--fault", "loss:10%", "--fault", "delay:10ns")
    return folder


@pytest.fixture(scope="module")
def verdict(run):
    return graylink("diagnose", "--json", "--topology", run / "topology.json",
                    run / "observations.jsonl", status=1).stdout


def score(run, verdict):
    return json.loads(graylink("simulate", "--json", "--truth", run / "truth.json", "--score", "-",
                               stdin=verdict).stdout)


def test_the_faults_above_the_floor_are_found_and_scored(run, verdict):
    result = score(run, verdict)
    assert (result["required"], result["complaints"]) == (2, [])
    assert result["exact"] == {"precision": 1, "recall": 1, "found": 2, "wrong": 0}


def test_a_wrong_verdict_is_told_what_is_wrong(run, verdict):
    wrong = json.loads(verdict)
    wrong["findings"][0]["to"] = "\x1b[2Jelsewhere"
    wrong["findings"][0]["alternatives"] = []
    result = score(run, json.dumps(wrong))
    assert (result["exact"]["precision"], result["exact"]["recall"]) == (0.5, 0.5)
    assert [line.split(":")[0] for line in result["complaints"]] == ["missed", "false"]
    text = graylink("simulate", "--truth", run / "truth.json", "--score", "-",
                    stdin=json.dumps(wrong)).stdout
    assert "1 false finding" in text and "\x1b" not in text


def test_a_verdict_pasted_from_a_windows_terminal_scores_the_same(run, verdict, tmp_path):
    pasted = f"$ graylink diagnose --json\n{verdict}\n$ ".replace("\n", "\r\n")
    (tmp_path / "verdict").write_bytes(pasted.encode("utf-16"))
    result = graylink("simulate", "--json", "--truth", run / "truth.json",
                      "--score", tmp_path / "verdict")
    assert json.loads(result.stdout) == score(run, verdict)


def test_every_option_gives_records_that_diagnose_reads(tmp_path):
    truth = graylink("simulate", "--output", tmp_path, "--fabric", "fat-tree:4", "--parallel", "2",
                     "--missing", "10", "--mixed-speeds", "--longest-cable", "200", "--counters",
                     "--paths", "half", "--passive-flows", "50", "--software-clock", "--totals",
                     "--clock-offsets", "--random-faults", "2", "--fault", "dead-agent",
                     "--duration", "4s", "--rate", "100", "--json").stdout
    assert truth == (tmp_path / "truth.json").read_text()
    assert len(json.loads(truth)["faults"]) == 3
    lines = [json.loads(line) for line in (tmp_path / "observations.jsonl").open()]
    assert {line.get("kind") for line in lines} == {None, "probe", "counters", "absent"}
    assert not any("t" in line for line in lines)
    graylink("diagnose", "--topology", tmp_path / "topology.json", tmp_path / "observations.jsonl",
             status=1)


@pytest.mark.parametrize("flags, complaint", [
    ("--fabric torus:4", "there is no fabric"),
    ("--fabric fat-tree:5", "in steps of 2"),
    ("--fabric leaf-spine:4", "give spines from 1"),
    ("--fabric clos:99999999999999999999", "give NICs from"),
    ("--fault gremlin", "give one of delay, loss"),
    ("--fault delay:5", "such as 5us"),
    ("--fault loss:101%", "such as 0.5%"),
    ("--fault loss:nan%", "such as 0.5%"),
    ("--fault flap:3", "takes none"),
    ("--fault loss@9s-2s", "bad time"),
    ("--fault loss@1m", "after the run"),
    ("--random-faults 100", "no room"),
    ("--paths some", "give exact, half"),
    ("--duration 1500ms", "whole seconds"),
    ("--score -", "one of two things"),
])
def test_a_bad_request_is_refused_before_anything_is_written(tmp_path, flags, complaint):
    result = graylink("simulate", "--output", tmp_path / "run", *flags.split(), status=2)
    assert complaint in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("text, complaint", [
    ("", "holds no JSON object"),
    ('{"findings": []}', 'no "faults"'),
    ('{"version": 2, "faults": []}', "newer graylink"),
    ('{"version": 1, "faults": [{"fault": "loss", "above_floor": true, "places": []}]}',
     "faults[0].places"),
    ('\n{"version": 1,', "truth:"),
])
def test_a_bad_truth_is_refused(tmp_path, text, complaint):
    (tmp_path / "truth").write_text(text)
    result = graylink("simulate", "--truth", tmp_path / "truth", "--score", "-",
                      stdin='{"findings": []}', status=2)
    assert complaint in result.stderr


def test_explain_says_what_each_pass_changed_and_leaves_the_json_alone(run, verdict):
    explained = graylink("diagnose", "--explain", "--json", "--topology", run / "topology.json",
                         run / "observations.jsonl", status=1)
    assert explained.stdout == verdict
    assert "merge-windows:\n  changed #" in explained.stderr
    assert "cause undetermined → added_delay" in explained.stderr
