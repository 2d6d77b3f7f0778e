hub: http://hub.example:9477
name: gpu1
device: [mlx5_0, mlx5_1]
web:
  listen_address: "127.0.0.1:9478"
collector.lldp: false
