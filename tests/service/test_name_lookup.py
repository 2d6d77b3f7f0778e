"""A name server that never answers holds no request past its time limit."""

import socket
import time

import pytest

from tests.support.programs import graylink, run

RESOLVER_WAITS_S = 60


@pytest.mark.isolated
def test_a_prolog_does_not_wait_for_a_silent_name_server(tmp_path):
    (tmp_path / "resolv.conf").write_text(
        f"nameserver 127.0.0.1\noptions attempts:2 timeout:{RESOLVER_WAITS_S // 2}\n")
    run("mount", "--bind", tmp_path / "resolv.conf", "/etc/resolv.conf")
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 53))
        began = time.monotonic()
        assert "timed out" in graylink("status", "--prolog", "--hub", "hub.example.com").stderr
        assert time.monotonic() - began < RESOLVER_WAITS_S / 2
        assert b"\3hub\7example" in server.recv(512, socket.MSG_DONTWAIT)
