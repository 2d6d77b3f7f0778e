# Any flag of `graylink hub --help` can be set here. To listen beyond loopback, it needs a token.
# web.listen-address: ":9477"
# token-file: /etc/graylink/token
# read-token-file: /etc/graylink/read-token
# topology: /etc/graylink/fabric.json
