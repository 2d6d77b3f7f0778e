"""graylink counters --switches against Debian's snmpd, on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from counters_support import write_files

from testbed.fabric import PROGRAM, free_port
from testbed.services import until
from tests.support.programs import diagnose, graylink, report

IF, IFX, DOT3 = "1.3.6.1.2.1.2.2.1", "1.3.6.1.2.1.31.1.1.1", "1.3.6.1.2.1.10.7"
COLUMNS = {
    "type": (f"{IF}.3", "integer", 6), "admin": (f"{IF}.7", "integer", 1),
    "oper": (f"{IF}.8", "integer", 1), "changed": (f"{IF}.9", "timeticks", 500),
    "in_errors": (f"{IF}.14", "counter", 0), "out_discards": (f"{IF}.19", "counter", 0),
    "name": (f"{IFX}.1", "string", ""), "in_octets": (f"{IFX}.6", "counter64", 2**40),
    "in_packets": (f"{IFX}.7", "counter64", 0), "speed": (f"{IFX}.15", "gauge", 400000),
    "alias": (f"{IFX}.18", "string", "to a host"), "fcs": (f"{DOT3}.2.1.3", "counter", 0),
    "pauses_in": (f"{DOT3}.10.1.3", "counter", 0),
    "pfc_in": ("1.3.6.1.4.1.9.9.813.1.1.1.2", "counter64", 0),
}
ACCESS = """\
rocommunity c0mmunity 127.0.0.1
createUser private SHA-256 auth-secret AES privacy-secret
createUser signed MD5 auth-secret
rouser private priv
rouser signed auth
"""
PRIVATE = {"user": "private", "auth": "sha256", "auth_password": "auth-secret",
           "privacy_password": "privacy-secret"}


class Switch:
    def __init__(self, folder, address):
        self.folder, self.address = folder, address

    def show(self, ports, uptime=1000, more=None):
        objects = {f"{oid}.{index}": (kind, port.get(name, default))
                   for index, port in ports.items()
                   for name, (oid, kind, default) in COLUMNS.items()}
        objects |= {"1.3.6.1.2.1.1.3.0": ("timeticks", uptime)} | (more or {})
        write_files(self.folder, {"new.json": json.dumps(objects)})
        (self.folder / "new.json").rename(self.folder / "objects.json")

    def flags(self, *entries):
        path = self.folder / "switches.yaml"
        path.write_text(json.dumps({"defaults": {"address": self.address, "timeout_s": 10},
                                    "switches": [{"name": "leaf1"} | entry for entry in entries]}))
        path.chmod(0o600)
        return "--path.sysfs", self.folder, "--switches", path

    def poll(self, *entries):
        return report("counters", *self.flags(*entries))


@contextlib.contextmanager
def snmpd(folder, modules, configuration=""):
    address = f"127.0.0.1:{free_port()}"
    write_files(folder, {"snmpd.conf": ACCESS + configuration})
    log = folder / "snmpd.log"
    with subprocess.Popen(["/usr/sbin/snmpd", "-f", "-C", "-c", folder / "snmpd.conf", "-Lf", log,
                           "-I", f"vacm_conf,usmConf,{modules}", f"udp:{address}"],
                          env={**os.environ, "MIBS": "", "SNMP_PERSISTENT_DIR": folder / "state"},
                          ) as agent:
        try:
            until(lambda: agent.poll() is not None
                  or log.exists() and "NET-SNMP version" in log.read_text())
            assert agent.poll() is None
            yield Switch(folder, address)
        finally:
            agent.kill()


@pytest.fixture(scope="module")
def switch(tmp_path_factory):
    folder = tmp_path_factory.mktemp("switch")
    program = f"{sys.executable} {Path(__file__).with_name('switch_tables.py')}"
    tables = f"pass_persist .1.3 {program} {folder}/objects.json"
    with snmpd(folder, "pass_persist", tables) as running:
        yield running


@pytest.mark.parametrize("credentials", [
    {"community": "c0mmunity"}, PRIVATE,
    {"user": "signed", "auth": "MD5", "auth_password": "auth-secret"}], ids=["v2c", "priv", "auth"])
def test_every_cabled_port_is_read(switch, credentials):
    switch.show({n: {"name": f"swp{n}", "fcs": n, "in_errors": n + 2, "pauses_in": 3, "pfc_in": 4}
                 for n in range(1, 21)} | {50: {"type": 161}, 51: {"admin": 2}})
    ports = switch.poll(credentials)["ports"]
    assert [(port["device"], port["port"], port["name"]) for port in ports] == [
        ("leaf1", n, f"swp{n}") for n in range(1, 21)]
    assert (ports[19]["rate_gbps"], ports[19]["up"]) == (400, True)
    assert ports[19]["meanings"] == {"rx_packets": 0, "rx_bytes": 2**40, "crc_errors": 20,
                                     "rx_errors": 2, "link_downs": 0, "pauses_received": 7,
                                     "tx_discards": 0}


def test_pfc_frames_of_every_priority_are_counted_once(switch):
    """Ports 1 and 2 are as SONiC shows them, with priority 3 alone in the table by port."""
    by_priority, standard = "1.3.6.1.4.1.9.9.813.1.2.1", "1.3.111.2.802.1.1.21.1.1.1"
    more = {f"{by_priority}.{column}.{port}.{priority}": ("counter64", count)
            for port in (1, 2) for column, counts in ((2, (1, 20)), (3, (4, 500)))
            for priority, count in zip((3, 4), counts)}
    more |= {f"{standard}.2.2": ("counter", 30), f"{standard}.3.2": ("counter", 600)}
    switch.show({n: {"name": f"swp{n}", "pfc_in": 4} for n in (1, 2, 3)}, more=more)
    assert [(port["meanings"].get("pauses_sent"), port["meanings"]["pauses_received"])
            for port in switch.poll(PRIVATE)["ports"]] == [(21, 504), (30, 600), (None, 4)]


def test_snmpds_own_tables_are_read(tmp_path):
    def sent():
        return {path.name: int((path / "statistics/tx_bytes").read_text())
                for path in Path("/sys/class/net").iterdir()
                if (path / "type").read_text() == "1\n"
                and int((path / "flags").read_text(), 16) & 1}

    before = sent()
    with snmpd(tmp_path, "ifTable,ifXTable,interface,system_mib") as agent:
        result = agent.poll(PRIVATE)
    assert result["switches"][0]["ok"]
    assert {port["name"] for port in result["ports"]} >= before.keys()
    for port in result["ports"]:
        assert before.get(port["name"], 0) <= port["tx_bytes"] <= sent().get(port["name"], 2**64)


def test_wraps_flaps_and_restarts_become_the_right_increments(switch):
    steps = [({"fcs": 2**32 - 5, "in_errors": 2**32 - 5}, 1000),
             ({"fcs": 9995, "in_errors": 9995, "in_packets": 10**6}, 2000),
             ({"fcs": 70000, "in_errors": 70000, "in_packets": 2 * 10**6}, 10)]
    recording = switch.folder / "run.jsonl"

    def show(port, uptime):
        switch.show({1: {"name": "swp1"} | port, 2: {"name": "swp2", "changed": uptime}}, uptime)

    show(*steps[0])
    with subprocess.Popen([PROGRAM, "counters", *switch.flags(PRIVATE), "--watch", "--json",
                           "--interval", "1s", "--record", recording],
                          stdout=subprocess.PIPE) as watcher:
        try:
            for port, uptime in steps:
                show(port, uptime)
                assert any(f'"dot3StatsFCSErrors":{port["fcs"]}'.encode() in line
                           for _, line in zip(range(30), watcher.stdout))
        finally:
            watcher.send_signal(signal.SIGTERM)
            watcher.communicate()
    records = [json.loads(line) for line in recording.read_text().splitlines()[1:]]
    assert {(record["switch"], record["port"]) for record in records} == {
        ("leaf1", "swp1"), ("leaf1", "swp2")}
    assert [sum(record.get("counts", {}).get(name, 0) for record in records)
            for name in ("crc_errors", "rx_errors", "link_downs")] == [10000, 0, 1]

    write_files(switch.folder, {"fabric.json": json.dumps({
        "hosts": [{"name": "gpu1", "nics": [{"name": "gpu1/nic0"}]}],
        "switches": [{"name": "leaf1"}],
        "links": [{"a": "gpu1/nic0", "b": "leaf1", "b_port": "swp1"}]})})
    verdict = diagnose("--topology", switch.folder / "fabric.json", recording, status=1)
    assert ("gpu1/nic0", "leaf1") in [(f["from"], f["to"]) for f in verdict["findings"]]


@pytest.mark.parametrize("credentials, problem", [
    ({"community": "wrong-secret", "timeout_s": 0.1}, "does not answer"),
    (PRIVATE | {"auth_password": "wrong-secret"}, "Authentication failure"),
    (PRIVATE | {"user": "nobody"}, "Unknown user name"),
    ({"user": "private", "auth": "SHA-256", "auth_password": "auth-secret"}, "authorizationError"),
])
def test_a_refusal_is_explained_and_shows_no_secret(switch, credentials, problem):
    result = graylink("counters", "--json", "--log.level", "debug", *switch.flags(credentials))
    assert problem in result.stderr and "-secret" not in result.stdout + result.stderr
    assert [status["ok"] for status in json.loads(result.stdout)["switches"]] == [False]


def test_a_silent_switch_delays_no_other(switch):
    switch.show({1: {"name": "swp1"}})
    with socket.socket(type=socket.SOCK_DGRAM) as silent:
        silent.bind(("127.0.0.1", 0))
        dead = PRIVATE | {"name": "dead", "address": f"127.0.0.1:{silent.getsockname()[1]}",
                          "timeout_s": 8, "retries": 0}
        result = switch.poll(dead, PRIVATE | {"port_names": "ifAlias"})
    dead, alive = result["switches"]
    assert not dead["ok"] and alive["ok"] and alive["duration_s"] < dead["duration_s"] / 2
    assert [port["name"] for port in result["ports"]] == ["to a host"]


@pytest.mark.parametrize("text, message", [
    ("", ":1: this is no list of switches"),
    ("switches:\n  - name: a\n", ":2: a: it has no credentials"),
    ("\ufeffSwitches:\r\n  - Name: a\r\n    comunity: b-secret\r\n", ":3: this key is unknown"),
    ("switches:\n  - {name: a, user: b, auth_password: -secret}", "a password is too short"),
    ("switches:\n  - {name: a, address: 'b:0', community: c}", "its address is not one"),
    ("defaults: {community: c}\nswitches:\n  - a\n  - A", ':4: "A" is listed twice'),
    ("switches:\n  - name: a\n    community: *b-secret", ":3: "),
    ("switches: " + "[" * 100000, ":1: "),
], ids=["empty", "no credentials", "typo", "short", "port", "twice", "alias", "deep"])
def test_a_bad_list_is_refused_by_line(tmp_path, text, message):
    (tmp_path / "switches.yaml").write_text(text)
    errors = graylink("counters", "--switches", tmp_path / "switches.yaml", status=2).stderr
    assert message in errors and "-secret" not in errors
