"""Builds frames and capture files, for the tests beside this file."""

import ipaddress
import struct

WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_ONLY, READ = 0x06, 0x07, 0x08, 0x0A, 0x0C
RESPONSE_FIRST, RESPONSE_MIDDLE, RESPONSE_LAST, ACK = 0x0D, 0x0E, 0x0F, 0x11
SEQUENCE_NAK = 0x60


def blame(verdict):
    return [(f.get("from", f.get("name")), f.get("to"), f["symptom"]) for f in verdict["findings"]]


def roce(opcode=WRITE_ONLY, psn=0, src="10.0.0.1", dst="10.0.0.2", qp=7, sport=50000, ttl=64,
         ip_id=0, payload=0, syndrome=0x1F, msn=0, read_bytes=0):
    headers = b""
    if opcode in (WRITE_FIRST, WRITE_ONLY, READ):
        headers = struct.pack("!12xI", read_bytes)
    elif opcode in (RESPONSE_FIRST, RESPONSE_LAST, ACK):
        headers = struct.pack("!I", syndrome << 24 | msn)
    wants_ack = opcode in (WRITE_LAST, WRITE_ONLY)
    body = struct.pack("!BxHII", opcode, 0xFFFF, qp, wants_ack << 31 | psn & 0xFFFFFF)
    body += headers + bytes(payload + 4)
    ip = struct.pack("!BxHHHBB2x", 0x45, 28 + len(body), ip_id & 0xFFFF, 0x4000, ttl, 17)
    ip += ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed
    udp = struct.pack("!HHH2x", sport, 4791, 8 + len(body))
    return bytes.fromhex("020000000002 020000000001 0800") + ip + udp + body


def pcap(packets, link_type=1, order="<", snap_length=128):
    """PACKETS are pairs of microseconds and a frame. The file has nanoseconds."""
    parts = [struct.pack(order + "IHH8xII", 0xA1B23C4D, 2, 4, snap_length, link_type)]
    for us, frame in packets:
        kept = frame[:snap_length]
        time = divmod(round(us * 1000), 10**9)
        parts += [struct.pack(order + "IIII", *time, len(kept), len(frame)), kept]
    return b"".join(parts)
