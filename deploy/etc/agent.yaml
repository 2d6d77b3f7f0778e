# Any flag of `graylink agent --help` can be set here. With no hub, it only serves counters.
# With a token, even an http URL gets TLS, which the token keys.
# hub: http://hub.example.com:9477
# token-file: /etc/graylink/token

# For Prometheus to scrape it from another host.
# web.listen-address: ":9478"

# It needs the capabilities in /usr/share/graylink/systemd/ebpf.conf.
collector.syscalls: false
