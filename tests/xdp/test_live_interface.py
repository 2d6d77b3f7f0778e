"""`graylink flows --interface` on veth pairs, in a network namespace of the test's own."""

import ctypes
import json
import os
import pty
import signal
import socket
import subprocess

import pytest
from wire_support import ACK, roce

from testbed.fabric import PROGRAM
from testbed.services import until
from tests.support.programs import finish, run, started

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="attaching an XDP program needs root")

CLONE_NEWNET = 0x40000000
WATCH = [PROGRAM, "flows", "--interface", "in0"]


@pytest.fixture(autouse=True)
def namespace():
    """What is sent on outN arrives on inN."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as home:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            for n in "01":
                run("ip", "link", "add", "in" + n, "up", "type", "veth", "peer", "name", "out" + n)
                run("ip", "link", "set", "out" + n, "up")
            yield
        finally:
            assert libc.setns(home.fileno(), CLONE_NEWNET) == 0


def watching(interface, *flags):
    return started(PROGRAM, "flows", "--interface", interface, *flags, ready="watching")


def send(interface, frame):
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as sender:
        sender.sendto(frame, (interface, 0))


def link(interface):
    return json.loads(run("ip", "-json", "-details", "link", "show", interface).stdout)[0]


def test_a_request_and_its_ack_pair_across_interfaces():
    with watching("in0", "--interface", "in1", "--json") as graylink:
        assert "in0 (native XDP), in1 (native XDP)" in graylink.said
        send("out0", roce(psn=5))
        send("out1", roce(ACK, 5, src="10.0.0.2", dst="10.0.0.1", qp=9))
        request, _ = json.loads(finish(graylink))["flows"]
    assert request["src_qp"] == 9 and request["rtt_us"]["samples"] == 1


@pytest.mark.parametrize("flags, passes", [([], True), (["--mirror-only"], False)])
def test_packets_pass_unless_the_port_is_only_a_mirror(flags, passes):
    with (socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as stack,
          watching("in0", "--json", *flags) as graylink):
        stack.bind(("in0", 0x0800))
        stack.settimeout(5)
        send("out0", roce(psn=1))
        assert json.loads(finish(graylink))["roce_v2_packets"] == 1
        send("out0", roce(psn=2))
        assert stack.recv(2000) == roce(psn=1 if passes else 2)


def test_jumbo_frames_count_whole():
    for interface in "in0", "out0":
        run("ip", "link", "set", interface, "mtu", "9000")
    with watching("in0", "--json") as graylink:
        send("out0", frame := roce(payload=8192))
        assert json.loads(finish(graylink))["flows"][0]["bytes"] == len(frame)


def test_a_driver_without_xdp_gets_the_generic_kind():
    run("ip", "link", "set", "lo", "up")
    with watching("lo", "--json") as graylink:
        assert "lo (generic XDP)" in graylink.said
        send("lo", roce())
        assert json.loads(finish(graylink))["roce_v2_packets"] == 1


def test_it_replaces_no_program_and_leaves_nothing_when_killed():
    with watching("in0") as graylink:
        before = link("in0")
        assert "xdp" in before and before["promiscuity"] == 1
        assert "will not replace" in run(*WATCH, "--duration", "1ms", status=2).stderr
        assert link("in0") == before
        graylink.kill()
        graylink.wait()
    until(lambda: "xdp" not in link("in0") and link("in0")["promiscuity"] == 0)


def test_a_full_table_is_reported():
    with watching("in0", "--max-flows", "2") as graylink:
        for qp in range(10, 15):
            send("out0", roce(qp=qp))
        assert "no flow counts 3 packets" in finish(graylink)


@pytest.mark.parametrize("is_soft", [False, True])
def test_an_rdma_nics_own_interface_is_explained(tmp_path, is_soft):
    device = tmp_path / "class/infiniband/ibs2"
    (device / "ports/1/gid_attrs/ndevs").mkdir(parents=True)
    (device / "ports/1/gid_attrs/ndevs/3").write_text("in0\n")
    if is_soft:
        (device / "parent").write_text("in0\n")
    result = run(*WATCH, "--duration", "1ms", "--path.sysfs", tmp_path)
    assert ("RDMA NIC ibs2, which handles its own RoCE" in result.stderr) != is_soft


def test_a_terminal_gets_a_live_table_and_is_restored():
    ours, theirs = pty.openpty()
    with subprocess.Popen([*WATCH, "--duration", "2m"], stdout=theirs,
                          env={**os.environ, "TERM": "xterm"}) as graylink:
        os.close(theirs)
        screen = os.read(ours, 4096)
        send("out0", roce())
        while b"bit/s" not in screen:
            screen += os.read(ours, 4096)
        graylink.send_signal(signal.SIGINT)
        while b"Bytes" not in screen:
            screen += os.read(ours, 4096)
    os.close(ours)
    live, after = screen.split(b"\x1b[?1049l")
    assert b"10.0.0.1" in live and b"Bytes" in after and graylink.returncode == 0
