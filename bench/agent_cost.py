#!/usr/bin/python3
"""The memory and CPU time of the real agent with eight NICs, reporting to a real hub.

It needs `cmake --build build --target graylink fake_nics`. The NICs are the tests' stand-ins for
ConnectX with timestamps, and the counters come from a made-up sysfs. It is scraped every 15 s.
"""

import argparse
import re
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from testbed.services import Service, fake_nics, until  # noqa: E402

NICS = 8
SCRAPE_SECONDS = 15

COUNTERS = """port_xmit_data port_rcv_data port_xmit_packets port_rcv_packets port_rcv_errors
    symbol_error link_downed link_error_recovery port_xmit_discards port_xmit_wait VL15_dropped
    port_rcv_remote_physical_errors port_rcv_switch_relay_errors local_link_integrity_errors
    excessive_buffer_overrun_errors port_rcv_constraint_errors port_xmit_constraint_errors
    unicast_rcv_packets unicast_xmit_packets multicast_rcv_packets multicast_xmit_packets"""
HW_COUNTERS = """duplicate_request implied_nak_seq_err local_ack_timeout_err np_cnp_sent
    np_ecn_marked_roce_packets out_of_buffer out_of_sequence packet_seq_err req_cqe_error
    req_cqe_flush_error req_remote_access_errors req_remote_invalid_request resp_cqe_error
    resp_cqe_flush_error resp_local_length_error resp_remote_access_errors rnr_nak_retry_err
    roce_adp_retrans roce_adp_retrans_to roce_slow_restart rp_cnp_handled rp_cnp_ignored
    rx_atomic_requests rx_icrc_encapsulated rx_read_requests rx_write_requests"""


def make_sysfs(root: Path) -> None:
    files = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "rate": "400 Gb/sec (4X NDR)",
             "link_layer": "Ethernet"}
    files |= {f"counters/{name}": "0" for name in COUNTERS.split()}
    files |= {f"hw_counters/{name}": "0" for name in HW_COUNTERS.split()}
    for nic in range(NICS):
        for name, text in files.items():
            path = root / f"class/infiniband/mlx5_{nic}/ports/1" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=600, help="the length of the soak")
    parser.add_argument("--rate", default="150", help="the hub's; higher makes a harder soak")
    args = parser.parse_args()

    with (TemporaryDirectory() as folder,
          Service("hub", "--db", f"{folder}/hub.db", "--rate", args.rate) as hub):
        make_sysfs(Path(folder))
        with Service("agent", "--hub", hub.wait().url, "--path.sysfs", folder,
                     environment=fake_nics(NICS) | {"FAKE_REPORT": "1"}) as agent:
            until(lambda: agent.wait().metric("probes_total") > 5000)
            began, cpu, probes = time.monotonic(), agent.cpu_seconds(), agent.metric("probes_total")
            resident = []
            while time.monotonic() < began + args.seconds:
                time.sleep(min(SCRAPE_SECONDS, args.seconds))
                sent = agent.metric("probes_total") - probes
                resident.append(int(agent.proc_status("VmRSS")) * 1024 / 1e6)
            elapsed = time.monotonic() - began
            print(f"probes a second from each NIC   {sent / elapsed / NICS:.0f}")
            cpu = agent.cpu_seconds() - cpu
            print(f"CPU, with the stand-ins' work   {cpu / elapsed:.2%}")
            print("resident MB, at each fifth      "
                  + " ".join(f"{resident[i * (len(resident) - 1) // 5]:.1f}" for i in range(6)))
            print(f"of which its own, not libraries {int(agent.proc_status('RssAnon')) / 977:.1f}")
            agent.stop()
            [sending] = re.findall(r"fake NICs took ([\d.]+) s", agent.log)
        sending_meanwhile = float(sending) * sent / (probes + sent)
        print(f"CPU outside ibv_post_send       {(cpu - sending_meanwhile) / elapsed:.2%}")


if __name__ == "__main__":
    main()
