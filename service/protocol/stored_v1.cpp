// Reads what graylink 0.1.0 stored. The order of the fields and of the names here is that format,
// and must never change.
#include <array>
#include <bit>

#include <google/protobuf/io/coded_stream.h>

#include "service/protocol/stored.hpp"

namespace graylink::service {
namespace {

constexpr std::array kV1Kinds{"link", "switch", "nic", "host"};
constexpr std::array kV1Symptoms{"delay", "loss",        "errors", "down",      "rate",     "light",
                                 "pause", "unreachable", "absent", "straggler", "bandwidth"};
constexpr std::array kV1Causes{"corruption", "silent_drop",  "reduced_rate", "added_delay",
                               "congestion", "pause_storm",  "flap",         "slow_host",
                               "driver",     "undetermined", "small_mtu"};

// Fields follow each other with no tags. Whole numbers are varints and floats are little-endian.
// A text or a list starts with its length, and an optional value with a flag.
class V1Reader {
 public:
  explicit V1Reader(std::string_view bytes)
      : input_(reinterpret_cast<const uint8_t*>(bytes.data()), static_cast<int>(bytes.size())) {}

  uint64_t whole() { return take(&Input::ReadVarint64); }
  bool flag() { return whole() != 0; }
  float real32() { return std::bit_cast<float>(take(&Input::ReadLittleEndian32)); }
  double real() { return std::bit_cast<double>(take(&Input::ReadLittleEndian64)); }

  std::string text() {
    std::string value;
    codec::require(input_.ReadString(&value, count()), "it ends too soon");
    return value;
  }

  const char* name(const auto& names) {
    const uint64_t index = whole();
    codec::require(index < names.size(), "a number is too large");
    return names.at(index);
  }

  // Calls `read` with a new item of the repeated field, for each in the list.
  void list(auto* field, const auto& read) {
    for (int left = count(); left > 0; --left) read(*field->Add());
  }

  void texts(auto* field) {
    list(field, [&](std::string& item) { item = text(); });
  }

 private:
  using Input = google::protobuf::io::CodedInputStream;

  template <class T>
  T take(bool (Input::*read)(T*)) {
    T value = 0;
    codec::require((input_.*read)(&value), "it ends too soon");
    return value;
  }

  int count() {
    return codec::narrow<int>(static_cast<int64_t>(whole()), input_.BytesUntilLimit());
  }

  Input input_;
};

void read_v1(V1Reader& in, pb::Suspect& suspect) {
  suspect.set_kind(in.name(kV1Kinds));
  suspect.set_name(in.text());
  suspect.set_from(in.text());
  suspect.set_to(in.text());
  suspect.set_from_port(in.text());
  suspect.set_to_port(in.text());
  suspect.set_probability(in.real());
}

void read_v1(V1Reader& in, pb::Finding& finding) {
  finding.set_id(in.whole());
  read_v1(in, *finding.mutable_suspect());
  in.list(finding.mutable_alternatives(), [&](pb::Suspect& suspect) { read_v1(in, suspect); });
  finding.set_symptom(in.name(kV1Symptoms));
  finding.set_cause(in.name(kV1Causes));
  finding.set_confidence(in.real());
  if (in.flag()) finding.set_added_delay_us(in.real());
  if (in.flag()) finding.set_loss_rate(in.real());
  finding.set_large_packets(in.flag());
  if (in.flag()) finding.set_began(in.real());
  if (in.flag()) finding.set_ended(in.real());
  in.texts(finding.mutable_evidence());
  in.texts(finding.mutable_next_steps());
  in.list(finding.mutable_jobs(), [&](pb::JobImpact& job) {
    job.set_slurm_job(in.text());
    job.set_pod(in.text());
    job.set_user(in.text());
    job.set_program(in.text());
    if (in.flag()) job.set_slowdown(in.real());
  });
}

}  // namespace

void migrate(std::string_view bytes, pb::SavedHub& hub) {
  V1Reader in(bytes);
  hub.set_uptime(in.real());
  hub.set_t(in.real());
  hub.set_last_id(in.whole());
  in.list(hub.mutable_open(), [&](pb::SavedHub::Open& open) {
    read_v1(in, *open.mutable_finding());
    open.set_announced(in.flag());
  });
  in.list(hub.mutable_closed(), [&](pb::Finding& finding) { read_v1(in, finding); });
  in.list(hub.mutable_agents(), [&](pb::SavedHub::Agent& agent) {
    agent.set_host(in.text());
    agent.set_scope(in.text());
    agent.set_last_heard(in.real());
    agent.set_was_stopped(in.flag());
    agent.set_was_absent(in.flag());
  });
  in.texts(hub.mutable_drained());
  in.texts(hub.mutable_unsent());
}

void migrate(std::string_view bytes, pb::Silences& silences) {
  V1Reader in(bytes);
  in.list(silences.mutable_silences(), [&](pb::Silences::Silence& silence) {
    silence.set_target(in.text());
    silence.set_reason(in.text());
    silence.set_until(in.real());
  });
}

void migrate(std::string_view bytes, pb::Cables& cables) {
  V1Reader in(bytes);
  in.list(cables.mutable_cables(), [&](pb::Cables::Cable& cable) {
    cable.set_key(in.text());
    cable.set_small_us(in.real32());
    cable.set_large_us(in.real32());
    cable.set_ceiling_us(in.real32());
  });
}

void migrate(std::string_view bytes, pb::WanLayout& layout) {
  V1Reader in(bytes);
  layout.set_slot_s(static_cast<int64_t>(in.whole()));
  in.texts(layout.mutable_sites());
  in.list(layout.mutable_circuits(), [&](pb::WanLayout::Circuit& circuit) {
    circuit.set_name(in.text());
    circuit.set_a(in.text());
    circuit.set_b(in.text());
    circuit.set_bits_per_second(in.real());
    circuit.set_mtu(static_cast<int64_t>(in.whole()));
    circuit.set_header_bytes(static_cast<int64_t>(in.whole()));
  });
  in.list(layout.mutable_routes(), [&](pb::WanLayout::Route& route) {
    route.set_from_site(in.text());
    route.set_to_site(in.text());
    in.list(route.mutable_links(), [&](pb::WanLayout::Link& link) {
      link.set_circuit(in.text());
      link.set_from_site(in.text());
      link.set_to_site(in.text());
    });
  });
}

}  // namespace graylink::service
