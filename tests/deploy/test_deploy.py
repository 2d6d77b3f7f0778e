"""The systemd units, the Helm chart and the completions, as far as they go without their hosts."""

import re
import shutil

import pytest
import yaml

from testbed.fabric import PROGRAM, ROOT, TESTBED
from tests.support.programs import run

DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/graylink"


@pytest.mark.parametrize("service", ["agent", "hub"])
def test_a_unit_is_valid_and_its_command_takes_the_shipped_settings(service, tmp_path):
    name = f"graylink-{service}.service"
    text = (DEPLOY / "systemd" / name).read_text().replace("/usr/bin/graylink", PROGRAM)
    (tmp_path / name).write_text(text)
    if service == "agent":
        (tmp_path / f"{name}.d").mkdir()
        shutil.copy(DEPLOY / "systemd/ebpf.conf", tmp_path / f"{name}.d")
    assert name not in run("systemd-analyze", "verify", "--man=no", tmp_path / name).stderr
    # Either would deny /dev/infiniband under Ubuntu 22.04's systemd.
    assert service == "hub" or not re.search("^(ProtectClock|PrivateDevices)=", text, re.M)
    command = re.search("^ExecStart=(.*)", text, re.M)[1]
    run(*command.replace("/etc/graylink", str(DEPLOY / "etc")).split(), "--config.check")


def test_the_chart_renders_commands_and_settings_that_graylink_accepts(helm, tmp_path):
    (tmp_path / "fabric").write_text(run(TESTBED, "topology", "fabric").stdout)
    values = ["--set", "image=graylink:1,serviceMonitor.enabled=true",
              "--set-file", f"hub.topology={tmp_path / 'fabric'}"]
    run(helm, "lint", "--strict", CHART, *values)
    rendered = run(helm, "template", CHART, *values).stdout
    objects = {it["kind"]: it for it in yaml.safe_load_all(rendered)}
    assert set(objects) == {"ConfigMap", "DaemonSet", "Service", "ServiceMonitor", "StatefulSet"}
    for name, text in {**objects["ConfigMap"]["data"], "token": "0123456789abcdef",
                       "read-token": "fedcba9876543210"}.items():
        (tmp_path / name).write_text(text)
    assert {it["port"]: it.get("authorization", {}).get("credentials", {}).get("key")
            for it in objects["ServiceMonitor"]["spec"]["endpoints"]} == {
        "http": "read-token", "metrics": None}
    assert [it["name"] for it in objects["Service"]["spec"]["ports"]] == ["metrics"]
    for kind in "DaemonSet", "StatefulSet":
        [container] = objects[kind]["spec"]["template"]["spec"]["containers"]
        run(PROGRAM, *(re.sub("/etc/graylink|/run/token|/var/lib/graylink", str(tmp_path), word)
                       .replace("$(NODE_NAME)", "gpu1") for word in container["args"]),
            "--config.check")


@pytest.mark.parametrize("line, expected", [
    ("di", ["diagnose"]), ("wan t", ["top"]), ("agent --no-collector.l", ["--no-collector.lldp"]),
    ("diagnose run --js", ["--json"]), ("diagnose ru", []), ("sample -- ls --", [])])
def test_bash_completes(line, expected):
    script = '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($#-1)); _graylink $1; echo ${COMPREPLY[@]}'
    assert run("bash", "-c", script, DEPLOY / "completions/graylink.bash", PROGRAM,
               *line.split()).stdout.split() == expected


def test_the_example_builds_against_the_installed_core(tmp_path):
    run("cmake", "--install", ROOT / "build", "--component", "core", "--prefix", tmp_path)
    run("cmake", "-GNinja", "-S", ROOT / "examples/core", "-B", tmp_path / "build",
        f"-DCMAKE_PREFIX_PATH={tmp_path}")
    run("cmake", "--build", tmp_path / "build")
    assert re.fullmatch(r"Link leaf2 → spine1 loses 2.*\n", run(tmp_path / "build/verdict").stdout)
