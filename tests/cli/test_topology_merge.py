"""Several topology files, and traced paths, merged into one."""

import itertools
import json

import pytest
from test_topology_files import cables, names, read

from tests.support.programs import attempt

PLAN = """\
host,nic,switch,port,speed
gpu1,mlx5_0,leaf1,swp1,400G
gpu2,mlx5_0,leaf1,swp2,400G
gpu3,mlx5_0,leaf2,swp1,400G
leaf1,swp49,spine1,swp1,
leaf2,swp49,spine1,swp2,
"""
PLANNED = ["gpu1/mlx5_0 leaf1:swp1", "gpu2/mlx5_0 leaf1:swp2", "gpu3/mlx5_0 leaf2:swp1",
           "leaf1:swp49 spine1:swp1", "leaf2:swp49 spine1:swp2"]
SLURM = """\
SwitchName=leaf1 Nodes=gpu[1-2]
SwitchName=leaf2 Nodes=gpu[3-4]
SwitchName=spine1 Switches=leaf[1-2]
"""


@pytest.fixture
def save(tmp_path):
    def write(**texts):
        for name, text in texts.items():
            (tmp_path / name).write_text(text)
        return [tmp_path / name for name in texts]
    return write


@pytest.fixture
def merge(save):
    """Merges files, named by keyword, and checks that their order does not matter."""
    def both_ways(**texts):
        paths = save(**texts)
        merged = read(*paths)
        assert read(*reversed(paths)) == merged
        return merged
    return both_ways


def differences(topology):
    return [(d["kind"], d["at"], d.get("declared"), d.get("seen"))
            for d in topology.get("differences", [])]


def lldp(**neighbours):
    return "".join(f"lldp.{port}.chassis.name={far.split()[0]}\n"
                   f"lldp.{port}.port.ifname={far.split()[1]}\n"
                   for port, far in neighbours.items())


def iblinkinfo(switches):
    """From {switch: {port: (description, its port) or None}}, with every link at 200 Gb/s."""
    nodes = [*switches, *(far[0] for ports in switches.values() for far in ports.values() if far)]
    lid = {name: nodes.index(name) + 1 for name in nodes}
    lines = []
    for switch, ports in switches.items():
        lines.append(f"Switch: 0x{lid[switch]:016x} {switch}:")
        lines += [f'{lid[switch]} {port}[  ] ==( 4X 53.125 Gbps Active/ LinkUp)==> {lid[far[0]]} '
                  f'{far[1]}[  ] "{far[0]}" ( )' if far else
                  f'{lid[switch]} {port}[  ] ==( Down/ Polling)==> [  ] "" ( )'
                  for port, far in ports.items()]
    return "\n".join(lines)


def paths(hops, hosts=(1, 2, 3, 4), ports=4, nic="nic0", **fields):
    return "".join(json.dumps({"src": f"gpu{a}/{nic}", "dst": f"gpu{b}/{nic}", "sport": port,
                               "path": hops(a, b, port), **fields}) + "\n"
                   for a, b in itertools.permutations(hosts, 2) for port in range(ports))


def leaf(host):
    return f"leaf{(host + 1) // 2}"


def by_spine(a, b, port, spines=1):
    return [leaf(a)] if leaf(a) == leaf(b) else [leaf(a), f"spine{port % spines + 1}", leaf(b)]


def test_one_nic_under_two_names_and_a_domain_is_no_difference(merge):
    merged = merge(plan=PLAN, gpu1=lldp(ens1f0="LEAF1.dc.example swp1"))
    assert (cables(merged), differences(merged)) == (PLANNED, [])


def test_swapped_cables_are_reported_and_the_seen_ones_kept(merge):
    merged = merge(plan=PLAN, gpu1=lldp(eth0="leaf1 swp2"), gpu2=lldp(eth0="leaf1 swp1"))
    assert differences(merged) == [("miscabled", "leaf1:swp2", "gpu2/mlx5_0", "gpu1/mlx5_0"),
                                   ("miscabled", "leaf1:swp1", "gpu1/mlx5_0", "gpu2/mlx5_0")]
    assert cables(merged) == ["gpu1/mlx5_0 leaf1:swp2", "gpu2/mlx5_0 leaf1:swp1", *PLANNED[2:]]


def test_missing_and_undeclared_cables(merge):
    merged = merge(plan=PLAN, spine1=lldp(swp1="leaf1 swp49", swp7="leaf1 swp50"))
    assert differences(merged) == [("undeclared", "spine1:swp7", None, "leaf1:swp50"),
                                   ("missing", "spine1:swp2", "leaf2:swp49", None)]


def test_a_management_nic_is_another_nic(merge):
    merged = merge(plan=PLAN, gpu1=lldp(eno1="oob1 ge-0/0/1"))
    assert (cables(merged), differences(merged)) == (
        sorted([*PLANNED, "gpu1/eno1 oob1:ge-0/0/1"]), [])


def test_a_listing_with_no_host_is_placed_by_its_neighbours(merge):
    merged = merge(plan=PLAN, dump=lldp(swp1="leaf1 swp49", swp2="leaf2 swp49"))
    assert (cables(merged), differences(merged)) == (PLANNED, [])


def test_infiniband_against_a_plan_with_rates(merge):
    merged = merge(plan=PLAN.replace("swp", ""), seen=iblinkinfo({
        "Quantum Mellanox Technologies": {1: ("gpu1 HCA-1", 1), 2: None, 49: ("spine1", 1)}}))
    assert names(merged, "switches") == {"leaf1", "leaf2", "spine1"}
    assert differences(merged) == [("missing", "leaf1:2", "gpu2/mlx5_0", None)]
    assert [(link["a"], link["rate_gbps"], link["possible_gbps"])
            for link in merged["slow_links"]] == [("gpu1/mlx5_0", 200, 400)]


@pytest.mark.parametrize("adapter", ["mlx5_0", "HCA-1"])
def test_an_unnamed_switch_is_known_by_its_hosts(merge, adapter):
    merged = merge(plan=PLAN.replace("swp", ""), seen=iblinkinfo({
        "Quantum Mellanox Technologies": {1: (f"gpu1 {adapter}", 1), 2: (f"gpu2 {adapter}", 1)}}))
    assert (names(merged, "switches"), differences(merged)) == ({"leaf1", "leaf2", "spine1"}, [])


RAILS = iblinkinfo({
    **{f"rail{r}": {**{h: (f"gpu{h} mlx5_{r}", 1) for h in (1, 2, 3, 4)}, 9: ("core", r + 1)}
       for r in (0, 1)},
    "core": {1: ("rail0", 9), 2: ("rail1", 9)}})


def test_slurm_adds_nothing_to_real_cabling_under_other_names(merge):
    assert merge(slurm=SLURM, seen=RAILS) == merge(seen=RAILS)


def test_slurm_fills_in_the_hosts_that_nobody_has_seen(merge):
    merged = merge(slurm=SLURM.replace("leaf", "s"),
                   gpu1=lldp(eth0="tor-a swp1", eth1="tor-a swp2"))
    assert cables(merged) == ["gpu1/eth0 tor-a:swp1", "gpu1/eth1 tor-a:swp2", "gpu2 tor-a",
                              "gpu3 s2", "gpu4 s2", "s2 spine1", "spine1 tor-a"]


def test_a_host_on_another_leaf_than_slurm_thinks(merge, save):
    seen = lldp(eth0="leaf2 swp9")
    expected = [("miscabled", "gpu1", "leaf1", "leaf2:swp9")]
    assert differences(merge(slurm=SLURM, gpu1=seen)) == expected
    assert differences(merge(native=json.dumps(read(stdin=SLURM)), gpu1=seen)) == expected


def test_slurm_cables_the_nics_of_an_inventory(merge):
    nics = [{"name": f"gpu1/mlx5_{n}", "ip": f"10.0.{n}.1"} for n in (0, 1)]
    merged = merge(slurm=SLURM, nics=json.dumps({"hosts": [{"name": "gpu1.dc", "nics": nics}]}))
    assert cables(merged)[:3] == ["gpu1/mlx5_0 leaf1", "gpu1/mlx5_1 leaf1", "gpu2 leaf1"]


def test_native_links_may_name_the_nodes_of_any_file(merge):
    merged = merge(a='{"links": [{"a": "x", "b": "y"}]}',
                   b='{"switches": [{"name": "x"}, {"name": "y"}]}')
    assert cables(merged) == ["x y"]


def test_two_plans_that_disagree_are_both_kept(merge):
    merged = merge(a=PLAN, b='graph { "leaf1":"swp49" -- "spine2":"swp1" }')
    assert differences(merged) == [("conflicting", "leaf1:swp49", "spine1:swp1", "spine2:swp1")]
    assert len(merged["links"]) == 6


def test_traces_name_the_nics_and_add_the_spine_that_slurm_lacks(merge):
    merged = merge(slurm=SLURM, run=paths(lambda *flow: by_spine(*flow, spines=2)))
    assert cables(merged) == ["gpu1/nic0 leaf1", "gpu2/nic0 leaf1", "gpu3/nic0 leaf2",
                              "gpu4/nic0 leaf2", "leaf1 spine1", "leaf1 spine2", "leaf2 spine1",
                              "leaf2 spine2"]
    assert [kind for kind, *_ in differences(merged)] == ["undeclared"] * 2


def test_traces_give_switches_their_addresses_but_not_an_anycast_one(merge):
    address = {"leaf1": "10.0.0.1", "leaf2": "10.0.0.2", "spine1": "10.0.0.3"}
    merged = merge(slurm=SLURM, run=paths(lambda *f: [address[hop] for hop in by_spine(*f)]))
    assert {s["name"]: s["addresses"][0] for s in merged["switches"]} == address
    anycast = merge(slurm=SLURM, run=paths(lambda *f: ["10.9.9.9", *by_spine(*f)[1:]]))
    assert not any("addresses" in switch for switch in anycast["switches"])


def test_traces_move_a_host_and_a_stale_path_moves_nothing(merge):
    moved = merge(slurm=SLURM, run=paths(lambda a, b, p: by_spine(a + (a == 2), b + (b == 2), p)))
    assert differences(moved) == [("miscabled", "gpu2/nic0", "leaf1", "leaf2")]
    assert "gpu2/nic0 leaf2" in cables(moved) and "gpu2/nic0 leaf1" not in cables(moved)
    stale = '{"src": "gpu1/nic0", "dst": "gpu3/nic0", "path": ["leaf2", "leaf1"]}'
    current = paths(by_spine)
    assert merge(slurm=SLURM, run=current + stale) == merge(slurm=SLURM, run=current)


def test_paths_alone_make_a_topology(merge):
    assert cables(merge(run=paths(by_spine))) == cables(merge(slurm=SLURM, run=paths(by_spine)))


def test_diagnose_notes_the_differences_and_leaves_out_the_management_network(save):
    oob = "".join(f"{name},eth0,oob-switch,swp{n},\n"
                  for n, name in enumerate(["leaf1", "leaf2", "spine1", "gpu1"]))
    flows = paths(by_spine, hosts=(1, 2, 3), nic="mlx5_0", sent=5000, lost=0)
    plan, seen, flows = save(plan=PLAN + oob, gpu3=lldp(eth0="leaf2 swp5"), flows=flows)
    status, out, _ = attempt("diagnose", "--json", "--topology", plan, seen, flows)
    verdict = json.loads(out)
    assert (status, verdict["unobserved"]) == (0, [])
    assert verdict["notes"] == [f"Miscabled: gpu3/mlx5_0 leads to leaf2:swp5 ({seen}), "
                                f"not to leaf2:swp1 as {plan} declares."]
