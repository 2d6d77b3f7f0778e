sites:
  chicago: [10.1.0.0/16, "fd00:1::/32"]
  nyc: [10.2.0.0/16]
  london: 10.3.0.0/16
switches: switches.yaml
circuits:
  east:
    between: [chicago, nyc]
    ports: ["chi-edge:Ethernet1"]
    capacity: 100gbit
    mtu: 9000
  ocean: {between: [nyc, london]}
routes:
  - {between: [chicago, london], over: [east, ocean]}
workflows:
  variables: [PIPELINE_NAME]
  cgroups: ["pipelines.slice/*.scope"]
services:
  xfer:
    programs: [/usr/bin/xferd]
    ports: [2811]
    log: transfers.csv
    columns: {user: owner.name}
    fixed: {from: nyc}
budget:
  act: true
  command: [/bin/true]
  saturated: 90%
  after: 5m
  exempt_users: [root]
slot: 1m
rows: 2000
