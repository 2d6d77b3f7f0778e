# Any flag of `graylink hub --help` can be set here. To listen beyond loopback, it needs a token.
# web.listen-address: ":9477"
# token-file: /etc/graylink/token
# topology: /etc/graylink/fabric.json
