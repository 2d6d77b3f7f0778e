"""Answers expired IPv4 packets as a switch with RFC 5837 does, naming the port they came in by.

Run it in a switch's namespace, with the switch's address. The kernel's own replies are dropped
meanwhile.
"""

import ctypes
import socket
import struct
import subprocess
import sys

ETH_P_IP = 0x0800
SO_ATTACH_FILTER = 26
MARK = 5837
QUOTED_BYTES = 128

# The table goes when the nft that owns it does, which is when this process ends.
RULES = (f"table ip port_replies {{ flags owner; chain out {{ type filter hook output priority 0; "
         f"icmp type time-exceeded meta mark != {MARK} drop; }}; }}\n")


def with_checksum(message: bytes) -> bytes:
    total = sum(struct.unpack(f"!{len(message) // 2}H", message))
    return message[:2] + struct.pack("!H", 0xFFFF - (total % 0xFFFF or 0xFFFF)) + message[4:]


def time_exceeded(packet: bytes, port: str) -> bytes:
    size = (len(port) + 4) // 4 * 4
    parts = struct.pack(f"!IB{size - 1}s", socket.if_nametoindex(port), size, port.encode())
    incoming_by_index_and_name = struct.pack("!HBB", 4 + len(parts), 2, 0b1010) + parts
    extensions = with_checksum(b"\x20\0\0\0" + incoming_by_index_and_name)
    header = struct.pack(f"!BBHBBH{QUOTED_BYTES}s", 11, 0, 0, 0, QUOTED_BYTES // 4, 0, packet)
    return with_checksum(header + extensions)


def main(address: str) -> None:
    expiring = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(ETH_P_IP))
    # Classic BPF: load the TTL; if it is 1, keep the packet.
    program = [(0x30, 0, 0, 8), (0x15, 0, 1, 1), (0x06, 0, 0, QUOTED_BYTES), (0x06, 0, 0, 0)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    expiring.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER,
                        struct.pack("HP", len(program), ctypes.addressof(code)))
    replies = socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP)
    replies.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, MARK)
    replies.bind((address, 0))
    with subprocess.Popen(["nft", "-i"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL,
                          text=True) as firewall:
        print(RULES, file=firewall.stdin, flush=True)
        while subprocess.run(["nft", "list table ip port_replies"], capture_output=True).returncode:
            if firewall.poll() is not None:
                sys.exit("nft ended without adding its table")
        print("answering", flush=True)
        while True:
            packet, (port, *_) = expiring.recvfrom(QUOTED_BYTES)
            replies.sendto(time_exceeded(packet, port), (socket.inet_ntoa(packet[12:16]), 0))


if __name__ == "__main__":
    main(sys.argv[1])
