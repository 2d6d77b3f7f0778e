#include "core/evidence.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/random.hpp"
#include "core/text.hpp"

namespace graylink {
namespace {

constexpr size_t kMaxUnknownKinds = 32;

template <class T>
int32_t or_absent(const std::optional<T>& value) {
  return value ? static_cast<int32_t>(*value) : Evidence::kAbsent;
}

}  // namespace

// Reservoir sampling, with choices that depend only on the position, so that a replay repeats them.
void Samples::add(double us) {
  const uint64_t slot = ++seen_ <= kMost ? kept_.size() : mix(seen_) % seen_;
  if (seen_ <= kMost) kept_.emplace_back();
  if (slot < kMost) kept_[slot] = static_cast<float>(us);
}

void Samples::add(const Samples& other) {
  for (const float us : other.kept_) add(us);
}

std::vector<double> Samples::sorted() const {
  std::vector<double> values(kept_.begin(), kept_.end());
  std::ranges::sort(values);
  return values;
}

void Sums::add(const Sums& other) {
  sent += other.sent;
  lost += other.lost;
  lost_forward += other.lost_forward;
  lost_return += other.lost_return;
  knows_direction = knows_direction && other.knows_direction;
  software_clock = software_clock || other.software_clock;
  rtt.add(other.rtt);
  responder.add(other.responder);
}

void Evidence::add(const Record& record) {
  if (const auto* observation = std::get_if<Observation>(&record)) {
    add_observation(*observation);
  } else if (const auto* nic = std::get_if<NicRecord>(&record)) {
    nics_.push_back(*nic);
  } else if (const auto* absence = std::get_if<AbsenceRecord>(&record)) {
    absences_.push_back(*absence);
  } else if (const auto* declared = std::get_if<TopologyRecord>(&record)) {
    recorded_topology_.merge(declared->topology);
  } else if (const auto* unknown = std::get_if<UnknownRecord>(&record)) {
    const bool room =
        unknown_kinds_.size() < kMaxUnknownKinds || unknown_kinds_.contains(unknown->kind);
    ++unknown_kinds_[room ? unknown->kind : "other"];
  }
}

void Evidence::add_observation(const Observation& observation) {
  const FlowKey key{.src = intern(observation.src),
                    .dst = intern(observation.dst),
                    .path = intern(observation.path),
                    .return_path = intern(observation.return_path),
                    .sport = or_absent(observation.sport),
                    .return_sport = or_absent(observation.return_sport),
                    .flow_label = or_absent(observation.flow_label),
                    .tclass = or_absent(observation.tclass),
                    .size = observation.size.value_or(0),
                    .kind = observation.kind};
  if (flows_.size() == kMaxFlows && !flow_ids_.contains(key)) {
    throw Error("there are more than {} flows; diagnose a shorter time or fewer hosts",
                format_count(kMaxFlows));
  }
  const auto [entry, is_new] = flow_ids_.try_emplace(key, flows_.size());
  if (is_new) flows_.push_back({.key = key});
  if (!observation.has_counts()) return;

  Sums& tally = flows_[entry->second].tally;
  tally.add({.sent = observation.sent,
             .lost = observation.lost,
             .lost_forward = observation.lost_forward.value_or(0),
             .lost_return = observation.lost_return.value_or(0),
             .knows_direction = observation.lost_forward && observation.lost_return,
             .software_clock = observation.clock == Observation::Clock::software});
  for (const double us : observation.rtt_us) tally.rtt.add(us);
  for (const double us : observation.responder_us) tally.responder.add(us);
}

Evidence::NameId Evidence::intern(const std::string& name) {
  const auto [entry, is_new] = name_ids_.try_emplace(name, names_.size());
  if (is_new) names_.push_back(name);
  return entry->second;
}

Evidence::PathId Evidence::intern(const std::optional<Path>& path) {
  if (!path) return kNoPath;
  std::string key;
  for (const Hop& hop : *path)
    key.append(hop.name).append(1, '\0').append(hop.port).append(1, '\0');
  const auto [entry, is_new] = path_ids_.try_emplace(key, paths_.size());
  if (is_new) paths_.push_back(*path);
  return entry->second;
}

}  // namespace graylink
