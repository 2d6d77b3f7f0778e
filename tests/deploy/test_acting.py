"""A hub that acts on a real Kubernetes API server and a site's command, and tells a real
Alertmanager."""

import json
import ssl
import urllib.request
from contextlib import ExitStack, suppress
from functools import partial
from subprocess import DEVNULL

import pytest
import yaml

from testbed.fabric import ROOT, free_port
from testbed.services import Service, until
from tests.service.hub_support import TOPOLOGY, UPLINK, batch, posting
from tests.support.conda import from_conda_forge
from tests.support.programs import graylink, report, run, started

ADMIN = "the-token-of-the-admin"
OWN_TAINT = {"key": "example.com/own", "effect": "NoExecute"}


def ask(url, body=None, authority=None):
    """The answer, or None while the server is not ready."""
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {
        "Authorization": f"Bearer {ADMIN}", "Content-Type": "application/json"})
    with suppress(OSError), urllib.request.build_opener(
            urllib.request.ProxyHandler({}),
            urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=authority))
    ).open(request, timeout=60) as response:
        return json.load(response)
    return None


@pytest.fixture
def kubernetes(tmp_path, helm):
    """Its URL. It has nodes gpu4 and gpu5, and the token in tmp_path has the chart's role alone."""
    programs = from_conda_forge("kubernetes-server=1.34", "etcd") / "bin"
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    port = free_port()
    (tmp_path / "users").write_text(f"{ADMIN},admin,1,system:masters\n"
                                    "the-token-of-the-hub,system:serviceaccount:default:it-hub,2\n")
    (tmp_path / "token").write_text("the-token-of-the-hub")
    chart = run(helm, "template", "it", ROOT / "deploy/helm/graylink", "--namespace=default",
                "--set=image=graylink:1,hub.taintNodes=true").stdout
    objects = [(f"apis/{it['apiVersion']}/{it['kind'].lower()}s", it)
               for it in yaml.safe_load_all(chart) if it["kind"].startswith("ClusterRole")]
    objects += [("api/v1/nodes", {"metadata": {"name": name}, "spec": {"taints": [OWN_TAINT]}})
                for name in ("gpu4", "gpu5")]
    run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test", "-addext",
        "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem", cwd=tmp_path)
    with ExitStack() as stack:
        stack.enter_context(started(
            programs / "etcd", "--data-dir=etcd", f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peer}", "--log-level=error",
            "--unsafe-no-fsync", cwd=tmp_path))
        stack.enter_context(started(
            programs / "kube-apiserver", f"--etcd-servers={etcd}", "--bind-address=127.0.0.1",
            f"--secure-port={port}", "--advertise-address=192.0.2.1", "--token-auth-file=users",
            "--tls-cert-file=cert.pem", "--tls-private-key-file=key.pem",
            "--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem",
            "--service-account-issuer=test", "--authorization-mode=RBAC",
            "--disable-admission-plugins=TaintNodesByCondition", cwd=tmp_path, stderr=DEVNULL))
        url = f"https://127.0.0.1:{port}"
        for path, body in objects:
            until(partial(ask, f"{url}/{path}", body, tmp_path / "cert.pem"), pause=0.5)
        yield url


@pytest.fixture
def alertmanager(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    (tmp_path / "routes.yaml").write_text("route: {receiver: none}\nreceivers: [{name: none}]")
    with started("prometheus-alertmanager", "--config.file=routes.yaml", "--storage.path=alerts",
                 "--cluster.listen-address=", f"--web.listen-address={address}", cwd=tmp_path,
                 stderr=DEVNULL):
        yield f"http://{address}"


def test_it_drains_within_its_floor_and_undoes_only_its_work(kubernetes, alertmanager, tmp_path):
    def marks(name):
        node = ask(f"{kubernetes}/api/v1/nodes/{name}", authority=tmp_path / "cert.pem")
        return ([it["key"] for it in node["spec"]["taints"]],
                [it["type"] for it in node["status"].get("conditions", [])])

    def alerts():
        return sorted(it["labels"]["suspect"] for it in ask(f"{alertmanager}/api/v2/alerts") or [])

    def actions(service):
        return sorted((it["subject"], it["action"], it["outcome"])
                      for it in report("drains", "--hub", service.url)["actions"])

    (tmp_path / "topology").write_text(json.dumps(TOPOLOGY))
    (tmp_path / "port").write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/calls\n')
    (tmp_path / "port").chmod(0o755)
    flags = "hub", "--topology", tmp_path / "topology", "--act.min-uplinks", 50, "--db"
    # Draining both uplinks would leave leaf1 and leaf3 with no spine in common.
    faults = batch(UPLINK, ("spine1", "leaf3"), ("leaf2", "gpu5/nic0"))
    with (Service(*flags, tmp_path / "hub.db", "--act.port-command", tmp_path / "port",
                  "--act.kubernetes", kubernetes, "--act.kubernetes.token-file", tmp_path / "token",
                  "--act.kubernetes.ca-file", tmp_path / "cert.pem",
                  "--alertmanager", alertmanager) as hub,
          Service(*flags, ":memory:") as default):
        with posting(hub.wait(), faults), posting(default.wait(), faults):
            until(lambda: len(alerts()) == 3)
            assert marks("gpu5") == ([OWN_TAINT["key"]], []) and actions(hub) == []
            until(lambda: len(actions(hub)) == len(actions(default)) == 3, pause=1)
            assert sorted(it[2] for it in actions(hub)) == ["done", "done", "refused"]
            assert sorted(it[2] for it in actions(default)) == ["dry_run", "dry_run", "refused"]
            assert marks("gpu5") == ([OWN_TAINT["key"], "graylink/fabric-fault"], ["FabricFault"])
            graylink("silence", "--hub", hub.url, "gpu5")
            until(lambda: len(alerts()) == 2)

        hub.restart()
        [cable] = (it for it in report("drains", "--hub", hub.url)["drained"] if "a" in it)
        graylink("drains", "--hub", hub.url, "--free", "gpu5",
                 "--free", f"{cable['a']},{cable['b']}")
        until(lambda: len(actions(hub)) == 5)
        assert marks("gpu5") == marks("gpu4") == ([OWN_TAINT["key"]], [])
    drain, resume = (tmp_path / "calls").read_text().splitlines()
    assert drain.startswith(f"drain {cable['a']} swp")
    assert resume == drain.replace("drain", "resume")
