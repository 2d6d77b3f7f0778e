// What comes from agents, hubs, probers, routers, collectors and the kernel.
#include <algorithm>
#include <array>

#include "base/netlink.hpp"
#include "service/check/load.hpp"
#include "service/export/otlp_payloads.hpp"
#include "service/protocol/protocol.hpp"
#include "service/protocol/stored.hpp"
#include "tests/fuzz/target.hpp"
#include "verbs/icmp_extensions.hpp"
#include "verbs/probe_message.hpp"

namespace graylink::fuzz {
namespace {

using namespace service;
using namespace std::string_literals;

template <auto Decode>
bool run_message(std::string_view input) {
  std::string bytes;
  if (!is_read([&] { bytes = encode(Decode(input)); }, "the ")) return false;
  require(encode(Decode(bytes)) == bytes, "a message reads back the same");
  return true;
}

bool run_report(std::string_view input) {
  if (!run_message<decode_report>(input)) return false;
  const AgentReport report = decode_report(input);
  std::vector<Record> records(report.ports.begin(), report.ports.end());
  for (const Observation& o : report.observations) {
    require(std::max(o.lost_forward, o.lost_return) <= o.lost, "a part is within its whole");
    records.emplace_back(o);
  }
  require_verdict(records);
  return true;
}

Inputs report_seeds() {
  AgentReport report;
  report.host = "gpu1";
  Introduction& introduction = report.introduction.emplace();
  introduction.nics = {{.device = "mlx5_0", .mtu = 4096, .port_slots = {49152}}};
  introduction.counted = {{.host = "gpu1", .device = "mlx5_0"}};
  introduction.problems = {"mlx5_1 is down"};
  report.tallies = {{.task = 1, .tally = {.sent = 9, .lost = 1, .timed = 8}}};
  Observation& probe = report.observations.emplace_back();
  probe = {.kind = Observation::Kind::probe, .t = 100, .src = "a", .dst = "b", .sent = 90};
  probe.lost = 31;
  probe.lost_forward = 30;
  probe.lost_return = 1;
  probe.rtt_us = {8, 9};
  probe.path = Path{Hop{"leaf1", "swp1"}};
  PortRecord& port = report.ports.emplace_back();
  port = {.t = 100, .interval_s = 1, .node = "a", .rate_gbps = 400};
  port.counts = {{Count::rx_packets, 900}, {Count::crc_errors, 90}};
  port.rx_light = Light{-17, -13, 4};
  return {encode(report)};
}

Inputs orders_seeds() {
  HubOrders orders;
  orders.assignments.emplace(1).front().task.peer.ip = "10.0.0.2";
  return {encode(orders)};
}

bool run_load(std::string_view input) {
  const bool is_order = run_message<decode_load_order>(input);
  return run_message<decode_load_answer>(input) || is_order;
}

Inputs load_seeds() {
  LoadOrder order;
  order.ends.emplace_back().way.mtu = 1024;
  LoadAnswer answer;
  answer.ends.emplace_back().problem = "it is busy";
  return {encode(order), encode(answer)};
}

template <class Message>
bool reads_stored(std::string_view input) {
  codec::Owned<Message> message;
  if (!is_read([&] { parse_stored(input, "", message); }, "the ")) return false;
  const std::string bytes = codec::serialize(kStoredVersion, *message);
  codec::Owned<Message> again;
  parse_stored(bytes, "", again);
  require(codec::serialize(kStoredVersion, *again) == bytes, "a stored value reads back the same");
  return true;
}

bool run_stored(std::string_view input) {
  const std::array read{reads_stored<pb::SavedHub>(input), reads_stored<pb::Silences>(input),
                        reads_stored<pb::Cables>(input), reads_stored<pb::WanLayout>(input)};
  return std::ranges::count(read, true) > 0;
}

// In version 1: a silence, and a hub with one open finding that is all zeros.
Inputs stored_seeds() {
  return {"\1\1\5leaf3\3new" + std::string(8, '\0'),
          "\1" + std::string(16, '\0') + "\1\1" + std::string(39, '\0')};
}

bool run_probe(std::string_view input) {
  verbs::MessageBytes bytes{};
  std::ranges::copy(input.substr(0, bytes.size()), bytes.begin());
  auto message = verbs::ProbeMessage::decode(bytes);
  if (!message) return false;
  require(verbs::ProbeMessage::decode(message->encode()) == message, "a probe reads back the same");
  message->sack.add(message->sequence);
  require(message->sack.arrived(message->sequence) != false, "a probe that came has arrived");
  return true;
}

Inputs probe_seeds() {
  const auto bytes = verbs::ProbeMessage{.sequence = 9, .sack = {8, 5}}.encode();
  return {std::string(bytes.begin(), bytes.end())};
}

bool run_icmp(std::string_view input) {
  const std::string port = verbs::incoming_port(bytes_of(input));
  require(port.size() < 255 && port.find('\0') == std::string::npos, "a port is a name", port);
  return !port.empty();
}

// An interface by ifIndex, IPv4 address and name, and its member by IPv6 address.
Inputs icmp_seeds() {
  return {"\x20\0\0\0"s + "\0\x18\x02\x0e"s + "\0\0\0\x07"s + "\0\x01\0\0\x0a\0\0\x01"s +
          "\x08swp1\0\0\0"s + "\0\x18\x02\x44"s + "\0\x02\0\0\xfd"s + std::string(15, '\x01')};
}

// NOLINTNEXTLINE(misc-no-recursion): three deep
size_t attributes_in(const netlink::Attributes& attributes, const uint8_t* end, int depth) {
  size_t found = 0;
  for (uint16_t type = 0; type < 4 && depth < 3; ++type) {
    const std::span<const uint8_t> payload = attributes.bytes(type);
    require(payload.empty() || payload.data() + payload.size() <= end,
            "a payload is in its message");
    require(attributes.text(type).size() <= payload.size() &&
                attributes.number<uint64_t>(type).has_value() == (payload.size() >= 8),
            "a value is in its payload");
    for (const netlink::Attributes& nest : attributes.nests(type))
      found += 1 + attributes_in(nest, end, depth + 1);
  }
  return found;
}

bool run_netlink(std::string_view input) {
  const std::vector<uint8_t> bytes = bytes_of(input);
  return attributes_in(netlink::Attributes(bytes), bytes.data() + bytes.size(), 0) > 0;
}

// A text, and a nest that holds a number.
Inputs netlink_seeds() {
  return {"\x09\0\x01\0eth0\0\0\0\0"s + "\x10\0\x02\x80"s + "\x0c\0\x03\0\x07\0\0\0\0\0\0\0"s};
}

bool run_otlp_reply(std::string_view input) {
  bool says_something = false;
  for (const OtlpEncoding encoding : {OtlpEncoding::protobuf, OtlpEncoding::json}) {
    for (const bool accepted : {false, true}) {
      const OtlpResponse response = read_response(encoding, accepted, input);
      require(encoding == OtlpEncoding::json || input.find(response.message) != std::string::npos,
              "a response comes from the body");
      says_something = says_something || !response.message.empty();
    }
  }
  return says_something;
}

}  // namespace

std::vector<Target> message_targets() {
  return {{"agent_report", run_report, report_seeds},
          {"hub_orders", run_message<decode_orders>, orders_seeds},
          {"load", run_load, load_seeds},
          {"stored", run_stored, stored_seeds},
          {"probe", run_probe, probe_seeds},
          {"icmp", run_icmp, icmp_seeds},
          {"netlink", run_netlink, netlink_seeds},
          {"otlp_reply", run_otlp_reply}};
}

}  // namespace graylink::fuzz
