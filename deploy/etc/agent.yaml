# Any flag of `graylink agent --help` can be set here. With no hub, it only serves counters.
# hub: http://hub.example.com:9477
# token-file: /etc/graylink/token

# It needs the capabilities in /usr/share/graylink/systemd/ebpf.conf.
collector.syscalls: false
