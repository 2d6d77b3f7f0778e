#include "counters/prometheus.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include <fmt/format.h>

#include "core/util/json_reader.hpp"
#include "core/util/text.hpp"
#include "counters/words.hpp"

namespace graylink::counters {
namespace {

constexpr std::string_view kLookBack = "90s";  // longer than the usual scrape intervals
constexpr size_t kMaxPorts = 4096;

// A metric's name in any case, with # for a number and * for anything. One that is split by a label
// is matched as NAME{VALUE}. The first to match gives the meaning.
constexpr auto kDefaults = std::to_array<std::pair<std::string_view, std::string_view>>({
    // OpenConfig, as gNMIc and Telegraf name its paths.
    {"*interface*counters_in_octets", "rx_bytes"},
    {"*interface*counters_out_octets", "tx_bytes"},
    {"*interface*counters_in_unicast_pkts", "rx_packets"},
    {"*interface*counters_out_unicast_pkts", "tx_packets"},
    {"*ethernet*counters_in_crc_errors", "crc_errors"},
    {"*interface*counters_in_fcs_errors", "fcs_errors"},
    {"*ethernet*counters_in_symbol_error", "symbol_errors"},
    {"*interface*counters_in_discards", "rx_discards"},
    {"*interface*counters_out_discards", "tx_discards"},
    {"*interface*counters_link_transitions", "link_changes"},
    {"*interface*counters_carrier_transitions", "carrier_changes"},
    {"*ethernet*counters_in_mac_pause_frames", "pauses_received"},
    {"*ethernet*counters_out_mac_pause_frames", "pauses_sent"},
    {"*queue*state_ecn_marked_pkts", "ecn_marks"},
    {"*state_fec_corrected_bits", "fec_corrected_bits"},
    {"*state_fec_uncorrectable_blocks", "fec_uncorrected"},
    {"*state_fec_uncorrectable_words", "fec_uncorrected"},
    {"*channel_state_input_power_instant", "rx_dbm"},
    {"*channel_state_output_power_instant", "tx_dbm"},
    {"*threshold_state_input_power_lower{*warning}", "rx_low_dbm"},
    {"*threshold_state_input_power_upper{*warning}", "rx_high_dbm"},
    {"*threshold_state_output_power_lower{*warning}", "tx_low_dbm"},
    {"*threshold_state_output_power_upper{*warning}", "tx_high_dbm"},

    // The fields of SONiC's databases, as its gNMI server gives them.
    {"*SAI_PORT_STAT_IF_IN_OCTETS", "rx_bytes"},
    {"*SAI_PORT_STAT_IF_OUT_OCTETS", "tx_bytes"},
    {"*SAI_PORT_STAT_IF_IN_UCAST_PKTS", "rx_packets"},
    {"*SAI_PORT_STAT_IF_OUT_UCAST_PKTS", "tx_packets"},
    {"*SAI_PORT_STAT_ETHER_STATS_CRC_ALIGN_ERRORS", "crc_errors"},
    {"*SAI_PORT_STAT_IF_IN_ERRORS", "rx_errors"},
    {"*SAI_PORT_STAT_IF_IN_DISCARDS", "rx_discards"},
    {"*SAI_PORT_STAT_IF_OUT_DISCARDS", "tx_discards"},
    {"*SAI_PORT_STAT_PFC_#_RX_PKTS", "pauses_received"},
    {"*SAI_PORT_STAT_PFC_#_TX_PKTS", "pauses_sent"},
    {"*SAI_PORT_STAT_PFC_#_RX_PAUSE_DURATION_US", "pause_received_us"},
    {"*SAI_PORT_STAT_PFC_#_TX_PAUSE_DURATION_US", "pause_sent_us"},
    {"*PFC_WD_QUEUE_STATS_DEADLOCK_DETECTED", "pause_storms"},
    {"*SAI_QUEUE_STAT_WRED_ECN_MARKED_PACKETS", "ecn_marks"},
    {"*SAI_PORT_STAT_IF_IN_FEC_CORRECTABLE_FRAMES", "fec_corrected_blocks"},
    {"*SAI_PORT_STAT_IF_IN_FEC_NOT_CORRECTABLE_FRAMES", "fec_uncorrected"},
    {"*SAI_PORT_STAT_IF_IN_FEC_CORRECTED_BITS", "fec_corrected_bits"},
    {"*rx#power", "rx_dbm"},
    {"*tx#power", "tx_dbm"},
    {"*rxpowerlowwarning", "rx_low_dbm"},
    {"*rxpowerhighwarning", "rx_high_dbm"},
    {"*txpowerlowwarning", "tx_low_dbm"},
    {"*txpowerhighwarning", "tx_high_dbm"},

    // sonic-exporter and its forks.
    {"sonic_interface_receive_bytes*", "rx_bytes"},
    {"sonic_interface_transmit_bytes*", "tx_bytes"},
    {"sonic_interface_receive_packets*", "rx_packets"},
    {"sonic_interface_transmit_packets*", "tx_packets"},
    {"sonic_interface_receive_errs*{error}", "rx_errors"},
    {"sonic_interface_receive_errs*{discard}", "rx_discards"},
    {"sonic_interface_transmit_errs*{discard}", "tx_discards"},
    {"sonic_interface_receive_errs*{pause}", "pauses_received"},
    {"sonic_interface_transmit_errs*{pause}", "pauses_sent"},
    {"sonic_pfcwd_storm_detected_total", "pause_storms"},
    {"sonic_queue_ecn_marked_packets_total", "ecn_marks"},
    {"sonic_interface_optic_receive_power_dbm", "rx_dbm"},
    {"sonic_interface_optic_transmit_power_dbm", "tx_dbm"},
});

constexpr auto kGaugeMetrics =
    std::to_array<std::string_view>({"rx_dbm", "tx_dbm", "rx_low_dbm", "rx_high_dbm", "tx_low_dbm",
                                     "tx_high_dbm", "up", "rate_gbps"});

constexpr std::array kSwitchLabels{"source", "instance", "hostname", "switch", "target"};
constexpr std::array kPortLabels{
    "interface_name", "interface_interface_id", "interface", "ifName", "port",
    "device",         "component_name",         "name"};
constexpr std::array kPriorityLabels{"priority", "prio", "pfc_priority", "queue"};
constexpr std::array kSplittingLabels{"type", "threshold_severity", "severity", "direction"};

// As the inside of a PromQL string that holds a regular expression.
std::string as_regex(std::string_view text, bool has_wildcards) {
  std::string regex;
  for (const char c : text) {
    if (has_wildcards && (c == '*' || c == '#')) {
      regex += c == '*' ? ".*" : "[0-9]+";
    } else if (std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || (c & 0x80) != 0) {
      regex += c;
    } else {
      regex += fmt::format(R"(\\x{:02x})", c);
    }
  }
  return regex;
}

std::string first_label(const JsonValue& labels, std::span<const char* const> names) {
  for (const char* name : names) {
    if (const auto value = labels.find(name); value && !value->text().empty())
      return std::string(trim(value->text().substr(0, kMaxNameBytes)));
  }
  return "";
}

// The first run of digits after `mark`, which is in lower case.
std::string digits_after(std::string_view name, std::string_view mark) {
  const size_t at = name_key(name).find(mark);
  const std::string_view rest = at == std::string::npos ? "" : name.substr(at + mark.size());
  constexpr size_t kMaxDigits = 20;
  return std::string(rest.substr(0, std::min(rest.find_first_not_of("0123456789"), kMaxDigits)));
}

struct PortSamples {
  double t = 0;
  std::map<std::string, double> counts;
  std::map<std::string, std::vector<double>> gauges;

  std::optional<double> gauge(const std::string& name) const {
    const auto values = gauges.find(name);
    return values == gauges.end() ? std::nullopt : std::optional(values->second.front());
  }

  std::vector<Light> lanes(const std::string& way) {
    std::vector<Light> all;
    for (const double dbm : gauges[way + "_dbm"])
      all.push_back({dbm, gauge(way + "_low_dbm"), gauge(way + "_high_dbm")});
    return all;
  }
};

Reading scraped_reading(PortSamples& port) {
  Reading reading{.source = Source::prometheus};
  reading.at += std::chrono::milliseconds(std::llround(port.t * 1e3));
  std::vector<std::string> names;
  for (const auto& [name, count] : port.counts) {
    const bool counts_both_ways = name.ends_with("_changes");
    names.push_back(name);
    reading.values.emplace_back(std::min(counts_both_ways ? count / 2 : count, 1.8e19));
  }
  reading.layout = Layout::of(Source::prometheus, names);
  if (const auto up = port.gauge("up")) reading.state.up = *up == 1;
  if (const auto gbps = port.gauge("rate_gbps"); gbps > 0 && gbps < 1e6)
    reading.state.rate_gbps = gbps;
  reading.state.rx_lanes = port.lanes("rx");
  reading.state.tx_lanes = port.lanes("tx");
  return reading;
}

std::string meaning_of(const PrometheusSource& source, const std::string& name,
                       const JsonValue& labels) {
  const std::string split = fmt::format("{}{{{}}}", name, first_label(labels, kSplittingLabels));
  const auto fits = [&](const auto& rule) {
    return matches(rule.first, name) || matches(rule.first, split);
  };
  if (const auto own = std::ranges::find_if(source.metrics, fits); own != source.metrics.end())
    return own->second;
  const auto* usual = std::ranges::find_if(kDefaults, fits);
  return usual == kDefaults.end() ? "" : std::string(usual->second);
}

// SONiC names a queue Ethernet68:3, and its gNMI server may put the port in the metric's name.
std::string named_port(const PrometheusSource& source, const std::string& name,
                       const JsonValue& labels) {
  if (!source.port_label.empty()) return first_label(labels, std::array{source.port_label.c_str()});
  const std::string number = digits_after(name, "_ethernet");
  if (!number.empty()) return "Ethernet" + number;
  const std::string port = first_label(labels, kPortLabels);
  return matches("Ethernet#:#", port) ? port.substr(0, port.find(':')) : port;
}

// A series' labels, less those that say who scraped it.
std::string identity_of(const JsonValue& labels) {
  std::string key;
  for (const auto& [label, value] : labels.fields()) {
    if (label != "job" && label != "instance" && label != "replica" &&
        label != "prometheus_replica")
      key += fmt::format("{}={}\n", label, value.text());
  }
  return key;
}

}  // namespace

bool is_prometheus_meaning(std::string_view name) {
  const std::optional<Count> count = count_named(name);
  const bool is_of_switches =
      count && (*count <= Count::rx_bytes || *count == Count::ecn_marks ||
                (*count >= Count::crc_errors && *count <= Count::tx_discards));
  return is_of_switches || std::ranges::count(kGaugeMetrics, name) > 0;
}

PrometheusReader::PrometheusReader(std::string name, PrometheusSource source, PostForm post)
    : name_(std::move(name)), source_(std::move(source)), post_(std::move(post)) {}

std::string PrometheusReader::query(const std::string& label) const {
  std::vector<std::string> names;
  const auto add = [&](std::string_view pattern) {
    names.push_back(as_regex(pattern.substr(0, pattern.find('{')), true));
  };
  for (const auto& [pattern, meaning] : source_.metrics) add(pattern);
  for (const auto& [pattern, meaning] : kDefaults) add(pattern);
  return fmt::format(R"q({{__name__=~"(?i){}",{}=~"(?i){}([.][a-z].*)?(:[0-9]+)?"}}[{}])q",
                     fmt::join(names, "|"), label, as_regex(source_.switch_value, false),
                     kLookBack);
}

std::vector<PortTotals> PrometheusReader::ports_in(std::string_view answer) {
  JsonParser parser;
  const JsonValue document = parser.parse(answer);
  const JsonValue data = document.at("data");
  const JsonValue result = data.at("result");
  std::map<std::string, PortSamples> ports;
  // Two servers or two jobs may scrape one switch, and a stale series stays visible for a while.
  std::map<std::string, std::pair<double, JsonValue>> newest;
  const std::vector<JsonValue> all_series = result.items();
  for (const JsonValue& series : all_series) {
    const JsonValue values = series.at("values");
    const std::vector<JsonValue> samples = values.items();
    if (samples.empty() || samples.back().items().size() != 2) continue;
    const std::pair candidate(samples.back().items()[0].number(0, 1e11), series);
    const auto [entry, is_new] = newest.try_emplace(identity_of(series.at("metric")), candidate);
    if (!is_new && candidate.first > entry->second.first + 30) entry->second = candidate;
  }

  for (const auto& [key, timed] : newest) {
    const auto& [t, series] = timed;
    const JsonValue labels = series.at("metric");
    const JsonValue values = series.at("values");
    const std::vector<JsonValue> samples = values.items();
    const std::string name(labels.at("__name__").text());
    const std::string port = named_port(source_, name, labels);
    std::string meaning = meaning_of(source_, name, labels);
    const std::string_view text = samples.back().items()[1].text();
    const auto value = text == "-Inf" ? Light::kDarkDbm : leading_number(text);
    if (port.empty() || meaning.empty() || !value) continue;
    if (ports.size() > kMaxPorts) throw Error("it has over 4,096 ports; give the right port_label");
    if (std::ranges::count(kGaugeMetrics, meaning) > 0) {
      // Clamped to the range of optical power that a record may hold.
      ports[port].gauges[meaning].push_back(
          meaning.ends_with("_dbm") ? std::clamp(*value, Light::kDarkDbm, -Light::kDarkDbm)
                                    : *value);
      continue;
    }
    std::string priority = first_label(labels, kPriorityLabels);
    if (priority.empty()) priority = digits_after(name, "pfc_");
    if (meaning.starts_with("pause") && priority.size() == 1 && whole_number(priority) < 8U)
      meaning += "_prio" + priority;
    ports[port].counts[meaning] += std::max(*value, 0.0);
    ports[port].t = std::max(ports[port].t, t);
  }

  std::vector<PortTotals> totals;
  for (auto& [port, samples] : ports) {
    PortTotals& made = totals.emplace_back();
    made.id.kind = Node::Kind::network_switch;
    made.id.device = name_;
    made.id.number = numbers_.try_emplace(port, numbers_.size() + 1).first->second;
    made.id.name = port;
    made.readings.push_back(scraped_reading(samples));
  }
  std::ranges::sort(totals, natural_less,
                    [](const PortTotals& port) -> std::string_view { return port.id.name; });
  return totals;
}

std::vector<PortTotals> PrometheusReader::read() {
  std::vector<std::string> labels(kSwitchLabels.begin(), kSwitchLabels.end());
  if (!source_.switch_label.empty()) labels = {source_.switch_label};
  for (const std::string& label : labels) {
    const std::string answer = post_("/api/v1/query", query(label));
    std::vector<PortTotals> ports;
    try {
      ports = ports_in(answer);
    } catch (const Error& error) {
      throw Error("Prometheus's answer cannot be used: {}", error.what());
    }
    if (ports.empty()) continue;
    source_.switch_label = label;
    return ports;
  }
  throw Error(
      "Prometheus has no known port counters from the last {} with {} {}; check that it scrapes "
      "the switch, or give `address`, `switch_label`, `port_label` or `metrics`",
      kLookBack, fmt::join(labels, " or "), quote(source_.switch_value));
}

}  // namespace graylink::counters
