"""The agent, with stand-ins for its NICs. tests/vm/test_services.py has it on Soft-RoCE."""

import json
import os
import signal
import socket
from contextlib import ExitStack

import pytest

from testbed.services import Service, fake_nics, until
from tests.support.programs import attempt, diagnose, report, shell


@pytest.fixture
def start():
    with ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(Service(*flags, **options)).wait()


@pytest.fixture
def hub(start, tmp_path):
    return start("hub", "--db", tmp_path / "hub.db")


def agents(hub):
    return [(it["host"], it["state"], it["nics"]) for it in hub.get("/api/v1/agents")["agents"]]


def check(tmp_path, text):
    (tmp_path / "agent.yaml").write_bytes(text)
    status, _, err = attempt("agent", "--config.check", "--config.file", "agent.yaml", cwd=tmp_path)
    return status, err


def test_with_no_hub_it_serves_counters_and_drops_its_privileges(start, tmp_path):
    for device in "mlx5_0", "mlx5_1":
        port = tmp_path / "class/infiniband" / device / "ports/1"
        (port / "counters").mkdir(parents=True)
        (port / "state").write_text("4: ACTIVE\n")
        (port / "counters/symbol_error").write_text("7\n")
    (tmp_path / "agent.yaml").write_bytes(
        f"path:\r\n  sysfs: {tmp_path}\r\nDevice.Exclude: ['*_1']\r\nweb: {{listen_address: ':1'}}"
        "\r\nmirror: nosuch0\r\n".encode("utf-16"))
    agent = start("agent", "--config.file", tmp_path / "agent.yaml", "--no-collector.lldp")
    until(lambda: agent.metric("port_symbol_errors_total") == 7)
    assert 'graylink_collector_success{collector="mirror"} 0' in agent.request("/metrics")[1]
    assert agent.log.count("nosuch0") == 1 and "/metrics" in agent.request("/")[1]
    net_admin, net_raw, perfmon, bpf = (1 << bit for bit in (12, 13, 38, 39))
    assert int(agent.proc_status("CapPrm"), 16) & ~(net_admin | net_raw | perfmon | bpf) == 0
    assert agent.stop() == 0


@pytest.mark.parametrize("text, problem", [
    (b"hub: x:1\nhubb: y\n", 'agent.yaml:2: there is no setting "hubb"'),
    (b"collector: {probes: perhaps}", "agent.yaml:1: collector.probes cannot be"),
    (b"\ngid-index: 256", "agent.yaml:2: --gid-index cannot be"),
    (b"name: [a, b]", "give it one value"),
    (b"name: a\nname: b", "agent.yaml:2: \"name\" is set twice"),
    (b"a: &x {b: *x}", "nested too deeply"),
    (b"name: [", "correct the YAML"),
    (b"[" * 100_000, "correct the YAML"),
    (b"just words", "not a file of settings"),
    (b"hub: ftp://x", "http or https"),
    (b"token-file: absent", "absent"),
], ids=range(11))
def test_config_check_names_the_place_of_a_mistake(tmp_path, text, problem):
    status, err = check(tmp_path, text)
    assert status == 2 and problem in err


def test_config_check_passes_a_good_file(tmp_path):
    assert check(tmp_path, b"")[0] == 0
    assert check(tmp_path, b"hub: https://x\ndevice: [a, b]\ncollector.lldp: no\nipv6: on")[0] == 0


def test_it_probes_releases_and_is_missed(start, hub):
    agent = start("agent", "--hub", hub.url, "--name", "gpu1", environment=fake_nics(3))
    until(lambda: hub.verdict()["status"] == "healthy")
    assert agents(hub) == [("gpu1", "reporting", 3)]
    until(lambda: agent.metric("probes_total") > 100)

    assert agent.request("/-/release", b"") == (200, "Released.\n")
    until(lambda: agents(hub) == [("gpu1", "troubled", 0)])
    agent.process.send_signal(signal.SIGUSR2)
    until(lambda: agents(hub) == [("gpu1", "reporting", 3)])
    until(lambda: agent.metric("probe_flows") > 0)
    assert hub.request("/api/v1/agents?host=gpu1", method="DELETE")[0] == 409
    assert "opened" not in hub.log

    agent.kill()
    [finding] = until(lambda: hub.verdict()["findings"])
    assert (finding["kind"], finding["name"], finding["symptom"]) == ("host", "gpu1", "absent")
    assert not hub.get("/api/v1/prolog?host=gpu1")["condemned"]
    hub.stop()
    assert [it["id"] for it in hub.restart().verdict()["findings"]] == [finding["id"]]
    assert hub.request("/api/v1/agents?host=gpu1", method="DELETE")[0] == 200
    until(lambda: hub.verdict()["findings"] == [])


def test_what_the_hub_misses_is_spooled_across_a_restart_of_both(start, hub, tmp_path):
    agent = start("agent", "--hub", hub.url, "--spool.file", tmp_path / "spool",
                  environment=fake_nics(2))
    until(lambda: agent.metric("probes_total") > 0)
    hub.kill()
    until(lambda: agent.metric("agent_hub_up") == 0)
    sent = agent.metric("probes_total")
    until(lambda: agent.metric("probes_total") > sent + 100)
    assert agent.stop() == 0

    assert agent.restart().metric("agent_spooled_bytes") > 0
    hub.restart()
    until(lambda: agent.metric("agent_spooled_bytes") == 0)
    lines = hub.request("/api/v1/observations")[1]
    assert sum(json.loads(line).get("sent", 0) for line in lines.splitlines()) > sent + 100
    assert diagnose("-", stdin=lines)["status"] == "healthy"
    assert "opened" not in hub.log


def test_lldp_neighbours_reach_the_hub_and_a_miscabled_port_is_noted(start, tmp_path):
    (tmp_path / "lldpctl").write_text("""#!/bin/sh
printf 'lldp.eth0.%s\\n' via=LLDP chassis.name=leaf2 chassis.Bridge.enabled=on port.ifname=swp9
""")
    (tmp_path / "lldpctl").chmod(0o755)
    (tmp_path / "topology").write_text(json.dumps({
        "hosts": [{"name": "gpu1", "nics": [{"name": "gpu1/eth0"}]}],
        "switches": [{"name": "leaf1"}, {"name": "leaf2"}],
        "links": [{"a": "gpu1/eth0", "b": "leaf1", "b_port": "swp1"},
                  {"a": "leaf1", "b": "leaf2"}]}))
    hub = start("hub", "--db", ":memory:", "--topology", tmp_path / "topology")
    start("agent", "--hub", hub.url, "--name", "gpu1", "--no-collector.counters",
          environment={"PATH": str(tmp_path)})
    until(lambda: any("swp9" in note and "swp1" in note for note in hub.verdict()["notes"]))
    assert len(hub.get("/api/v1/neighbours")["links"]) == 1


@pytest.mark.isolated
def test_without_lldpd_it_hears_its_neighbour_itself(start, hub):
    def is_heard():
        switch.send(bytes.fromhex("0180c200000e 020000000001 88cc 020704020000000001") +
                    b"\x04\x05\x05swp9\x06\x02\x00\x78\x0a\x05leaf2\x00\x00")
        return json.loads(hub.request("/api/v1/neighbours")[1] or "{}").get("links")

    shell("ip link add eth0 up type veth peer name swp9; ip link set swp9 up")
    start("agent", "--hub", hub.url, "--name", "gpu1", "--no-collector.counters")
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as switch:
        switch.bind(("swp9", 0))
        [cable] = until(is_heard)
    assert {"gpu1/eth0", "leaf2", "swp9"} <= set(cable.values())


def test_probes_take_the_class_and_the_ports_of_nccls_settings(start, hub, tmp_path):
    (tmp_path / ".nccl.conf").write_text("NCCL_IB_TC=106\nNCCL_IB_HCA=^mlx5_0\n")
    environment = fake_nics(3) | {"HOME": str(tmp_path)}
    start("agent", "--hub", hub.url, "--name", "gpu1", environment=environment)
    until(lambda: agents(hub) == [("gpu1", "reporting", 2)])
    source = f"traffic class 106, from {tmp_path}/.nccl.conf"
    until(lambda: f"Probes use {source}." in hub.verdict()["notes"])
    assert source in report("doctor", **environment)["sensors"][0]["details"]


def test_a_second_host_of_the_same_name_and_a_wrong_token_are_told_so(start, tmp_path):
    hub = start("hub", "--db", ":memory:", environment={"GRAYLINK_TOKEN": "right"}, token="right")
    first, second, stranger = (
        start("agent", "--hub", hub.url, "--name", "twin", environment={"GRAYLINK_TOKEN": token})
        for token in ("right", "right", "wrong"))
    until(lambda: "give each its own --name" in first.log)
    until(lambda: second.metric("agent_hub_up") == 1)
    until(lambda: "token is missing or wrong" in stranger.log)
    assert second.request("/-/release", b"")[0] == 401
    assert os.path.exists("/sys/class/infiniband") or "no RDMA device" in second.log
