#include "counters/meanings.hpp"

#include <array>
#include <bitset>

namespace graylink::counters {
namespace {

using enum Count;
constexpr Source kIb = Source::counters;
constexpr Source kIb64 = Source::counters_ext;
constexpr Source kRdma = Source::hw_counters;
constexpr Source kEthtool = Source::ethtool;
constexpr Source kFec = Source::fec;
constexpr Source kSnmp = Source::snmp;
constexpr Source kProm = Source::prometheus;
constexpr Source kTable = Source::switch_table;

// Newer bnxt_re uses mlx5's names. ice and i40e are the Ethernet drivers under irdma.
constexpr auto kRules = std::to_array<Rule>({
    {tx_packets, kIb, "port_xmit_packets"},
    {tx_packets, kIb64, "port_xmit_packets_64"},
    {tx_packets, kRdma, "tx_pkts"},                                                 // bnxt_re, efa
    {tx_packets, kRdma, "sent_pkts"},                                               // rxe
    {tx_packets, kRdma, "tx_rdma_ucast_pkts,tx_rdma_mcast_pkts"},                   // ionic
    {tx_packets, kRdma, "ip4OutPkts,ip6OutPkts"},                                   // irdma
    {tx_packets, kEthtool, "tx_packets_phy"},                                       // mlx5
    {tx_packets, kEthtool, "tx_total_frames"},                                      // bnxt_en
    {tx_packets, kEthtool, "frames_tx_all"},                                        // ionic
    {tx_packets, kEthtool, "tx_unicast.nic,tx_multicast.nic,tx_broadcast.nic"},     // ice
    {tx_packets, kEthtool, "port.tx_unicast,port.tx_multicast,port.tx_broadcast"},  // i40e
    {tx_packets, kEthtool, "tx_packets"},
    {tx_packets, kSnmp, "ifHCOutUcastPkts,ifHCOutMulticastPkts,ifHCOutBroadcastPkts"},

    {rx_packets, kIb, "port_rcv_packets"},
    {rx_packets, kIb64, "port_rcv_packets_64"},
    {rx_packets, kRdma, "rx_pkts"},
    {rx_packets, kRdma, "rcvd_pkts"},
    {rx_packets, kRdma, "rx_rdma_ucast_pkts,rx_rdma_mcast_pkts"},
    {rx_packets, kRdma, "ip4InPkts,ip6InPkts"},
    {rx_packets, kEthtool, "rx_packets_phy"},
    {rx_packets, kEthtool, "rx_total_frames"},
    {rx_packets, kEthtool, "frames_rx_all"},
    {rx_packets, kEthtool, "rx_unicast.nic,rx_multicast.nic,rx_broadcast.nic"},
    {rx_packets, kEthtool, "port.rx_unicast,port.rx_multicast,port.rx_broadcast"},
    {rx_packets, kEthtool, "rx_packets"},
    {rx_packets, kSnmp, "ifHCInUcastPkts,ifHCInMulticastPkts,ifHCInBroadcastPkts"},

    {tx_bytes, kIb, "port_xmit_data", 4},
    {tx_bytes, kIb64, "port_xmit_data_64", 4},
    {tx_bytes, kRdma, "tx_bytes"},
    {tx_bytes, kRdma, "sent_bytes"},
    {tx_bytes, kRdma, "tx_rdma_ucast_bytes,tx_rdma_mcast_bytes"},
    {tx_bytes, kRdma, "ip4OutOctets,ip6OutOctets"},
    {tx_bytes, kEthtool, "tx_bytes_phy"},
    {tx_bytes, kEthtool, "octets_tx_total"},
    {tx_bytes, kEthtool, "tx_bytes.nic"},
    {tx_bytes, kEthtool, "port.tx_bytes"},
    {tx_bytes, kEthtool, "tx_bytes"},
    {tx_bytes, kSnmp, "ifHCOutOctets"},

    {rx_bytes, kIb, "port_rcv_data", 4},
    {rx_bytes, kIb64, "port_rcv_data_64", 4},
    {rx_bytes, kRdma, "rx_bytes"},
    {rx_bytes, kRdma, "rcvd_bytes"},
    {rx_bytes, kRdma, "rx_rdma_ucast_bytes,rx_rdma_mcast_bytes"},
    {rx_bytes, kRdma, "ip4InOctets,ip6InOctets"},
    {rx_bytes, kEthtool, "rx_bytes_phy"},
    {rx_bytes, kEthtool, "octets_rx_all"},
    {rx_bytes, kEthtool, "rx_bytes.nic"},
    {rx_bytes, kEthtool, "port.rx_bytes"},
    {rx_bytes, kEthtool, "rx_bytes"},
    {rx_bytes, kSnmp, "ifHCInOctets"},

    // A missing read response is a gap too: both are packets that did not come in.
    {gaps_seen, kRdma, "out_of_sequence,implied_nak_seq_err"},                           // mlx5
    {gaps_seen, kRdma, "oos_drop_count,missing_resp"},                                   // bnxt_re
    {gaps_seen, kRdma, "out_of_seq_request"},                                            // rxe
    {gaps_seen, kRdma, "resp_rx_outouf_seq,resp_rx_outof_seq,req_rx_impl_nak_seq_err"},  // ionic
    {gaps_seen, kRdma, "Rcvd Out of order packets,Nak Sequence Error Implied"},          // irdma
    {gaps_seen, kRdma, "RcSeqNak,RdmaSeq"},                                              // hfi1

    {naks_received, kRdma, "packet_seq_err"},
    {naks_received, kRdma, "seq_err_naks_rcvd"},
    {naks_received, kRdma, "rcvd_seq_err"},
    {naks_received, kRdma, "req_rx_pkt_seq_err"},
    {naks_received, kRdma, "Nak Sequence Error"},
    {naks_received, kRdma, "SeqNak"},

    {timeouts, kRdma, "local_ack_timeout_err,roce_adp_retrans_to"},
    {timeouts, kRdma, "to_retransmits"},
    {timeouts, kRdma, "completer_retry_err,-rcvd_seq_err"},  // rxe counts every retry
    {timeouts, kRdma, "tx_rdma_ack_timeout"},
    {timeouts, kRdma, "RTO"},
    {timeouts, kRdma, "RcTimeOut"},
    {timeouts, kRdma, "retrans_timeout_events"},  // efa

    {duplicates, kRdma, "duplicate_request"},
    {duplicates, kRdma, "dup_req"},
    {duplicates, kRdma, "resp_rx_dup_request"},
    {duplicates, kRdma, "RcDupRew"},

    {retries_exceeded, kRdma, "req_transport_retries_exceeded"},
    {retries_exceeded, kRdma, "max_retry_exceeded"},
    {retries_exceeded, kRdma, "retry_exceeded_err"},
    {retries_exceeded, kRdma, "req_tx_retry_excd_err"},
    {retries_exceeded, kRdma, "unresponsive_remote_events"},

    {rnr, kRdma, "out_of_buffer,rnr_nak_retry_err"},
    {rnr, kRdma, "rx_out_of_buffer,rnr_naks_rcvd"},
    {rnr, kRdma, "send_rnr_err,rcvd_rnr_err"},
    {rnr, kRdma, "resp_rx_outof_buf,req_rx_rnr_retry_err"},
    {rnr, kRdma, "RNR sent,RNR received"},
    {rnr, kRdma, "RnrNak"},

    // Flushes are part of a normal teardown.
    {failed_completions, kRdma,
     "req_cqe_error,resp_cqe_error,-req_cqe_flush_error,-resp_cqe_flush_error"},
    {failed_completions, kRdma, "remote_op_err,remote_access_err,remote_invalid_req_err"},
    {failed_completions, kRdma,
     "req_rx_cqe_err,resp_rx_cqe_err,-req_rx_cqe_flush,-resp_rx_cqe_flush"},
    {failed_completions, kRdma, "rdma_read_wr_err,rdma_write_wr_err"},

    {icrc_errors, kRdma, "rx_icrc_encapsulated"},
    {icrc_errors, kRdma, "CRC errors"},
    {icrc_errors, kRdma, "CRC_errors"},

    {ecn_marks, kRdma, "np_ecn_marked_roce_packets"},
    {ecn_marks, kRdma, "rx_ecn_marked_pkts"},
    {ecn_marks, kRdma, "rx_rdma_ecn_pkts"},
    {ecn_marks, kRdma, "RxECNMrkd"},

    {cnp_sent, kRdma, "np_cnp_sent"},
    {cnp_sent, kRdma, "np_cnp_pkts"},
    {cnp_sent, kRdma, "tx_cnp_pkts"},
    {cnp_sent, kRdma, "tx_rdma_cnp_pkts"},
    {cnp_sent, kRdma, "cnpSent"},

    {cnp_received, kRdma, "rp_cnp_handled,rp_cnp_ignored"},
    {cnp_received, kRdma, "rx_cnp_pkts"},
    {cnp_received, kRdma, "rx_rdma_cnp_pkts"},
    {cnp_received, kRdma, "cnpHandled,cnpIgnored"},

    {crc_errors, kEthtool, "rx_crc_errors_phy"},
    {crc_errors, kEthtool, "rx_fcs_err_frames"},
    {crc_errors, kEthtool, "frames_rx_bad_fcs"},
    {crc_errors, kEthtool, "rx_crc_errors.nic"},
    {crc_errors, kEthtool, "port.rx_crc_errors"},
    {crc_errors, kEthtool, "rx_crc_errors"},  // mlx4_en and many others
    {crc_errors, kSnmp, "dot3HCStatsFCSErrors"},
    {crc_errors, kSnmp, "dot3StatsFCSErrors"},

    {symbol_errors, kEthtool, "rx_symbol_err_phy"},
    {symbol_errors, kEthtool, "illegal_bytes.nic"},
    {symbol_errors, kEthtool, "port.illegal_bytes"},
    {symbol_errors, kIb, "symbol_error"},
    {symbol_errors, kSnmp, "dot3HCStatsSymbolErrors"},
    {symbol_errors, kSnmp, "dot3StatsSymbolErrors"},

    {rx_errors, kIb, "port_rcv_errors"},
    // ifInErrors includes the bad checksums, and frames that were merely too long.
    {rx_errors, kSnmp, "ifInErrors,-dot3StatsFCSErrors,-dot3StatsFrameTooLongs"},

    {remote_errors, kEthtool, "frames_rx_stomped_crc"},
    {remote_errors, kIb, "port_rcv_remote_physical_errors"},

    {fec_corrected_bits, kEthtool, "rx_corrected_bits_phy"},
    {fec_corrected_bits, kEthtool, "rx_corrected_bits"},
    {fec_corrected_bits, kFec, "corrected_bits"},
    {fec_corrected_blocks, kEthtool, "rx_fec_corrected_blocks"},
    {fec_corrected_blocks, kFec, "corrected_blocks"},
    {fec_uncorrected, kFec, "uncorrectable_blocks"},
    {fec_uncorrected, kEthtool, "rx_fec_uncorrectable_blocks"},
    {fec_uncorrected, kEthtool, "rx_pcs_symbol_err_phy"},
    {fec_uncorrected, kEthtool, "rx_pcs_symbol_err"},
    {rx_bits, kEthtool, "rx_bits_phy"},
    {rx_bits, kEthtool, "rx_bits"},

    {link_downs, kEthtool, "link_down_events_phy"},
    {link_downs, kEthtool, "link_down_events"},
    {link_downs, Source::netdev, "carrier_down_count"},
    {link_downs, kEthtool, "mac_local_faults.nic,mac_remote_faults.nic"},
    {link_downs, kEthtool, "port.mac_local_faults,port.mac_remote_faults"},
    {link_downs, kRdma, "link_downed"},
    {link_downs, kIb, "link_downed"},
    {link_downs, kSnmp, "linkDowns"},
    {link_recoveries, kIb, "link_error_recovery"},

    {pauses_sent, kEthtool, "tx_prio#_pause,tx_global_pause"},                // mlx5
    {pauses_sent, kEthtool, "tx_pause_ctrl_phy"},                             // mlx5
    {pauses_sent, kEthtool, "tx_pfc_ena_frames_pri#,tx_pause_frames"},        // bnxt_en
    {pauses_sent, kEthtool, "frames_tx_pripause,frames_tx_pause"},            // ionic
    {pauses_sent, kEthtool, "tx_priority_#_xoff.nic,link_xoff_tx.nic"},       // ice
    {pauses_sent, kEthtool, "port.tx_priority_#_xoff_tx,port.link_xoff_tx"},  // i40e
    {pauses_sent, kEthtool, "tx_pause_prio_#,tx_pause"},                      // mlx4_en
    {pauses_sent, kSnmp,
     "dot3OutPauseFrames,ieee8021PfcRequests,cpfcIfRequests,cpfcIfPriorityRequests"},

    {pauses_received, kEthtool, "rx_prio#_pause,rx_global_pause"},
    {pauses_received, kEthtool, "rx_pause_ctrl_phy"},
    {pauses_received, kEthtool, "rx_pfc_ena_frames_pri#,rx_pause_frames"},
    {pauses_received, kEthtool, "frames_rx_pripause,frames_rx_pause"},
    {pauses_received, kEthtool, "rx_priority_#_xoff.nic,link_xoff_rx.nic"},
    {pauses_received, kEthtool, "port.rx_priority_#_xoff_rx,port.link_xoff_rx"},
    {pauses_received, kEthtool, "rx_pause_prio_#,rx_pause"},
    {pauses_received, kSnmp,
     "dot3InPauseFrames,ieee8021PfcIndications,cpfcIfIndications,cpfcIfPriorityIndications"},

    {pause_sent_us, kEthtool, "tx_prio#_pause_duration,tx_global_pause_duration"},
    {pause_sent_us, kEthtool, "pfc_pri#_tx_duration_us"},
    {pause_sent_us, kEthtool, "tx_pripause_#_1us_count"},
    {pause_received_us, kEthtool, "rx_prio#_pause_duration,rx_global_pause_duration"},
    {pause_received_us, kEthtool, "pfc_pri#_rx_duration_us"},
    {pause_received_us, kEthtool, "rx_pripause_#_1us_count,rx_pause_1us_count"},

    // Every storm that reaches the error threshold has already passed the warning threshold.
    {pause_storms, kEthtool, "tx_pause_storm_warning_events"},
    {pause_storms, kEthtool, "tx_pause_storm_error_events"},
    {pause_storms, kEthtool, "continuous_pause_events"},

    {rx_discards, kEthtool, "rx_discards_phy"},
    {rx_discards, kEthtool, "rx_prio#_discards"},
    {rx_discards, kEthtool, "rx_prio#_buf_discard"},
    {rx_discards, kEthtool, "rx_stat_discard"},
    {rx_discards, kEthtool, "rx_discard_packets_cos#"},
    {rx_discards, kEthtool, "frames_rx_dropped"},
    {rx_discards, kEthtool, "rx_dropped.nic"},
    {rx_discards, kEthtool, "port.rx_dropped"},
    {rx_discards, kRdma, "rx_roce_discards"},
    {rx_discards, kRdma, "rx_drops"},
    {rx_discards, kIb, "excessive_buffer_overrun_errors"},
    {rx_discards, kSnmp, "ifInDiscards"},

    {tx_discards, kEthtool, "tx_discards_phy"},
    {tx_discards, kEthtool, "tx_stat_discard"},
    {tx_discards, kEthtool, "hw_tx_dropped"},
    {tx_discards, kEthtool, "tx_dropped_link_down.nic"},
    {tx_discards, kEthtool, "port.tx_dropped_link_down"},
    {tx_discards, kIb, "port_xmit_discards"},
    {tx_discards, kSnmp, "ifOutDiscards"},

    {tx_wait, kIb, "port_xmit_wait"},
    {pcie_stalls, kEthtool, "outbound_pci_stalled_rd_events,outbound_pci_stalled_wr_events"},

    // The 64-bit error counters of `perfquery -x`.
    {symbol_errors, kIb64, "symbol_error"},
    {rx_errors, kIb64, "port_rcv_errors"},
    {remote_errors, kIb64, "port_rcv_remote_physical_errors"},
    {link_downs, kIb64, "link_downed"},
    {link_recoveries, kIb64, "link_error_recovery"},
    {tx_discards, kIb64, "port_xmit_discards"},
    {tx_wait, kIb64, "port_xmit_wait"},

    {fec_uncorrected, Source::mlxlink, "Effective Physical Errors"},
    {symbol_errors, Source::mlxlink, "Symbol Errors"},
    {link_downs, Source::mlxlink, "Link Down Counter"},
    {link_recoveries, Source::mlxlink, "Link Error Recovery Counter"},

    // The columns of SONiC and Cumulus Linux, and then of EOS.
    {rx_packets, kTable, "RX_OK"},
    {tx_packets, kTable, "TX_OK"},
    {rx_errors, kTable, "RX_ERR"},
    {rx_discards, kTable, "RX_DRP"},
    {tx_discards, kTable, "TX_DRP"},
    {fec_corrected_blocks, kTable, "FEC_CORR"},
    {fec_uncorrected, kTable, "FEC_UNCORR"},
    {pauses_received, kTable, "Rx_PFC#"},
    {pauses_sent, kTable, "Tx_PFC#"},
    {rx_packets, kTable, "InUcastPkts,InMcastPkts,InBcastPkts"},
    {tx_packets, kTable, "OutUcastPkts,OutMcastPkts,OutBcastPkts"},
    {rx_bytes, kTable, "InOctets"},
    {tx_bytes, kTable, "OutOctets"},
    {crc_errors, kTable, "FCS"},
    {symbol_errors, kTable, "Symbol"},
    {rx_discards, kTable, "InDiscards"},
    {tx_discards, kTable, "OutDiscards"},
    {pauses_received, kTable, "RxPfc"},
    {pauses_sent, kTable, "TxPfc"},

    // prometheus.cpp has given the metrics these names already.
    {tx_packets, kProm, "tx_packets"},
    {rx_packets, kProm, "rx_packets"},
    {tx_bytes, kProm, "tx_bytes"},
    {rx_bytes, kProm, "rx_bytes"},
    {ecn_marks, kProm, "ecn_marks"},
    {crc_errors, kProm, "crc_errors"},
    {crc_errors, kProm, "fcs_errors"},
    {symbol_errors, kProm, "symbol_errors"},
    {rx_errors, kProm, "rx_errors,-crc_errors"},
    {remote_errors, kProm, "remote_errors"},
    {fec_corrected_bits, kProm, "fec_corrected_bits"},
    {fec_corrected_blocks, kProm, "fec_corrected_blocks"},
    {fec_uncorrected, kProm, "fec_uncorrected"},
    {rx_bits, kProm, "rx_bits"},
    {link_downs, kProm, "link_downs"},
    {link_downs, kProm, "link_changes"},
    {link_downs, kProm, "carrier_changes"},
    {link_recoveries, kProm, "link_recoveries"},
    {pauses_sent, kProm, "pauses_sent,pauses_sent_prio#"},
    {pauses_received, kProm, "pauses_received,pauses_received_prio#"},
    {pause_sent_us, kProm, "pause_sent_us,pause_sent_us_prio#"},
    {pause_received_us, kProm, "pause_received_us,pause_received_us_prio#"},
    {pause_storms, kProm, "pause_storms,pause_storms_prio#"},
    {rx_discards, kProm, "rx_discards"},
    {tx_discards, kProm, "tx_discards"},
});

bool is_time(Count count) {
  return count == pause_sent_us || count == pause_received_us || count == tx_wait;
}

}  // namespace

std::span<const Rule> rules() {
  return kRules;
}

bool is_traffic(Count count) {
  return count <= rx_bytes || count == rx_bits || count == rx_frames;
}

MeaningSums::MeaningSums(const PortIdentity& port, std::optional<uint8_t> priority)
    : ethernet_(port.link_layer == "Ethernet"), priority_(priority), sums_(kRules.size()) {}

// Visits each rule whose counters could all be read, with its value. Terms are ordered by rule.
template <class Visit>
void MeaningSums::each_known(const Layout& layout, Values values, Visit visit) const {
  for (auto term = layout.terms.begin(); term != layout.terms.end();) {
    const uint16_t rule = term->rule;
    std::array<uint64_t, 2> added_and_subtracted{};
    bool any = false;
    bool whole = true;
    for (; term != layout.terms.end() && term->rule == rule; ++term) {
      if (priority_ && term->priority != priority_) continue;
      any = any || !term->subtracted;
      whole = whole && values[term->counter].has_value();
      added_and_subtracted[term->subtracted] += values[term->counter].value_or(0);
    }
    const auto [added, subtracted] = added_and_subtracted;
    if (any && whole) visit(rule, (added - std::min(added, subtracted)) * kRules[rule].scale);
  }
}

void MeaningSums::add(const Layout& layout, Values values, double share) {
  each_known(layout, values, [&](size_t rule, uint64_t value) {
    if (share < 1 && is_time(kRules[rule].count)) {
      value = static_cast<uint64_t>(static_cast<double>(value) * share);
    }
    sums_[rule].value = sums_[rule].value.value_or(0) + value;
  });
}

void MeaningSums::await(const Layout& layout, Values values) {
  each_known(layout, values, [&](size_t rule, uint64_t) { sums_[rule].awaited = true; });
}

// The RDMA device counts its own packets, and the port's errors are among those of TCP too.
std::optional<uint64_t> MeaningSums::frames_on_wire() const {
  for (size_t i = 0; i < kRules.size(); ++i) {
    if (kRules[i].count == rx_packets && kRules[i].source == kEthtool &&
        (sums_[i].value || sums_[i].awaited))
      return sums_[i].value;
  }
  return std::nullopt;
}

std::map<Count, uint64_t> MeaningSums::counts() const {
  std::map<Count, uint64_t> result;
  std::bitset<kCountKinds> settled;
  for (size_t i = 0; i < kRules.size(); ++i) {
    const Rule& rule = kRules[i];
    const auto& [value, awaited] = sums_[i];
    if (settled[static_cast<size_t>(rule.count)] || (!value && !awaited)) continue;
    settled.set(static_cast<size_t>(rule.count));
    // On Ethernet, InfiniBand's link counters stay at zero whatever happens to the cable.
    const bool idle = ethernet_ && rule.source == kIb && !is_traffic(rule.count) && value == 0U;
    if (value && !idle) result[rule.count] = *value;
    if (rule.count == rx_packets && rule.source != kEthtool) {
      if (const auto frames = frames_on_wire()) result[rx_frames] = *frames;
    }
  }
  return result;
}

}  // namespace graylink::counters
