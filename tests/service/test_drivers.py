"""Which version a failed RDMA call goes with."""

import json

from tests.support.programs import graylink, report


def fleet(hosts):
    """Firmware follows the first eight hosts, and the kernel every other host."""
    return [{"kind": "settings", "host": f"gpu{n}", "device": "mlx5_0", "values": {
        "firmware": "28.40.1" if n < 8 else "28.39.2", "kernel": f"6.{n % 2}"}}
        for n in range(hosts)]


def failures(verb, hosts, job=None):
    return [{"event": "error", "kind": "trace", "verb": verb, "errno": "EINVAL", "host": f"gpu{n}",
             "device": "mlx5_0", "function": "mlx5_cmd", "slurm_job": job or str(100 + n)}
            for n in hosts]


def test_one_version_stands_out_but_not_by_chance_or_for_one_jobs_mistake(start):
    hub = start(topology=False)
    assert "No tracer" in graylink("status", "--drivers", "--hub", hub.url).stdout
    lines = [*fleet(40), *failures("create_qp", [0, 1, 2, 3, 4, 5, 30]) * 2,
             *failures("reg_mr", range(0, 40, 3)), *failures("create_cq", [1]),
             *failures("modify_qp", range(8), job="7")]
    assert hub.post("".join(json.dumps(it) + "\n" for it in lines).encode())[0] == 200
    first, *others = report("status", "--drivers", "--hub", hub.url, status=1)["failures"]
    assert (first["verb"], first["count"], first["hosts"], first["jobs"]) == ("create_qp", 14, 7, 7)
    assert first["stands_out"] == (
        "firmware 28.40.1 (6 of 8 hosts, against 1 of 32 on other versions)")
    assert len(others) == 3 and not [it for it in others if "stands_out" in it]
    assert "6 of 8 (75%)" in graylink("status", "--drivers", "--hub", hub.url, status=1).stdout
