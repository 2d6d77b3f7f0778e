# An image built from the repository's Dockerfile.
image: ""
# A Secret with the hub's token under the key "token". With serviceMonitor, it needs another under
# "read-token", which Prometheus sends to the hub.
tokenSecret: graylink

agent:
  # Any flag of `graylink agent`, as in agent.yaml.
  config:
    collector.syscalls: false
    log.format: json
  # A container may open /dev/infiniband only if it is privileged, or if a device plugin grants it
  # through resources, such as rdma/hca_shared_devices_a: 1. The eBPF sensors need privileged.
  privileged: true
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  nodeSelector: {}
  tolerations:
    - operator: Exists

hub:
  # Any flag of `graylink hub`, as in hub.yaml.
  config:
    log.format: json
  # The text of a cabling file: --set-file hub.topology=fabric.json
  topology: ""
  # Lets the hub taint a node whose cable is at fault. See docs/repair.md.
  taintNodes: false
  # The hub deletes its oldest history to stay within 80% of this.
  storage: 10Gi
  resources:
    requests: {cpu: "1", memory: 1Gi}

# It needs the Prometheus operator.
serviceMonitor:
  enabled: false
