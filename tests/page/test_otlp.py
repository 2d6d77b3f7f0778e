"""A real hub's and agent's OTLP, read by the official schema."""

import json
import subprocess
import time
from pathlib import Path

import pytest
from page_support import HOSTILE, Hub, Receiver

from testbed.services import Service, until
from tests.support.conda import from_conda_forge

SCHEMA = "opentelemetry-proto=1.45.1"


@pytest.fixture(scope="module")
def decode():
    prefix = from_conda_forge(SCHEMA)

    def by_schema(request):
        """The resource's attributes, and the metrics or log records."""
        signal = request["path"].rsplit("/")[-1]
        result = subprocess.run(
            [prefix / "bin/python", "-I", Path(__file__).with_name("otlp_schema.py"), signal,
             request["headers"]["Content-Type"]],
            input=request["body"], capture_output=True, timeout=60)
        if result.returncode:
            raise ValueError(result.stderr.decode())
        [resource] = json.loads(result.stdout)[f"resource{signal.title()}"]
        [scope] = resource[f"scope{signal.title()}"]
        return attributes(resource["resource"]), scope.get("metrics") or scope["logRecords"]

    return by_schema


def attributes(holder):
    return {pair["key"]: [*pair["value"].values()][0] for pair in holder.get("attributes", [])}


@pytest.mark.parametrize("protocol, compression, partial, wrong_field", [
    ("", "gzip", b"\x0a\x02\x08\x03", lambda body: body + b"\x78\x01"),
    ("http/json", "", b'{"partialSuccess": {"rejectedDataPoints": "3"}}',
     lambda body: body.replace(b"severityText", b"severityName")),
], ids=["protobuf", "json"])
def test_a_finding_reaches_the_receiver(tmp_path, decode, protocol, compression, partial,
                                        wrong_field):
    replies = {"/base/v1/logs": [(429, {"Retry-After": "2"}, b"")],
               "/base/v1/metrics": [(200, {}, partial)]}
    with Receiver(replies) as receiver:
        hub = Hub(tmp_path, slow=True, leaf=HOSTILE, environment={
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"{receiver.url}/base",
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_EXPORTER_OTLP_COMPRESSION": compression,
            "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20key",
            "OTEL_RESOURCE_ATTRIBUTES": "site=chicago",
            "OTEL_METRIC_EXPORT_INTERVAL": "500"})
        with hub:
            until(lambda: len(receiver.sent_to("/base/v1/logs")) >= 2)
            until(lambda: 'signal="metrics",outcome="rejected"} 3\n' in hub.request("/metrics")[1])
            assert hub.stop() == 0
    refused, accepted, *_ = receiver.sent_to("/base/v1/logs")
    assert accepted["body"] == refused["body"] and accepted["at"] - refused["at"] >= 2
    assert accepted["headers"].get_all("Authorization") == ["Bearer key"]

    resource, [event] = decode(accepted)
    assert resource.items() >= {"service.name": "graylink-hub", "site": "chicago"}.items()
    assert (event["eventName"], event["severityNumber"]) == (
        "graylink.finding.opened", "SEVERITY_NUMBER_WARN")
    assert event["body"]["stringValue"].startswith(f"Link {HOSTILE}2 → spine1 adds")
    assert abs(int(event["timeUnixNano"]) / 1e9 - time.time()) < 300
    found = attributes(event)
    assert found["graylink.finding.from"] == f"{HOSTILE}2"
    assert found["graylink.finding.to"] == "spine1"
    assert 38 < found["graylink.finding.added_delay_us"] < 42
    assert found["graylink.finding.evidence"]["values"]
    with pytest.raises(ValueError):
        decode({**accepted, "body": wrong_field(accepted["body"])})

    _, last = decode(receiver.sent_to("/base/v1/metrics")[-1])
    metrics = {metric["name"]: metric for metric in last}
    delay = metrics["graylink_finding_added_delay_seconds"]
    [point] = delay["gauge"]["dataPoints"]
    assert delay["unit"] == "s" and 38e-6 < point["asDouble"] < 42e-6
    assert attributes(point)["from"] == f"{HOSTILE}2"
    packets = metrics["graylink_link_packets_total"]["sum"]
    assert packets["isMonotonic"] and packets["aggregationTemporality"].endswith("CUMULATIVE")
    assert len(packets["dataPoints"]) == 24
    assert all(0 < int(point["startTimeUnixNano"]) < int(point["timeUnixNano"])
               for point in packets["dataPoints"])


def test_an_agent_sends_its_metrics_as_it_stops(tmp_path, decode):
    with Receiver() as receiver:
        with Service("agent", "--name", "gpu1", "--path.sysfs", tmp_path, "--no-collector.lldp",
                     environment={"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}) as agent:
            agent.wait("/metrics")
            assert not receiver.requests and agent.stop() == 0
    resource, metrics = decode(*receiver.requests)
    assert (resource["service.name"], resource["host.name"]) == ("graylink-agent", "gpu1")
    assert "graylink_build_info" in [metric["name"] for metric in metrics]


def test_grpc_is_refused_with_the_remedy(tmp_path):
    settings = {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}
    with Receiver() as receiver:
        settings["OTEL_EXPORTER_OTLP_ENDPOINT"] = receiver.url
        with Service("hub", "--db", tmp_path / "hub.db", environment=settings) as hub:
            assert hub.process.wait(60) == 2
            assert "does not offer grpc; use http/protobuf" in hub.log
