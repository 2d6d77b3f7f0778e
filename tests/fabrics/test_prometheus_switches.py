"""Switch counters from a real Prometheus, which scrapes made-up switches."""

import json
import subprocess
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from fabrics_support import only_finding, saved

from testbed.fabric import PROGRAM, free_port
from testbed.services import Service, until
from tests.support.programs import diagnose, finish, graylink, report, started

TOPOLOGY = {
    "hosts": [{"name": f"gpu{n}", "nics": [{"name": f"gpu{n}/nic0"}]} for n in (1, 2)],
    "switches": [{"name": name} for name in ("leaf1", "leaf2", "spine1")],
    "links": [{"a": "gpu1/nic0", "b": "leaf1", "b_port": "Ethernet0"},
              {"a": "gpu2/nic0", "b": "leaf2", "b_port": "Ethernet0"},
              {"a": "leaf1", "a_port": "Ethernet8", "b": "spine1", "b_port": "Eth1/1"},
              {"a": "leaf2", "a_port": "Ethernet8", "b": "spine1", "b_port": "Eth1/2"}]}


def sonic(switch, port, field, per_second):
    return f'COUNTERS_{port}_SAI_PORT_STAT_{field}{{source="{switch}:8080"}}', per_second


def openconfig(port, leaf, per_second):
    return (f'gnmic_interfaces_interface_{leaf}{{source="spine1.example.net:57400",'
            f'interface_name="{port}"}}', per_second)


def own(port, way, per_second):
    return (f'site_pfc_frames{{source="spine1.example.net:57400",interface_name="{port}",'
            f'direction="{way}",priority="3"}}', per_second)


# gpu2 pauses leaf2, which pauses spine1, which pauses leaf1, which pauses gpu1. Each series rises
# by so much a second.
COUNTERS = [
    sonic("leaf2", "Ethernet0", "PFC_3_RX_PAUSE_DURATION_US", 950_000),
    sonic("leaf2", "Ethernet0", "PFC_4_RX_PAUSE_DURATION_US", 0),
    sonic("leaf2", "Ethernet8", "PFC_3_TX_PAUSE_DURATION_US", 900_000),
    own("Ethernet1/2", "in", 50_000), own("Ethernet1/1", "out", 50_000),
    sonic("leaf1", "Ethernet8", "PFC_3_RX_PAUSE_DURATION_US", 900_000),
    sonic("leaf1", "Ethernet0", "PFC_3_TX_PAUSE_DURATION_US", 850_000),
    sonic("leaf1", "Ethernet0", "IF_IN_FEC_CORRECTABLE_FRAMES", 3),
    ('sonic_queue_ecn_marked_packets_total{source="leaf1",device="Ethernet8",queue="3"}', 10),
    openconfig("Ethernet1/1", "state_counters_in_octets", 1e9),
    openconfig("Ethernet1/1", "ethernet_state_counters_in_crc_errors", 0),
    # Another fabric, in which a stuck spine has set off a leaf's watchdog.
    ('sonic_pfcwd_storm_detected_total{hostname="b-leaf1",device="Ethernet8",queue="3"}', 2),
    # Its name only begins like leaf1's.
    sonic("leaf10", "Ethernet0", "ETHER_STATS_CRC_ALIGN_ERRORS", 1000)]
GAUGES = """\
TRANSCEIVER_DOM_SENSOR_Ethernet8_rx1power{source="leaf1"} -2.5
TRANSCEIVER_DOM_SENSOR_Ethernet8_rx2power{source="leaf1"} -4.5
TRANSCEIVER_DOM_THRESHOLD_Ethernet8_rxpowerlowwarning{source="leaf1"} -9
"""
METRICS = {"site_pfc_frames{in}": "pauses_received", "site_pfc_frames{out}": "pauses_sent"}


class Exporter(BaseHTTPRequestHandler):
    began = time.time() - 1000

    def do_GET(self):
        now = time.time()
        body = GAUGES + "".join(f"{series} {round(rate * (now - self.began))} {round(now * 1000)}\n"
                                for series, rate in COUNTERS)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def switch_list(folder, url, switches, **defaults):
    path = saved(folder, "switches.yaml", json.dumps(
        {"defaults": {"prometheus": url, "timeout_s": 20, **defaults}, "switches": switches}))
    path.chmod(0o600)
    return path


def poll(switches):
    return report("counters", "--path.sysfs", switches.parent, "--switches", switches)


def record(switches, names, interval):
    """Records until each of these switches has three seconds of counts, however late they come."""
    path = switches.with_name("run")

    def seconds_of(name):
        records = map(json.loads, path.read_text().split("\n")[:-1])
        return sum(it["interval_s"] for it in records
                   if it.get("switch") == name and it["port"] in ("Ethernet8", "Ethernet1/1")
                   and "counts" in it)

    with started(PROGRAM, "counters", "--path.sysfs", switches.parent, "--switches", switches,
                 "--record", path, "--interval", interval) as recorder:
        until(lambda: path.exists() and min(map(seconds_of, names)) >= 3)
        finish(recorder)
    return path


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prometheus")
    address = f"127.0.0.1:{free_port()}"
    with ThreadingHTTPServer(("127.0.0.1", 0), Exporter) as exporter:
        Thread(target=exporter.serve_forever, args=(0.05,), daemon=True).start()
        config = saved(folder, "config", json.dumps({"scrape_configs": [{
            "job_name": "switches", "scrape_interval": "500ms",
            "static_configs": [{"targets": [f"127.0.0.1:{exporter.server_port}"]}]}]}))
        server = subprocess.Popen(["prometheus", f"--config.file={config}", "--log.level=error",
                                   f"--storage.tsdb.path={folder}/data",
                                   f"--web.listen-address={address}"])
        try:
            switches = switch_list(folder, f"http://{address}", ["leaf1"])
            until(lambda: poll(switches)["ports"], pause=0.5)
            yield f"http://{address}/"
        finally:
            server.kill()
            server.wait()
            exporter.shutdown()


def test_default_names_give_pfc_by_priority_ecn_fec_and_optics(url, tmp_path):
    report = poll(switch_list(tmp_path, url, ["leaf1", "spine1", 'no"such']))
    ports = {(port["device"], port["name"]): port for port in report["ports"]}
    down, up = ports["leaf1", "Ethernet0"], ports["leaf1", "Ethernet8"]
    assert set(down["meanings"]) == {"pause_sent_us", "fec_corrected_blocks"}
    assert set(up["meanings"]) == {"pause_received_us", "ecn_marks"}
    assert list(up["by_priority"]) == ["3"]
    assert up["rx_light"] == {"dbm": -4.5, "low_dbm": -9}
    assert set(ports["spine1", "Ethernet1/1"]["meanings"]) == {"rx_bytes", "crc_errors"}
    assert "no known port counters" in report["switches"][2]["problem"]


def test_a_pause_storm_is_followed_to_its_root(url, tmp_path):
    topology = saved(tmp_path, "topology.json", json.dumps(TOPOLOGY))
    switches = switch_list(tmp_path, url, ["leaf1", "leaf2", "spine1"], metrics=METRICS)
    # It polls faster than Prometheus scrapes, which must not thin the rates out.
    recording = record(switches, ["leaf1", "leaf2", "spine1"], "200ms")
    finding = only_finding(diagnose(topology, recording))
    assert (finding["name"], finding["cause"]) == ("gpu2/nic0", "pause_storm")
    assert "leaf2 port Ethernet0 for 95" in finding["evidence"][0]


def test_a_watchdog_names_the_switch_that_set_it_off_and_the_hub_polls_too(url, tmp_path):
    topology = saved(tmp_path, "topology.json", json.dumps(TOPOLOGY))
    switches = switch_list(tmp_path, url, [{"name": "leaf1", "address": "b-leaf1"}])
    finding = only_finding(diagnose(topology, record(switches, ["leaf1"], "1s")))
    assert (finding["name"], finding["cause"]) == ("spine1", "pause_storm")

    switches = switch_list(tmp_path, url, ["absent"])
    with Service("hub", "--topology", topology, "--db", tmp_path / "db",
                 "--switches", switches) as hub:
        until(lambda: "No counters from absent." in hub.wait().verdict()["notes"])


@pytest.mark.parametrize("defaults, complaint", [
    ({"metrics": {"x": "warmth"}}, '"warmth" is no meaning'),
    ({"switch_label": 'a"}'}, "switch_label is no label's name"),
    ({"prometheus": "ftp://x"}, "prometheus")])
def test_a_bad_mapping_is_refused(tmp_path, defaults, complaint):
    switches = switch_list(tmp_path, "http://127.0.0.1:1", ["leaf1"], **defaults)
    assert complaint in graylink("counters", "--switches", switches, status=2).stderr
