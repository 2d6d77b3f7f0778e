"""Each topology format, read through `graylink topology`."""

import gzip
import json
import re
from pathlib import Path

import pytest

from tests.support.programs import attempt, graylink, report
from tests.support.public_data import DATA

FILES = DATA / "topology"


def read(*args, stdin=""):
    return report("topology", *args or ["-"], stdin=stdin)


def cables(topology):
    """Each cable as "leaf1:swp1 gpu1/eth0", with its ends in order and no port on a NIC's."""
    switches = {switch["name"] for switch in topology["switches"]}

    def end(link, side):
        port = link.get(f"{side}_port")
        return f"{link[side]}:{port}" if port and link[side] in switches else link[side]
    return sorted(" ".join(sorted(end(link, side) for side in "ab")) for link in topology["links"])


def names(topology, key):
    return {item["name"] for item in topology[key]}


SAMPLES = {
    "slurm": ("""\
# the tree
SwitchName=leaf1 Nodes=gpu[08-10],r[1-2]n[1,3] LinkSpeed=100  # a comment
switchname=leaf2 \\
    Nodes=login
SwitchName=top Level=1 Nodes=gpu[08-10],login Switches=leaf[1-2]
""", ["gpu08 leaf1", "gpu09 leaf1", "gpu10 leaf1", "leaf1 r1n1", "leaf1 r1n3", "leaf1 r2n1",
      "leaf1 r2n3", "leaf1 top", "leaf2 login", "leaf2 top"]),
    "slurm blocks": ("""\
BlockName=b1 BlockIndex=0 Nodes=n[1-2] BlockSize=2
BlockName=spare BlockIndex=1 Nodes= BlockSize=2
AggregatedBlock=b1,spare BlockIndex=2 Nodes=n[1-2] BlockSize=4
""", ["b1 n1", "b1 n2"]),
    "slurm yaml": ("""\
- topology: blocks
  block:
    blocks:
      - {block: b1, nodes: "n[1-3]"}
- topology: tree
  cluster_default: true
  tree:
    switches:
      - switch: top
        children: s[1-2]
      - switch: s1
        nodes: n[1-2]
      - switch: s2
        nodes: n3
""", ["n1 s1", "n2 s1", "n3 s2", "s1 top", "s2 top"]),
    "ibnetdiscover": ("""\
vendid=0x2c9
Switch\t40 "S-00000000000000a1"\t\t# "MF0;leaf1:MQM8700/U1" enhanced port 0 lid 1 lmc 0
[1]\t"H-00000000000000b0"[1](b1) \t\t# "gpu1 mlx4_0" lid 2 4xHDR
[2][ext 2]\t"H-00000000000000b0"[2](b2) \t\t# "gpu1 mlx4_0" lid 3 4xHDR s=1 w=2 v=4
[3]\t"S-00000000000000a2"[7]\t\t# "ib" lid 4 4xHDR
[4]\t"S-00000000000000a3"[7]\t\t# "ib" lid 5 4xHDR
[41]\t"H-00000000000000c1"[1](c1) \t\t# "Mellanox Technologies Aggregation Node" lid 6 4xHDR

vendid=0x2c9
Ca\t2 "H-00000000000000b0"\t\t# "gpu1 mlx4_0"
[1](b1) \t"S-00000000000000a1"[1]\t\t# lid 2 lmc 0 "MF0;leaf1:MQM8700/U1" lid 1 4xHDR
""", ["gpu1/mlx4_0 leaf1:1", "gpu1/mlx4_0:2 leaf1:2", "ib-00000000000000a2:7 leaf1:3",
      "ib-00000000000000a3:7 leaf1:4"]),
    "ibnetdiscover with an error and a loop": ("""\
src/query_smp.c:195; umad (DR path slid 0; dlid 0; 0,1,9 Attr 0x11:0) bad status 110; timed out
#
Switch 8 "S-00000000000000a1" # "tor" base port 0 lid 1 lmc 0
[1] "H-00000000000000b0"[1](b1) # "gpu1 HCA-1" lid 2 4xEDR
[7] "S-00000000000000a1"[8] # "tor" lid 1 4xEDR
[8] "S-00000000000000a1"[7] # "tor" lid 1 4xEDR
""", ["gpu1/HCA-1 tor:1", "tor:7 tor:8"]),
    "ibnetdiscover --ports": ("""\
CA     7  1 0x00000000000000b1 4x NDR - SW     1 12 0x00000000000000a1 ( 'gpu1 mlx5_3' - 'tor' )
SW     1 12 0x00000000000000a1 4x NDR - CA     7  1 0x00000000000000b1 ( 'tor' - 'gpu1 mlx5_3' )
SW     1 13 0x00000000000000a1 4x SDR                                    'tor'
SW     1 33 0x00000000000000a1 4x NDR - SW     2  4 0x00000000000000a2 ( 'tor' - 'core' )
""", ["core:4 tor:33", "gpu1/mlx5_3 tor:12"]),
    "iblinkinfo": ("""\
CA: gpu1 mlx5_0:
  0x00000000000000b1  2  1[  ] ==( 4X  53.125 Gbps Active/  LinkUp)==>  1  1[  ] "a" ( )
Switch: 0x00000000000000a1 a:
  1  1[  ] ==( 4X  53.125 Gbps Active/  LinkUp)==>  2  1[  ] "gpu1 mlx5_0" ( )
  1  2[  ] ==(                Down/ Polling)==>             [  ] "" ( )
  1  3[  ] ==( 1X  10.0 Gbps (FDR10) Active/  LinkUp)==>  4  1[  ] "b" (Could be 4X )
Switch 0x00000000000000a2 b:
  4  1[  ] ==( 1X  10.0 Gbps (FDR10) Active/  LinkUp)==>  1  3[  ] "a" (Could be 4X )
""", ["a:1 gpu1/mlx5_0", "a:3 b:1"]),
    "iblinkinfo --line": ("""\
0xa1 "   a" 1 1[  ] ==( 4X 106.25 Gbps Active/  LinkUp)==> 0xb1 2 1[  ] "gpu1 HCA-1" ( )
0xa1 "   a" 1 2[  ] ==( 4X 106.25 Gbps Active/  LinkUp)==> 0xb2 3 1[  ] "gpu2" ( )
0xb1 "gpu1 HCA-1" 2 1[  ] ==( 4X 106.25 Gbps Active/  LinkUp)==> 0xa1 1 1[  ] "a" ( )
""", ["a:1 gpu1/HCA-1", "a:2 gpu2/adapter"]),
    "dot": ("""\
strict graph G {
  graph [hostidtype="hostname", LLDP=""];
  "a":"swp1" -- "b":"swp1";  // two cables
  "a":"swp2" -- "b":"swp2";
  "x":"eth1" -- "a":"swp3"
  "x:eth2" -- "b:swp3"
}
""", ["a:swp1 b:swp1", "a:swp2 b:swp2", "a:swp3 x/eth1", "b:swp3 x/eth2"]),
    "containerlab": ("""\
name: lab
topology:
  nodes:
    r1: &router {kind: linux, image: "quay.io/frrouting/frr:9"}
    r2:
      <<: *router
    x:
      kind: linux
  links:
    - endpoints: ["r1:eth1", "r2:eth1"]
    - endpoints: ["r1:eth2", "host:tap"]
    - type: veth
      endpoints:
        - {node: x, interface: eth1}
        - {node: r2, interface: eth2}
    - type: dummy
      endpoint: {node: x, interface: eth9}
""", ["r1:eth1 r2:eth1", "r2:eth2 x/eth1"]),
    "lldp json": ("""\
root@x:~# lldpctl -f json
{"lldp": {"interface": {"eth0": {"via": "LLDP", "rid": "1",
  "chassis": {"a": {"id": {"type": "mac", "value": "02:00:00:00:00:01"}}},
  "port": {"id": {"type": "local", "value": "517"}, "descr": "xe-0/0/3"}}}}}
""", ["a:xe-0/0/3 x/eth0"]),
    "lldp json0": ("""\
root@x:~# lldpctl -f json0
{"lldp": [{"interface": [{"name": "eth0", "via": "LLDP", "rid": "1",
  "chassis": [{"id": [{"type": "mac", "value": "02:00:00:00:00:01"}], "name": [{"value": "a"}]}],
  "port": [{"id": [{"type": "ifname", "value": "swp4"}]}]}]}]}
""", ["a:swp4 x/eth0"]),
    "lldp keyvalue from pdsh": ("""\
x: lldp.eth0.100.via=LLDP
y: lldp.eth0.via=LLDP
y: lldp.eth0.chassis.name=a
x: lldp.eth0.100.chassis.name=a
x: lldp.eth0.100.port.ifname=swp1
y: lldp.eth0.port.ifname=swp2
""", ["a:swp1 x/eth0.100", "a:swp2 y/eth0"]),
    "lldp plain": ("""\
[admin@a ~]$ sudo lldpcli show neighbors
Interface:    swp1, via: LLDP, RID: 1, Time: 0 day, 00:01:02
  Chassis:
    ChassisID:    mac 02:00:00:00:00:02
    SysName:      x
    Capability:   Router, on
  Port:
    PortID:       mac 02:00:00:00:00:03
    PortDescr:    ens1f0
""", ["a:swp1 x/ens1f0"]),
    "csv": ("""\
Cable,Source Rack,Source Device,Source Port,Dest Device,Dest Port,Speed,Note
1,R1,gpu1,eth0,leaf1,1,400G,"two
lines, and ""quotes"" too"
2,R1,leaf1,49,spine1,1,,
3,R1,leaf1,50,spine1,2,,
,,,,,,,
4,R1,leaf1,51,,,,spare
""", ["gpu1/eth0 leaf1:1", "leaf1:49 spine1:1", "leaf1:50 spine1:2"]),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_format_is_read_however_it_was_saved(name):
    text, expected = SAMPLES[name]
    clean = read(stdin=text)
    assert cables(clean) == expected
    for saved in ["\ufeff" + text.replace("\n", "\r\n").rstrip(), text.encode("utf-16"),
                  "".join(f"\x1b[1m{line}\x1b[0m\n" for line in text.splitlines()),
                  text.replace(" ", "\u00a0"),
                  gzip.compress(f"Cabling, hall 2\n\n$ cat file\n{text}\n$ ".encode())]:
        assert read(stdin=saved) == clean


@pytest.mark.parametrize("text", [
    "a,a_port,b,b_port\ngpu1,eth0,leaf1,swp1",
    "sep=;\nHOST;NIC;SWITCH;PORT\ngpu1;eth0;leaf1;swp1",
    "\tsrc\tdst\tsrc_port\tdst_port\n\tgpu1\tleaf1\teth0\tswp1",
    "StartDevice,StartPort,EndDevice,EndPort,BandWidth\nleaf1,swp1,gpu1,eth0,",
    "side_a_device,side_a_type,side_a_name,side_b_device,side_b_type,side_b_name\n"
    "gpu1,dcim.interface,eth0,leaf1,dcim.interface,swp1",
    "device,port,peer,peer port\n gpu1 , eth0 , leaf1 , swp1\ndevice,port,peer,peer port",
    "switch_port,switch,host,host_port\nswp1,leaf1,gpu1,eth0",
    "port,switch,nic,host\nswp1,leaf1,eth0,gpu1",
    "node1,port1,node2,port2\ngpu1,eth0,leaf1,swp1",
    "| From | To |\n|---|---|\n| gpu1/eth0 | leaf1:swp1 |",
    "gpu1,eth0,leaf1,swp1",
    "length,a,a_port,b,b_port\n#DIV/0!,gpu1,eth0,leaf1,swp1\n1,#REF!,eth0,leaf1,swp2\n# 2,x,1,y,1",
])
def test_cable_lists_have_many_headers(text):
    assert cables(read(stdin=text)) == ["gpu1/eth0 leaf1:swp1"]


def test_rates_and_guids_are_kept_and_slow_links_reported():
    topology = read(stdin=SAMPLES["iblinkinfo"][0])
    assert [(link["rate_gbps"], link["possible_gbps"]) for link in topology["links"]] == [
        (200, 200), (10, 40)]
    assert topology["slow_links"] == topology["links"][1:]
    assert topology["hosts"][0]["nics"][0]["guid"] == "00000000000000b1"
    assert topology["switches"][0] == {"name": "a", "guid": "00000000000000a1"}


def test_lldp_takes_its_host_from_the_argument_or_the_file_name(tmp_path):
    path = tmp_path / "lldp-gpu7.json"
    path.write_text(SAMPLES["lldp json"][0].split("\n", 1)[1])
    assert names(read(path), "hosts") == {"gpu7"}
    assert names(read(f"gpu9={path}"), "hosts") == {"gpu9"}


def test_what_follows_one_graph_does_not_reach_the_next(tmp_path):
    (tmp_path / "a.dot").write_text("graph { gpu1:eth0 -- leaf1:swp1 } root@gpu1:~#")
    (tmp_path / "b.dot").write_text("graph { gpu2:eth0 -- leaf1:swp2 }")
    assert names(read(tmp_path / "a.dot", tmp_path / "b.dot"), "hosts") == {"gpu1", "gpu2"}


def test_groups_in_a_graph_may_be_joined():
    leaves = " ".join(f"leaf{i}" for i in range(600))
    assert len(read(stdin="graph { {%s} -- {spine1 spine2} }" % leaves)["links"]) == 1200


def test_a_recording_may_start_with_a_topology_whose_keys_are_sorted():
    topology = read(stdin=SAMPLES["csv"][0])
    lines = [json.dumps(record, sort_keys=True) for record in [
        topology | {"kind": "topology"}, {"kind": "absent", "name": "gpu1"}]]
    status, out, err = attempt("diagnose", "-", stdin="\n".join(lines))
    assert status == 1 and "gpu1" in out, err


def test_awkward_names_survive_both_outputs():
    odd = 'a "b" \\ -- {c}: é\\'
    native = {"hosts": [{"name": odd, "nics": [{"name": "n", "ip": "10.0.0.1"}]}],
              "switches": [{"name": odd, "addresses": ["10.0.0.2"]}],
              "links": [{"a": "n", "b": odd, "b_port": odd, "b_ip": "10.0.0.2", "rate_gbps": 2.5}]}
    native["hosts"][0]["name"] += "h"
    assert read(stdin=json.dumps(native)) == native
    assert read(stdin=attempt("topology", "--dot", "-", stdin=json.dumps(native))[1]) == native


NODES = " ".join(f"n{i}" for i in range(1100))
ALIAS_BOMB = "a0: &a0 {k: v}\n" + "".join(
    f"a{n}: &a{n} {{<<: [{', '.join([f'*a{n - 1}'] * 9)}]}}\n" for n in range(1, 12))


@pytest.mark.parametrize("text, message", [
    ("", "is empty"),
    ("Dear all,\nthe link is slow.\n", "this is not a topology"),
    ("SwitchName=s Nodes=n[1-9999999999]", ":1: the range .* more than 262,144 names"),
    ("\nSwitchName=s Nodes=a[1-999]b[1-999]c[1-999]", ":2: .* more than 262,144 names"),
    ("SwitchName=s Nodes=n[9-1]", "runs backwards"),
    ("SwitchName=s Nodes=n[1-4", "unmatched bracket"),
    ("SwitchName=s Node=n1", '"Node" is not a setting'),
    ("SwitchName=s Nodes=t\nSwitchName=t Nodes=n", '"t" is both a host and a switch'),
    ('Switch 8 "S-01" # "a"\n[1] "H-02"[', ":2: .* not a whole link"),
    ('1 1[  ] ==( 4X 2.5 Gbps Active/ LinkUp)==> 2 1[  ] "x" ( )', "below its node"),
    ("title\ngraph g {\n a -- b\n a -- -- c\n}", ":4: bad dot syntax"),
    ("graph g { a; b }", "holds no links"),
    ("graph {\n{%s} -- {%s} }" % (NODES, NODES), ":2: .* two groups of nodes"),
    ("graph { {%s} /**/ -- {%s} }" % (NODES, NODES), "two groups of nodes"),
    ("graph { %s -- %s }" % (NODES.replace(" ", ","), NODES.replace(" ", ",")), "two groups of"),
    ("graph { subgraph s {%s}" % NODES[:2000] + " -- subgraph s {}" * 9 + "}", "two groups of"),
    ("graph " + "{" * 99 + "a -- b" + "}" * 99, "nest over 16 deep"),
    ("graph { a -- b [%s] }" % NODES.replace(" ", "=1 "), "over 256 kinds of attribute"),
    ('graph {\n a -- b [label="x]\n}', ":2: bad dot syntax: a string"),
    ("a,a_port,a_role,b,b_port\nx/e1,,switch,y,e1\nx,e1,host,z,e1", "both a NIC and a switch"),
    (ALIAS_BOMB + "topology:\n  nodes: {x: *a11}", "aliases expand too far"),
    ("topology:\n  nodes: " + "[" * 9999, "nests too deeply"),
    ("topology:\n  nodes: {a: }\n  links:\n  - endpoints: [a:e1, b:e1]", ':4: .* ends at "b"'),
    ('{"lldp": {}}', "holds no links"),
    ('{"lldp": {"interface": [\n', "ends too early"),
    ('a,b\nx,y\n"z,y\n', ":3: a quotation mark is never closed"),
    ('{"src": "a", "dst": "b", "sent": 1}', "hold no paths"),
], ids=lambda value: value[:24])
def test_bad_files_are_refused_with_the_place_and_the_cause(text, message):
    status, out, err = attempt("topology", "-", stdin=text)
    assert (status, out) == (2, "")
    assert re.search(message, err) and "standard input" in err


@pytest.mark.public_data
@pytest.mark.parametrize("file, counts, some_cables", [
    ("slurm_scontrol_leonardo.txt", (5024, 5024, 418, 5441), ["isw130802 lrdn4992"]),
    ("slurm_topology_tara.conf", (10, 10, 5, 14), ["s3 tara-dgx1-002", "s0 s4"]),
    ("slurm_topology_block.conf", (96, 96, 12, 96), ["rack62 srv6208"]),
    ("ibnetdiscover_ndr_dgx.txt", (None, 542, 40, 1074),
     ["A09-P1-IBLEAF-04-04:1 a08-p1-dgx-04-c01/mlx5_5",
      "A09-P1-IBLEAF-04-04:35 A10-P1-IBSPINE-02:32"]),
    ("ibnetdiscover_error_line_loopback.txt", (5, 6, 2, 10),
     ["S-e41d2d030003e470:1 S-e41d2d030003e470:2", "r-ufm101/HCA-2 switch-de779e:3"]),
    ("ibnetdiscover_ports.txt", (3, 3, 4, 4), ["ib-i1l1s01:1 ib-i1l2s01:1"]),
    ("iblinkinfo_hdr_degraded.txt", (4, 4, 2, 5), ["S-08c0eb0300add04e:40 d32-03-1:40"]),
    ("ptm_topology_cldemo.dot", (6, 16, 10, 59), ["leaf02:swp1 server01/eth2"]),
    ("containerlab_leaf_spine.clab.yml", (3, 3, 5, 9), ["client3/eth1 leaf3:e1-1"]),
    ("lldpctl_sonic.json", (0, 0, 3, 33), ["arc-switch1025:Ethernet96 switch13:Ethernet25"]),
    ("lldp_cumulus_spine01_json0.json", (0, 0, 7, 6), ["cumulus_spine01:swp5 exit02:swp1"]),
    ("lldpctl_keyvalue_cumulus.txt", (1, 2, 2, 2), ["cumulus/eno1 toto-chassis.dc42:swp46"]),
])
def test_public_files_are_read_and_read_back(file, counts, some_cables):
    topology = read(FILES / file)
    hosts = topology["hosts"]
    assert (counts[0] and len(hosts), sum(len(host["nics"]) for host in hosts),
            len(topology["switches"]), len(topology["links"])) == counts
    assert set(some_cables) <= set(cables(topology))
    assert len(topology.get("slow_links", [])) == (4 if "degraded" in file else 0)
    assert "differences" not in topology
    if len(hosts) < 1000:
        assert read(stdin=json.dumps(topology)) == topology
        drawn = read(stdin=attempt("topology", "--dot", FILES / file)[1])
        assert drawn["links"] == topology["links"] and names(drawn, "hosts") == names(topology,
                                                                                      "hosts")


def check_refusal_by_name(content, name):
    # To `diagnose`, the state of ports is evidence.
    for command in ["topology"] if name == "rdma link" else ["topology", "diagnose"]:
        _, out, err = graylink(command, "-", stdin=content, status=2)
        assert name in err and "holds no links" in err and not out


@pytest.mark.parametrize("name, text", [
    ("NCCL", '<system version="1">\n  <cpu numaid="0" arch="x86_64"/>\n</system>\n'),
    ("show_gids", "DEV\tPORT\tINDEX\tGID\tIPv4\tVER\tDEV\n---\t----\t-----\t---\t----\t---\t---\n"
                  "mlx5_0\t1\t0\tfe80:0000:0000:0000:0000:00ff:fe00:0001\t\tv2\teth2\n"),
    ("rdma link", "link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev eth2\n"),
    ("rdma link", json.dumps([{"ifindex": 0, "ifname": "mlx5_0", "port": 1, "state": "ACTIVE",
                               "physical_state": "LINK_UP", "netdev": "eth2"}], indent=4)),
], ids=["NCCL", "show_gids", "rdma link", "rdma link as JSON"])
def test_files_without_links_are_refused_by_name(name, text):
    check_refusal_by_name(text, name)


@pytest.mark.public_data
@pytest.mark.parametrize("file, name", [
    ("nccl_topo_azure_ndv5.xml", "NCCL"), ("show_gids_mlx5.txt", "show_gids"),
    ("rdma_link_mlx5.txt", "rdma link"), ("rdma_link_ionic.json", "rdma link"),
])
def test_public_files_without_links_are_refused_by_name(file, name):
    check_refusal_by_name((FILES / file).read_bytes(), name)


@pytest.mark.parametrize("header, row", [
    ("host,nic,switch,port,nic_ip", "n7,eth2,tor1,swp3,10.0.0.7"),
    ("Hostname,NIC,Switch,Switch Port,Host IP", "n7,eth2,tor1,swp3,10.0.0.7"),
    ("Server,Port,Leaf,Port,IP Address", "n7,eth2,tor1,swp3,10.0.0.7/31"),
    ("ip,switch,port,host,nic", "10.0.0.7,tor1,swp3,n7,eth2"),
    ("host,nic,switch,port,switch ip,hca ip", "n7,eth2,tor1,swp3,10.0.0.1,10.0.0.7"),
    ("a,a_port,b,b_port,ip", "n7,eth2,tor1,swp3,10.0.0.7")])
def test_an_address_goes_to_the_nic_wherever_its_column_is(header, row):
    topology = read(stdin=f"{header}\n{row}\n")
    assert topology["hosts"][0]["nics"] == [{"name": "n7/eth2", "ip": "10.0.0.7"}]
    assert "10.0.0.7" not in json.dumps(topology["switches"])


@pytest.mark.parametrize("heading, speed, gbps", [
    ("speed", "2,5", 2.5), ("speed", "1,600", 1600), ("speed", "1,6T", 1600),
    ("speed", "4x100G", 400), ("speed", "25 GB/s", 200), ("speed", "25 Gb/s", 25),
    ("speed", "400GB", 400), ("speed", "400GBASE-DR4", 400), ("speed", "100GbE", 100),
    ("speed", "400.000", 400), ("speed", "100 000", 100), ("speed", "53.125G", 53.125),
    ("speed", "4E+05", 400),
    ("speed", "4xNDR", 400), ("speed", "auto", None), ("Speed (Mbps)", "100", 0.1),
    ("Speed (GB/s)", "50", 400), ("speed_gbps", "3200", 3200)])
def test_a_speed_is_read_as_it_was_meant(heading, speed, gbps):
    [link] = read(stdin=f"host;nic;switch;port;{heading}\nn7;eth2;tor1;swp3;{speed}\n")["links"]
    assert link.get("rate_gbps") == (gbps and pytest.approx(gbps))


@pytest.mark.parametrize("speed", ["100/400", "25 GiB/s", "fast 9", "４００", "1.2.3"])
def test_a_speed_that_is_not_clear_is_refused(speed):
    status, _, err = attempt("topology", "-", stdin=f"host;switch;speed\nn7;tor1;{speed}\n")
    assert status == 2 and f':2: "{speed}" is not clear as a speed' in err


def test_ibdiagnets_database_gives_its_cables_and_no_column_title():
    text = (Path(__file__).parents[1] / "fuzz/seeds/ibdiagnet/fabric").read_text()
    topology = read(stdin=text)
    assert cables(topology) == ["node-a/mlx5_2 rack7-leaf:11", "node-b/mlx5_2 rack7-leaf:12"]
    assert "0c42a10300cc0001" in json.dumps(topology["hosts"][0]).replace(":", "")
    cut = text.replace("END_LINKS", "")
    assert "ends inside the table" in graylink("topology", "-", stdin=cut, status=2).stderr
