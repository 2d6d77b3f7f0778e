# Brings the Soft-RoCE pair up on the runner's own kernel, sends RDMA over it, and takes it down.
name: testbed
on: [push, pull_request]
permissions:
  contents: read
jobs:
  soft-roce:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v4
      - run: |
          sudo apt-get update
          sudo apt-get install -y ibverbs-providers nftables perftest tcpdump \
            "linux-modules-extra-$(uname -r)"
      - run: sudo scripts/testbed.sh up
      - run: sudo scripts/testbed.sh verify
      - if: always()
        run: sudo scripts/testbed.sh down
