name: lab
topology:
  defaults: {kind: linux}
  kinds:
    linux: {image: alpine}
  groups:
    spines: {kind: nokia_srlinux}
  nodes:
    r1: &router {kind: linux, image: "frrouting/frr:9"}
    r2:
      <<: *router
    s1: {group: spines}
    x:
      exec:
        - ip address add 10.0.0.2/24 dev eth1
  links:
    - endpoints: ["r1:eth1", "s1:e1-1"]
    - endpoints: ["r2:eth1", "s1:e1-2"]
    - endpoints: ["r1:eth2", "host:tap"]
    - type: veth
      endpoints:
        - {node: x, interface: eth1}
        - {node: r2, interface: eth2, ipv4: 10.0.0.1/24}
