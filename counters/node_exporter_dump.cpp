// What node_exporter serves of its infiniband and ethtool collectors.
#include <algorithm>
#include <array>

#include <absl/strings/str_replace.h>

#include "core/util/document.hpp"
#include "counters/dump_formats.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

constexpr size_t kMaxSamples = 100'000;  // of one port

// Those of sysfs's counters/ that it names otherwise. The rest of its names are sysfs's.
constexpr auto kExporterNames = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"port_errors_received", "port_rcv_errors"},
    {"port_discards_transmitted", "port_xmit_discards"},
    {"port_discards_received", "port_rcv_discards"},
    {"port_receive_remote_physical_errors", "port_rcv_remote_physical_errors"},
    {"port_receive_switch_relay_errors", "port_rcv_switch_relay_errors"},
    {"port_packets_received", "port_rcv_packets"},
    {"port_packets_transmitted", "port_xmit_packets"},
    {"port_data_received_bytes", "port_rcv_data"},
    {"port_data_transmitted_bytes", "port_xmit_data"},
    {"port_transmit_wait", "port_xmit_wait"},
    {"np_ecn_marked_roce_packets_received", "np_ecn_marked_roce_packets"},
    {"np_cnp_packets_sent", "np_cnp_sent"},
    {"rp_cnp_packets_handled", "rp_cnp_handled"},
    {"duplicate_requests_packets", "duplicate_request"},
    {"implied_nak_seq_errors", "implied_nak_seq_err"},
    {"local_ack_timeout_errors", "local_ack_timeout_err"},
    {"out_of_buffer_drops", "out_of_buffer"},
    {"out_of_sequence_packets_received", "out_of_sequence"},
    {"packet_sequence_errors", "packet_seq_err"},
    {"rx_icrc_encapsulated_errors", "rx_icrc_encapsulated"},
});

std::string label_in(std::string_view labels, std::string_view name) {
  for (const char before : {'{', ','}) {
    if (Scanner scanner(labels); scanner.skip_past(before + std::string(name) + '='))
      return std::string(scanner.between('"', '"').value_or(""));
  }
  return "";
}

class NodeExporter final : public DumpFormat {
 public:
  using DumpFormat::DumpFormat;

  bool take(std::string_view line, const Dump& context) override {
    const size_t open = line.find('{');
    const size_t end = line.rfind('}');
    std::string_view name = line.substr(0, open);
    const bool is_rdma = name.starts_with("node_infiniband_");
    if ((!is_rdma && !name.starts_with("node_ethtool_")) || end == std::string_view::npos ||
        end < open)
      return line.starts_with("node_") || line.starts_with("# HELP ") ||
             line.starts_with("# TYPE ");
    name.remove_prefix(name.find('_', 5) + 1);
    if (name.ends_with("_total")) name.remove_suffix(6);
    const std::string_view labels = line.substr(open, end - open);
    const auto value = leading_number(trim(line.substr(end + 1)));
    if (!value || *value < 0 || *value > 1e19 || name.ends_with("info")) return true;

    const std::string instance = label_in(labels, "instance");
    Dump dump{.host = instance.empty() ? context.host : instance.substr(0, instance.rfind(':')),
              .port = Scanner(label_in(labels, "port")).whole().value_or(1),
              .t = context.t};
    (is_rdma ? dump.device : dump.interface) = label_in(labels, "device");
    Port& port =
        ports_.try_emplace({dump.host, dump.device + dump.interface, dump.port}, Port{dump})
            .first->second;
    take_sample(is_rdma, name, *value, port);
    return true;
  }

  void close() override {
    for (auto& [key, port] : std::exchange(ports_, {})) end_port(port);
  }

 private:
  struct Port {
    Dump dump;
    std::map<std::string, uint64_t> counts;
  };

  void take_sample(bool is_rdma, std::string_view metric, double value, Port& port) {
    constexpr double kActive = 4;
    PortState& state = port.dump.reading.state;
    if (metric == "state_id") state.up = value == kActive;
    if (metric == "rate_bytes_per_second") state.rate_gbps = std::min(value * 8e-9, 1e6);
    if (metric.ends_with("_id") || metric.ends_with("_second") || metric.ends_with("_seconds"))
      return;
    std::string name(metric);
    const auto* known =
        std::ranges::find(kExporterNames, metric, &decltype(kExporterNames)::value_type::first);
    if (is_rdma && known != kExporterNames.end()) name = known->second;
    if (!is_rdma) name = absl::StrReplaceAll(name, {{"received", "rx"}, {"transmitted", "tx"}});
    if (port.counts.contains(name) || port.counts.size() == kMaxSamples)
      end_port(port);  // another scrape
    port.counts[name] = static_cast<uint64_t>(name.ends_with("_data") ? value / 4 : value);
  }

  void end_port(Port& port) {
    if (port.dump.reading.state.up) add(port.dump, Source::state);
    port.dump.reading.state = {};
    std::map<Source, Counts> by_source;
    for (const auto& [name, value] : std::exchange(port.counts, {})) {
      const bool is_standard = name.starts_with("port_") || name.starts_with("link_") ||
                               name == "symbol_error" || name.starts_with("excessive_");
      const Source of_rdma = is_standard ? Source::counters : Source::hw_counters;
      by_source[port.dump.device.empty() ? Source::ethtool : of_rdma].emplace_back(name, value);
    }
    for (const auto& [source, counts] : by_source) add(port.dump, source, counts);
  }

  std::map<std::tuple<std::string, std::string, uint32_t>, Port> ports_;
};

}  // namespace

std::unique_ptr<DumpFormat> node_exporter_format(const LineReader& lines, DumpFile& file) {
  return std::make_unique<NodeExporter>(lines, file);
}

}  // namespace graylink::counters
