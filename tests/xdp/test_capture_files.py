"""`graylink flows` on files: their formats, their damage, and public captures."""

import csv
import gzip
import random
import struct

import pytest
from wire_support import ACK, pcap, roce

from tests.support.programs import diagnose, graylink, report
from tests.support.public_data import DATA

REQUEST = roce(psn=5, payload=1000)
REPLY = roce(ACK, 5, src="10.0.0.2", dst="10.0.0.1", qp=9)
EXCHANGE = [(1e6, REQUEST), (1e6 + 12.5, REPLY)]


def cooked(frame, outgoing):
    return struct.pack("!H12x", 4 if outgoing else 0) + frame[12:]


def cooked2(frame, outgoing):
    return frame[12:14] + struct.pack("!8xB9x", 4 if outgoing else 0) + frame[14:]


def pcapng(order):
    """The exchange on two interfaces that differ in link type, snap length and time unit."""
    def block(kind, layout, *fields, data=b""):
        body = struct.pack(order + layout, *fields) + data + bytes(-len(data) % 4)
        length = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + length + body + length

    reply = cooked(REPLY, outgoing=False)
    return b"".join([
        block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1),
        block(1, "H2xI", 1, 96),
        block(1, "H2xI HHB3x HHq", 113, 0, 9, 1, 9, 14, 8, 1),  # nanoseconds, a second on
        block(0x0BAD, "I", 0),
        block(6, "5I", 0, 0, 10**6, 96, len(REQUEST), data=REQUEST[:96]),
        block(6, "5I", 1, 0, 12_500, len(reply), len(reply), data=reply),
    ])


FORMATS = {
    "pcap": pcap(EXCHANGE),
    "big-endian pcap": pcap(EXCHANGE, order=">"),
    "gzip": gzip.compress(pcap(EXCHANGE), mtime=0),
    "cooked": pcap([(t, cooked(f, f is REQUEST)) for t, f in EXCHANGE], 113),
    "cooked v2": pcap([(t, cooked2(f, f is REQUEST)) for t, f in EXCHANGE], 276),
    "raw IP": pcap([(t, f[14:]) for t, f in EXCHANGE], 101),
    "ERF": pcap([(t, struct.pack("8xB9x", 2) + f) for t, f in EXCHANGE], 197),
    "pcapng": pcapng("<"),
    "big-endian pcapng": pcapng(">"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_flows_through_a_pipe(name):
    result = report("flows", "-", stdin=FORMATS[name])
    assert (result["packets"], result["roce_v2_packets"]) == (2, 2)
    flow = result["flows"][0]
    expected = {"src": "10.0.0.1", "dst": "10.0.0.2", "dest_qp": 7, "src_qp": 9, "packets": 1,
                "bytes": len(REQUEST), "naks": 0, "retransmits": 0}
    assert {key: flow[key] for key in expected} == expected
    assert flow["rtt_us"]["median"] == 12.5
    assert flow["captured_near"] == ("requester" if "cooked" in name else "unknown")


@pytest.mark.parametrize("count, link_type, frame", [
    ("roce_v1_packets", 1, REQUEST[:12] + b"\x89\x15" + bytes(60)),
    ("pause_frames", 1, REQUEST[:12] + b"\x88\x08\0\1\xff\xff" + bytes(42)),
    ("infiniband_packets", 197, struct.pack("8xB7x", 21) + bytes(60)),
    ("vendor_packets", 1, roce(opcode=0x4A)),
], ids=["RoCE v1", "pause", "InfiniBand", "DC"])
def test_what_is_not_analysed_is_counted_and_blames_nothing(count, link_type, frame):
    capture = pcap([(1, frame), (2, frame)], link_type)
    assert report("flows", "-", stdin=capture)[count] == 2
    assert diagnose("-", stdin=capture)["findings"] == []


@pytest.mark.parametrize("name", ["pcap", "pcapng"])
@pytest.mark.parametrize("lost", [3, 70])
def test_a_file_cut_off_in_a_packet_yields_what_it_has(name, lost):
    result = graylink("flows", "-", stdin=FORMATS[name][:-lost])
    assert "1 packet in" in result.stdout
    assert "standard input is cut off; using the 1 packet before the cut" in result.stderr


def test_a_gzip_stream_that_is_cut_off_yields_what_it_has():
    whole = gzip.compress(pcap((t, roce(psn=t, sport=random.Random(t).randrange(2**16)))
                               for t in range(2000)))
    result = graylink("flows", "--json", "-", stdin=whole[:len(whole) // 2])
    assert "is cut off" in result.stderr and '"retransmits":0' in result.stdout


@pytest.mark.parametrize("content, message", [
    (b"", "is empty"),
    (b"12:00:00 IP 10.0.0.1.50000 > 10.0.0.2.4791: UDP\n", "is not a pcap or pcapng file"),
    (pcap(EXCHANGE, link_type=127), "link type 127 does not carry RoCE"),
    (pcap(EXCHANGE) + b"\x7f" * 64, "packet 3 is damaged"),
    (pcapng("<")[:-1] + b"\x01", "packet 2 is damaged (the two lengths"),
    (pcapng("<") + struct.pack("<III", 6, 2**31, 0), "longer than 16 MiB"),
], ids=range(6))
def test_a_bad_file_is_named_with_a_remedy(tmp_path, content, message):
    path = tmp_path / "bad\x1b[2J.pcap"
    path.write_bytes(content)
    result = graylink("flows", path, status=2)
    assert "bad?[2J.pcap" in result.stderr and message in result.stderr
    assert "; " in result.stderr and not result.stdout


@pytest.mark.parametrize("arguments, message", [
    ("", "either files or interfaces"),
    ("- --duration 1s", "are for --interface"),
    ("--interface absent0", 'there is no interface "absent0"'),
    ("- --captured-at gpu9", 'no address is known for "gpu9"'),
    ("- --captured-at other.pcap=10.0.0.1", "matches no capture"),
])
def test_bad_usage_is_explained(arguments, message):
    result = graylink("flows", *arguments.split(), status=2, stdin=FORMATS["pcap"])
    assert message in result.stderr


@pytest.mark.public_data
def test_public_captures_have_their_counts_and_no_loss():
    with open(DATA / "captures/MANIFEST.tsv") as manifest:
        rows = list(csv.reader(manifest, delimiter="\t"))[1:]
    assert rows
    for name, *_, packets, roce_v2_packets, queue_pairs, _ in rows:
        result = report("flows", DATA / "captures" / name)
        flows = result["flows"]
        assert (result["packets"], result["roce_v2_packets"]) == (
            int(packets), int(roce_v2_packets)), name
        assert not flows or len({flow["dest_qp"] for flow in flows}) == int(queue_pairs), name
        assert not any(flow["naks"] or flow["retransmits"] or flow["lost"] for flow in flows), name
        assert report("diagnose", DATA / "captures" / name, status=None)["findings"] == [], name
