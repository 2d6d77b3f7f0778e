"""Files past the limits that the manual states, under caps on memory and CPU time."""

import json
import struct

import pytest
from limits_support import MIB, bomb, capped, lines

DIAGNOSE = ("diagnose", "-")
TOPOLOGY = ("topology", "-")
COUNTERS = ("counters", "-")
PROBE = b'{"kind": "probe", "src": "a", "dst": "b", "sent": 1, '
PCAP = struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1)
TRACE = b'{"kind": "trace_recording", "version": 1}\n'

# The command, its input, and a part of the refusal.
REFUSED = {
    "zeros": (DIAGNOSE, lambda: bomb(b"", b"\0", 4096), "64 MiB"),
    "deep JSON": (DIAGNOSE, lambda: PROBE + b'"x": ' + b"[" * MIB + b"]" * MIB + b"}",
                  "deeper than 32"),
    "long name": (DIAGNOSE, lambda: b'{"src": "%s", "dst": "b"}' % (b"a" * MIB), "255 bytes"),
    "long path": (DIAGNOSE, lambda: PROBE + b'"path": [' + b'"s",' * 65 + b'"s"]}', "64 hops"),
    "long list": (DIAGNOSE, lambda: bomb(PROBE + b'"rtt_us": [', b"1,", 16, b"1]}"),
                  "2,000,000 items"),
    "endless NCCL line": (DIAGNOSE, lambda: bomb(b"gpu1:1:1 [0] NCCL INFO ", b"x", 4096), "64 MiB"),
    "endless Slurm file": (TOPOLOGY, lambda: bomb(b"", b"SwitchName=s Nodes=n1\n", 4096), "64 MiB"),
    "endless YAML": (TOPOLOGY, lambda: bomb(b"topology:\n  nodes:\n", b"    a: {}\n", 32),
                     "16 MiB"),
    "host lists that add up": (
        TOPOLOGY, lambda: lines(b"SwitchName=s%d Nodes=r%dn[1-200000]\n", 20_000), "262,144"),
    "one host list again and again": (
        TOPOLOGY, lambda: lines(b"SwitchName=s%d Nodes=n[1-1000]\n", 2000),
        "1,048,576"),
    "deep dot": (TOPOLOGY, lambda: b"graph g { a -- b; " + b"{" * MIB + b"}" * MIB + b"}",
                 "standard input:1"),
    "deep native JSON": (TOPOLOGY, lambda: b'{"hosts": ' + b"[" * MIB + b"]" * MIB + b"}",
                         "deeper than 32"),
    "NICs of a host": (TOPOLOGY, lambda: b"host,nic,switch\n" + lines(b"x,n%d,y\n", 5000), "1,024"),
    "endless dump": (COUNTERS, lambda: bomb(b"NIC statistics:\n", b"x" * 999 + b"\n", 128),
                     "64 MiB"),
    "counters in a dump": (COUNTERS, lambda: b"NIC statistics:\n" + lines(b" c%d: 1\n", 100_001),
                           "100,000"),
    "endless packet": (("flows", "-"), lambda: bomb(PCAP + struct.pack("<8xII", 2**31, 2**31),
                                                    b"\0", 4096), "packet 1"),
    "endless call": (("trace", "--compare", "-", "-"), lambda: bomb(TRACE + b"{", b"1", 4096),
                     "64 MiB"),
    "endless sites": (("wan", "record", "--no-hooks", "--db", "/dev/null", "--sites", "-"),
                      lambda: bomb(b"sites:\n", b"# a comment\n", 4096), "1 MiB"),
    "many sites": (("wan", "record", "--no-hooks", "--db", "/dev/null", "--sites", "-"),
                   lambda: b"sites:\n" + lines(b"  s%d: ['fd00:%d::/32']\n", 257), "256 sites"),
    "endless switches": (("hub", "--config.check", "--switches", "-"),
                         lambda: bomb(b"switches:\n", b"# a comment\n", 4096), "4 MiB"),
    "many switches": (("hub", "--config.check", "--switches", "-"),
                      lambda: b"switches:\n" + lines(b"- s%d\n", 16_385), "16,384"),
    "endless settings": (("hub", "--config.check", "--config.file", "-"),
                         lambda: bomb(b"", b"# a comment\n", 4096), "1 MiB"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_input_past_a_limit_is_refused(case):
    command, make, reason = REFUSED[case]
    status, out, err = capped(*command, stdin=make(), mebibytes=768)
    assert (status, out) == (2, "") and reason in err and ";" in err, err


def test_observations_are_streamed():
    line = b'{"src": "a", "dst": "b", "sent": 1, "path": ["s"], "note": "%s"}\n' % (b"x" * 4000)
    status, out, err = capped(*DIAGNOSE, "--json", stdin=bomb(b"", line, 384), mebibytes=256)
    assert status == 3, err  # nothing went the other way
    assert json.loads(out)["summary"]["packets"] == 384 * (MIB // len(line))


def test_a_log_is_streamed():
    last = b"gpu4:1:1 [0] NCCL WARN NET/IB : Got async event : port error\n"
    log = bomb(b"", b"step " * 800 + b"\n", 384, last)
    status, out, err = capped(*DIAGNOSE, stdin=log, mebibytes=256)
    assert status == 1 and out.startswith("Host gpu4"), err


def test_a_capture_is_streamed():
    packet = struct.pack("<8xII", 4080, 4080) + bytes(4080)
    status, out, err = capped("flows", "--json", "-", stdin=bomb(PCAP, packet, 384), mebibytes=256)
    assert status == 0, err
    assert json.loads(out)["packets"] == 384 * 256


def test_a_million_flows_are_diagnosed():
    flows = b"".join(
        b'{"src":"h%d","dst":"h%d","sport":%d,"sent":99,"path":["l%d","s%d","l%d"]}\n'
        % (a, b, port, a % 10, port % 4, b % 10)
        for a in range(50) for b in range(50) if a % 10 != b % 10 for port in range(445))
    status, out, err = capped(*DIAGNOSE, "--json", stdin=flows, mebibytes=2048, cpu_seconds=120)
    assert status == 0, err
    assert json.loads(out)["summary"]["flows"] == 1_001_250


def test_more_processes_than_are_kept_are_noted():
    ranks = lines(b'{"kind": "rank", "host": "h", "pid": %d, "t": 1, "interval_s": 1}\n', 400_100)
    status, out, err = capped(*DIAGNOSE, stdin=ranks, mebibytes=1024)
    assert "400,000" in out + err, (status, out, err)


def test_an_endless_line_of_a_services_log_is_left_out(tmp_path):
    (tmp_path / "sites.yaml").write_text(
        "sites: {a: [10.1.0.0/16], b: [10.2.0.0/16]}\n"
        "services: {copy: {log: log, fixed: {from: a, to: b}}}")
    line = b'{"bytes": 7, "end": %d}\n'
    with open(tmp_path / "log", "wb") as log:
        log.write(line % 1_800_000_000 + b"x")
        log.seek(300 * MIB)
        log.write(b"\n" + line % 1_800_000_001)
    db = ("--db", tmp_path / "wan.db")
    status, _, err = capped("wan", "record", "--no-hooks", "--sites", tmp_path / "sites.yaml", *db,
                            "--", "true", mebibytes=256)
    assert status == 0 and "log:2" in err, err
    assert json.loads(capped("wan", "top", "--json", *db)[1])["total_bytes"] == 14
