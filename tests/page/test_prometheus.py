"""/metrics, the alert rules and the dashboard, against a real Prometheus."""

import json
import re
import shutil
import urllib.parse

import pytest
from page_support import HOSTILE, Hub

from testbed.fabric import ROOT
from testbed.services import Service, fake_nics, until
from tests.support.programs import run

RULES = ROOT / "deploy" / "prometheus"
DASHBOARD = json.loads((ROOT / "deploy" / "grafana" / "graylink.json").read_text())


def test_the_rules_pass_their_tests_and_a_wrong_rule_does_not(tmp_path):
    run("promtool", "test", "rules", RULES / "alerts_test.yml")
    rules = (RULES / "alerts.yml").read_text()
    tested = (RULES / "alerts_test.yml").read_text()
    assert set(re.findall(r"alert: (\w+)", rules)) == set(re.findall(r"alertname: (\w+)", tested))
    (tmp_path / "alerts.yml").write_text(rules.replace("silenced == 1", "silenced == 2"))
    run("promtool", "test", "rules", shutil.copy(RULES / "alerts_test.yml", tmp_path), status=1)


def write_sysfs(root):
    port = root / "class/infiniband/mlx5_0/ports/1"
    for name, value in {"state": "4: ACTIVE", "rate": "400 Gb/sec (4X NDR)",
                        "link_layer": "InfiniBand", "counters/port_rcv_data": "1000",
                        "counters/symbol_error": "3",
                        "counters/link_downed": "N/A (no PMA)"}.items():
        (port / name).parent.mkdir(parents=True, exist_ok=True)
        (port / name).write_text(value + "\n")


class Prometheus(Service):
    """It takes --web.listen-address and answers /-/ready, as graylink does."""

    def __init__(self, folder, hub, agent):
        self.hub, self.agent = hub, agent
        targets = [f"127.0.0.1:{service.port}" for service in (hub, agent)]
        self.variables = {"$hub": targets[0], "$from": ".+", "$__rate_interval": "1m"}
        (folder / "prometheus.yml").write_text(json.dumps({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES / "alerts.yml")],
            "scrape_configs": [{"job_name": "graylink",
                                "static_configs": [{"targets": targets}]}]}))
        super().__init__(f"--config.file={folder}/prometheus.yml",
                         f"--storage.tsdb.path={folder}/data")

    def _spawn(self):
        self.command[0] = "prometheus"
        return super()._spawn()

    def api(self, path, **parameters):
        return self.get(f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}")["data"]

    def query(self, expression):
        for variable, value in self.variables.items():
            expression = expression.replace(variable, value)
        return self.api("query", query=expression)["result"]


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Prometheus, scraping a hub with two faults and an agent with two NICs."""
    folder = tmp_path_factory.mktemp("stack")
    write_sysfs(folder)
    with (Hub(folder, slow=True, lossy=True, leaf=HOSTILE) as hub,
          Service("agent", "--name", "here", "--hub", hub.url, "--path.sysfs", folder,
                  "--no-collector.lldp", "--no-collector.traces",
                  environment=fake_nics(2)) as agent,
          Prometheus(folder, hub, agent) as prometheus):
        assert hub.post(b"not a record")[0] == 400  # so that there is a refusal to count
        prometheus.wait()
        for series in ('count(graylink_finding_info{kind="link"}) == 2',
                       "graylink_probes_total > 0", "rate(graylink_port_rx_bytes_total[1m])"):
            until(lambda: prometheus.query(series))
        yield prometheus


def test_both_expositions_follow_the_conventions_and_are_documented(stack):
    manual = (ROOT / "docs" / "metrics.md").read_text()
    for service in (stack.hub, stack.agent):
        _, text = service.request("/metrics")
        run("promtool", "check", "metrics", stdin=text)
        names = re.findall(r"^# TYPE graylink_(\w+)", text, re.MULTILINE)
        assert [name for name in names if f"`{name}`" not in manual] == []


def test_prometheus_has_the_values_and_no_zero_for_what_is_unreadable(stack):
    [delay] = stack.query("graylink_finding_added_delay_seconds")
    assert (delay["metric"]["from"], delay["metric"]["to"]) == (f"{HOSTILE}2", "spine1")
    assert 38e-6 < float(delay["value"][1]) < 42e-6
    assert stack.query('graylink_port_rx_bytes_total{device="mlx5_0", port="1"} == 4000')
    assert not stack.query("graylink_port_link_downs_total")
    assert len(stack.query('graylink_link_packets_total{from!~"here.*", to!~"here.*"} > 0')) == 24


def test_every_query_of_the_dashboard_finds_something(stack):
    for panel in DASHBOARD["panels"]:
        for query in (target["expr"] for target in panel["targets"]):
            print(panel["title"], query)
            until(lambda: stack.query(query))
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert stack.query(series)[0]["metric"][label]


def test_each_fault_raises_its_alert(stack):
    def raised():
        alerts = [alert["labels"] for alert in stack.api("alerts")["alerts"]]
        return sorted(f"{labels['alertname']} {labels['symptom']}"
                      for labels in alerts if "symptom" in labels)

    until(lambda: raised() == ["GraylinkLinkFault delay", "GraylinkLinkFault loss"])
