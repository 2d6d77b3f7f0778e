# Any flag of `graylink agent --help` can be set here. With no hub, it only serves counters.
# With a token, even an http URL gets TLS, which the token keys.
# hub: http://hub.example.com:9477
# token-file: /etc/graylink/token

# It needs the capabilities in /usr/share/graylink/systemd/ebpf.conf.
collector.syscalls: false
