defaults:
  user: monitor
  auth: SHA-256
  auth_password: &secret 'first secret'
  privacy_password: *secret
  timeout_s: 0.5
switches:
  - leaf1
  - {name: leaf2, address: '10.0.0.2:1161', retries: 2}
  - {name: spine1, community: 'third secret', port_names: ifDescr}
  - name: spine2
    prometheus: https://prometheus.example:9090
    switch_label: source
    metrics:
      'acme_pfc_frames{rx}': pauses_received
